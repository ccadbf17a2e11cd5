"""The optimisers. torch.optim takes seconds to import, and updates every row of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Floats, Ints, run_starts
from kgplugin.models.scorers.vectors import beside
from kgplugin.training import kernels


def adam_step(
    weights: Tensor, gradient: Tensor, means: Tensor, squares: Tensor, number: int, rate: float
) -> None:
    """In place. Steps are numbered from 1."""
    rate *= (1 - 0.999**number) ** 0.5 / (1 - 0.9**number)
    means.lerp_(gradient, 0.1)
    squares.lerp_(gradient.square(), 0.001)
    weights.addcdiv_(means, squares.sqrt().add_(1e-9), value=-rate)


@dataclass
class RowAdagrad:
    """With the N3 regulariser, on the rows that a batch touched and no others."""

    table: Tensor
    squares: Tensor
    rate: float
    n3: float
    is_complex: bool

    def step(self, ids: Ints, gradients: Tensor, uses: Any = ()) -> None:
        """Uses up one gradient for each id. The first ids also pay N3, as often as `uses` says."""
        if self.table.is_cpu:
            self._fused_step(ids, gradients, np.asarray(uses, np.float32))
        else:
            self.torch_step(ids, gradients, uses)

    def _fused_step(self, ids: Ints, gradients: Tensor, uses: Floats) -> None:
        ordered, order = np.divmod(np.sort(ids * len(ids) + np.arange(len(ids))), len(ids))
        kernels.adagrad_rows(
            self.table.numpy(),
            self.squares.numpy(),
            ids,
            order,
            np.append(np.flatnonzero(run_starts(ordered)), len(ids)),
            gradients.contiguous().numpy(),
            uses,
            self.n3,
            self.is_complex,
            self.rate,
            torch.get_num_threads(),
        )

    def torch_step(self, ids: Ints, gradients: Tensor, uses: Any) -> None:
        """A repeated id has its row written again with the same values, so no shape varies."""
        touched, times = beside(self.table, ids), beside(self.table, uses).float()
        rows = self.table[touched]
        numbers = rows[: len(times)].unflatten(1, (-1, 2 if self.is_complex else 1))
        pulls = (numbers * numbers.norm(dim=2, keepdim=True)).flatten(1)
        gradients[: len(times)].addcmul_(pulls, times[:, None], value=3 * self.n3)
        slots = torch.searchsorted(touched.sort().values, touched)
        # Unlike index_add_, this sums in a fixed order on CUDA, so a seed fixes the model.
        total = torch.zeros_like(rows).index_put_((slots,), gradients, accumulate=True)[slots]
        squares = self.squares[touched].addcmul_(total, total)
        self.squares[touched] = squares
        scales = (squares + kernels.ADAGRAD_EPSILON).rsqrt_()
        self.table[touched] = rows.addcmul_(total, scales, value=-self.rate)
