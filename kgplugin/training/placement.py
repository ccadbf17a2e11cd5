"""Where a learner computes, and where its table of entities lives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Ints
from kgplugin.models.scorers.asking import taken
from kgplugin.models.scorers.vectors import beside, sent

# Rows, a gradient for each, and how often each of the first pays the regulariser.
Touched: TypeAlias = tuple[Ints, Tensor, Any]


def is_of_entities(name: str) -> bool:
    """Whether a learner's tensor has a row for each entity."""
    return name.partition(".")[2] in ("entity", "table")


def zeros(*shape: int) -> Tensor:
    """NumPy asks for huge pages, in which a large table's rows are found much sooner."""
    return torch.from_numpy(np.zeros(shape, np.float32))


def copy_of(tensor: Tensor) -> Tensor:
    return torch.from_numpy(tensor.numpy().copy()) if tensor.is_cpu else tensor.clone()


@dataclass
class Placement:
    """One process, which holds the whole table. A `Team` shares it out among several."""

    device: torch.device
    host_table: bool = False
    rank: int = 0
    size: int = 1
    neighbours: int = 0  # other ranks on this machine

    def rows_for(self, entities: int) -> int:
        return -(-entities // self.size)

    def turn(self, step: int) -> int:
        """The number of this process's batch in a step."""
        return step * self.size + self.rank

    def placed(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Counters stay on the host, which reads them in every step."""

        def stays(name: str, tensor: Tensor) -> bool:
            is_counter = not tensor.is_floating_point() or name.endswith(".step")
            return is_counter or (self.host_table and is_of_entities(name))

        return {name: t if stays(name, t) else t.to(self.device) for name, t in tensors.items()}

    def fetch(self, table: Tensor, entities: Ints) -> Tensor:
        rows: Tensor = sent(taken(table, entities), self.device)
        return rows

    def lookup(self, table: Tensor, needed: Sequence[Ints]) -> Callable[[Ints], Tensor]:
        """For a step that fetches the `needed` entities in several parts."""
        return partial(self.fetch, table)

    def delivered(self, table: Tensor, touched: Touched) -> Touched:
        """What falls to this process's rows, of all the gradients by entities."""
        return touched[0], beside(table, touched[1]), touched[2]

    def pooled(self, table: Tensor, touched: Touched) -> Touched:
        """All the gradients by a table of which each process has a copy."""
        return touched

    def summed(self, gradients: Sequence[Tensor | None]) -> None:
        """Adds the other processes' in place."""
