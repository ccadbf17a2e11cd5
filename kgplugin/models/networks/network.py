"""What all networks share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.arrays import Floats, Ints
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks.messages import Edges, pass_messages
from kgplugin.models.networks.saved import Reading, SavedNetwork
from kgplugin.models.predictor import Predictor


class Network(nn.Module, ABC):
    # Of products to bfloat16. That spoils Euclidean distances, and is slower in narrow layers.
    bears_rounding = False

    def prepare(self, arcs: Arcs, rng: np.random.Generator) -> None:
        """Fills in the buffers that follow from the training graph."""

    @abstractmethod
    def view(self, reading: Reading, earlier: Any = None) -> Any:
        """All that it works out from a graph. `earlier` is its view of nearly the same graph."""

    @abstractmethod
    def predictor(self, reading: Reading) -> Predictor: ...

    def constrain(self) -> None:
        """Puts weights back, in place, where the formula wants them."""


def restored(saved: SavedNetwork) -> Network:
    with torch.random.fork_rng([]):  # building draws weights, and the caller may have set a seed
        network: Network = saved.settings.build(len(saved.entities), len(saved.relations))
    network.load_state_dict({name: torch.tensor(array) for name, array in saved.state.items()})
    return network.eval()


class Dropout(nn.Module):
    """On a CPU, torch's own takes as long to draw its mask as a layer takes to run."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.share and values.is_cpu):
            return nn.functional.dropout(values, self.share, self.training)
        rng, dropped = np.random.default_rng(int(torch.randint(2**62, ()))), round(256 * self.share)
        lots = rng.bit_generator.random_raw(values.numel() // 8 + 1).view(np.uint8)
        kept = (lots[: values.numel()] >= dropped) * np.float32(256 / (256 - dropped))
        return values * torch.from_numpy(kept).view_as(values)


def rows_of(table: Tensor, codes: Ints) -> Tensor:
    return table.index_select(0, beside(table, codes))


def beside(tensor: Tensor, array: Any) -> Tensor:
    """The array, on the tensor's device."""
    return torch.from_numpy(array).to(tensor.device)


def sum_rows(table: Tensor, rows: Ints, owners: Ints, scales: Floats | None, size: int) -> Tensor:
    """For each of `size` owners, the sum of its rows of the table."""
    scales = np.ones(len(rows), np.float32) if scales is None else scales
    edges = Edges(rows, owners, np.zeros_like(rows), scales, size, lasting=False)
    return pass_messages(edges, table, table.new_ones(1, table.shape[1]))
