"""R-GCN and CompGCN layers, over a whole graph or a sample of some entities' neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.arrays import Doubles, Ints
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks.messages import Edges, pass_messages


@dataclass(frozen=True)
class Block:
    """The arcs along which one layer's entities hear from others. They lead the senders' rows."""

    arcs: Arcs
    chosen: Ints
    senders: Ints
    receivers: Ints
    stands_for: Doubles  # how many arcs each chosen one stands for
    size: int
    lasting: bool

    @classmethod
    def whole(cls, arcs: Arcs) -> "Block":
        count = len(arcs.sources)
        ends = arcs.targets, arcs.sources
        return cls(arcs, np.arange(count), *ends, np.ones(count), arcs.entities, lasting=True)

    def _edges(self, rows: Ints, divisors: Doubles | Ints, size: int) -> Edges:
        scales = (self.stands_for / divisors).astype(np.float32)
        return Edges(
            self.senders, rows, self.arcs.directed[self.chosen], scales, size, self.lasting
        )

    @cached_property
    def averaged_by_relation(self) -> Edges:
        counts = self.arcs.roles[2]
        return self._edges(self.receivers, counts.repeat(counts)[self.chosen], self.size)

    @cached_property
    def by_direction(self) -> Edges:
        """Into two rows for each entity, and scaled by the degrees of both ends."""
        arcs, chosen = self.arcs, self.chosen
        degrees = arcs.degrees[arcs.sources[chosen]] * arcs.degrees[arcs.targets[chosen]]
        rows = 2 * self.receivers + arcs.directed[chosen] % 2
        return self._edges(rows, np.sqrt(degrees), 2 * self.size)


def sample_blocks(
    arcs: Arcs, entities: Ints, layers: int, fanout: int, rng: np.random.Generator
) -> tuple[Ints, list[Block]]:
    """The entities that the first layer reads, and each layer's block. `entities` are distinct."""
    blocks: list[Block] = []
    for _ in range(layers):
        degrees = arcs.degrees[entities]
        taken = degrees.clip(max=fanout)
        owners = np.arange(len(entities)).repeat(taken)
        turns = np.arange(len(owners)) - (taken.cumsum() - taken)[owners]
        # Evenly spaced from a random start: all arcs are equally likely, and well spread.
        strides = degrees[owners] / taken[owners]
        places = ((turns + rng.random(len(entities))[owners]) * strides).astype(np.int64)
        chosen = arcs.starts[entities][owners] + np.minimum(places, degrees[owners] - 1)
        size, senders = len(entities), arcs.targets[chosen]
        entities = np.append(entities, np.setdiff1d(senders, entities))
        order = np.argsort(entities)
        rows = order[entities[order].searchsorted(senders)]
        blocks.insert(0, Block(arcs, chosen, rows, owners, strides, size, lasting=False))
    return entities, blocks


class Rgcn(nn.Module):
    """W_0 x_v + the sum over relations of W_r (mean of x_u), with W_r a mix of shared bases
    (Schlichtkrull et al., 2018)."""

    def __init__(self, relations: int, dim: int, bases: int) -> None:
        super().__init__()
        self.mixes = nn.Parameter(torch.randn(2 * relations, bases) * bases**-0.5)
        self.bases, self.own = nn.Linear(bases * dim, dim, bias=False), nn.Linear(dim, dim)

    def forward(self, block: Block, nodes: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        mixes = self.mixes.repeat_interleave(nodes.shape[1], dim=1)
        copies = nodes.repeat(1, self.mixes.shape[1])
        received = pass_messages(block.averaged_by_relation, copies, mixes)
        return self.own(nodes[: block.size]) + self.bases(received), relations


class CompGcn(nn.Module):
    """One matrix each for x_u * z_r along links, against them, and on a loop; then z_r moves on
    (Vashishth et al., 2020)."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.loop, self.onward = nn.Parameter(torch.ones(dim)), nn.Linear(dim, dim, bias=False)
        self.directions, self.own = nn.Linear(2 * dim, dim, bias=False), nn.Linear(dim, dim)

    def forward(self, block: Block, nodes: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        received = pass_messages(block.by_direction, nodes, relations).reshape(block.size, -1)
        own = self.own(nodes[: block.size] * self.loop)
        return own + self.directions(received), self.onward(relations)
