"""What all networks share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.arrays import Floats, Ints
from kgplugin.models.networks.messages import Edges, pass_messages
from kgplugin.models.networks.saved import Reading, SavedNetwork
from kgplugin.models.predictor import Predictor
from kgplugin.models.scorers.vectors import beside, dropped


class Network(nn.Module, ABC):
    # Of products to bfloat16. That spoils Euclidean distances, and is slower in narrow layers.
    bears_rounding = False

    def prepare(self, reading: Reading, rng: np.random.Generator) -> None:
        """Fills in the buffers that follow from the training graph."""

    @abstractmethod
    def view(self, reading: Reading, earlier: Any = None) -> Any:
        """All that it works out from a graph. `earlier` is its view of nearly the same graph."""

    @abstractmethod
    def predictor(self, reading: Reading) -> Predictor: ...

    def constrain(self) -> None:
        """Puts weights back, in place, where the formula wants them."""

    def saved_state(self, reading: Reading) -> dict[str, Tensor]:
        return self.state_dict()


def restored(saved: SavedNetwork) -> Network:
    """A query model's table of entities is shared, since it may be large."""
    state, shares = {n: torch.from_numpy(a) for n, a in saved.state.items()}, "table" in saved.state
    with torch.random.fork_rng([]):  # building draws weights, and the caller may have set a seed
        sizes = 0 if shares else len(saved.entities), len(saved.relations)
        network: Network = saved.settings.build(*sizes)
    if shares:
        network.table = state["table"]
    network.load_state_dict(state, assign=shares)
    return network.eval()


class Inputs(nn.Module):
    """Makes the entities' first vectors, from its `view` of a graph and some of the entities."""

    def prepare(self, reading: Reading, rng: np.random.Generator) -> None:
        """Fills in the buffers that follow from the training graph."""

    def remembered(self, reading: Reading) -> dict[str, Tensor]:
        """Buffers to save in place of its own."""
        return {}

    def view(self, reading: Reading) -> Any:
        raise NotImplementedError


class Dropout(nn.Module):
    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, values: Tensor) -> Tensor:
        kept: Tensor = dropped(values, self.share) if self.training and self.share else values
        return kept


def rows_of(table: Tensor, codes: Ints) -> Tensor:
    return table.index_select(0, beside(table, codes))


def sum_rows(table: Tensor, rows: Ints, owners: Ints, scales: Floats | None, size: int) -> Tensor:
    """For each of `size` owners, the sum of its rows of the table."""
    scales = np.ones(len(rows), np.float32) if scales is None else scales
    edges = Edges(rows, owners, np.zeros_like(rows), scales, size, lasting=False)
    return pass_messages(edges, table, table.new_ones(1, table.shape[1]))
