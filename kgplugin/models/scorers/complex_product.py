"""The product of complex vectors on a CPU, with both its gradients from one pass."""

from typing import Any

import torch
from torch import Tensor

from kgplugin.arrays import Floats
from kgplugin.compiled import compiled
from kgplugin.models.scorers.vectors import as_complex, as_reals, on_host


class ComplexProduct(torch.autograd.Function):
    """Of two float32 tensors of one shape. torch's own gradient takes four slow passes."""

    @staticmethod
    def forward(context: Any, *factors: Tensor) -> Tensor:
        context.save_for_backward(*(factors := tuple(each.contiguous() for each in factors)))
        one, other = (as_complex(on_host(each)) for each in factors)
        return torch.from_numpy(as_reals(one * other))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        pulls = tuple(torch.empty_like(factor) for factor in context.saved_tensors)
        tensors = *context.saved_tensors, gradients[0].contiguous(), *pulls
        _pulls(*(on_host(tensor).ravel() for tensor in tensors))
        return pulls


@compiled()
def _pulls(one: Floats, other: Floats, pull: Floats, to_one: Floats, to_other: Floats) -> None:
    for number in range(len(pull) // 2):
        re, im = 2 * number, 2 * number + 1
        a, b, c, d, x, y = one[re], one[im], other[re], other[im], pull[re], pull[im]
        to_one[re], to_one[im] = x * c + y * d, y * c - x * d
        to_other[re], to_other[im] = x * a + y * b, y * a - x * b
