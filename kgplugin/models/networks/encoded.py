"""Embedding models whose entity vectors are computed: from inputs, then by layers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.arrays import Ints, chunks
from kgplugin.graph.arcs import Arcs
from kgplugin.models.embedding import Embedding
from kgplugin.models.networks import kinds
from kgplugin.models.networks.convolutions import Block, CompGcn, Rgcn, sample_blocks
from kgplugin.models.networks.described import FromText, WithLiterals
from kgplugin.models.networks.network import Dropout, Inputs, Network, rows_of
from kgplugin.models.networks.nodepiece import AnchoredPieces, RelationPieces
from kgplugin.models.networks.saved import Reading
from kgplugin.models.scorers import dot, scorer_class

_ENTITIES_A_PASS = 8_192


class Table(Inputs):
    def __init__(self, entities: int, dim: int) -> None:
        super().__init__()
        self.rows = nn.Parameter(torch.randn(entities, dim) * 0.1)

    def view(self, reading: Reading) -> Ints:
        return reading.origins.clip(0)

    def forward(self, origins: Ints, entities: Ints) -> Tensor:
        return rows_of(self.rows, origins[entities])


@dataclass(frozen=True)
class View:
    arcs: Arcs
    inputs: Any

    @cached_property
    def whole(self) -> Block:
        return Block.whole(self.arcs)


def _inputs(settings: Any, entities: int, relations: int) -> Inputs:
    if isinstance(settings, kinds.LiteralSettings):
        return WithLiterals(settings, entities)
    if isinstance(settings, kinds.TextSettings):
        return FromText(settings, entities)
    if isinstance(settings, kinds.NodePieceSettings):
        return AnchoredPieces(settings, entities, relations)
    if isinstance(settings, kinds.Tokenised):
        return RelationPieces(settings, [(2 * relations, settings.relation_tokens)])
    return Table(entities, settings.dim)


def _layer(settings: kinds.EncodedSettings, relations: int) -> nn.Module:
    if isinstance(settings, kinds.RgcnSettings):
        return Rgcn(relations, settings.dim, settings.bases)
    return CompGcn(settings.dim)


class Encoded(Network):
    def __init__(self, settings: kinds.EncodedSettings, entities: int, relations: int) -> None:
        super().__init__()
        self.settings, dim = settings, settings.dim
        self.scorer = scorer_class(settings.scorer)(dim, **settings.scoring)
        if self.scorer.net is not None:
            self.scoring = self.scorer.net = self.scorer.layers()
        depth, self.fanout = getattr(settings, "layers", 0), getattr(settings, "fanout", 0)
        self.bears_rounding = self.scorer.compare is dot
        self.inputs = _inputs(settings, entities, relations)
        spread = 0.3 if self.scorer.relation_width() <= dim else self.scorer.initial_scale
        start = torch.randn(2 * relations, self.scorer.relation_width()) * spread
        self.scorer.start_relations(start)
        self.relations = nn.Parameter(start)
        self.composed = nn.Parameter(torch.randn(2 * relations * (depth > 0), dim))
        self.layers = nn.ModuleList(_layer(settings, relations) for _ in range(depth))
        self.closings = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(dim), nn.ReLU(), nn.Linear(dim, dim)) for _ in range(depth)
        )
        self.dropout = Dropout(settings.dropout if depth else 0)

    def prepare(self, reading: Reading, rng: np.random.Generator) -> None:
        self.inputs.prepare(reading, rng)

    def saved_state(self, reading: Reading) -> dict[str, Tensor]:
        remembered = self.inputs.remembered(reading).items()
        return self.state_dict() | {f"inputs.{name}": buffer for name, buffer in remembered}

    def view(self, reading: Reading, earlier: object = None) -> View:
        return View(reading.arcs, self.inputs.view(reading))

    def constrain(self) -> None:
        self.scorer.constrain(self.relations.detach())

    def forward(self, view: View, entities: Ints, rng: np.random.Generator) -> Tensor:
        """The vectors of some distinct entities, from sampled neighbours if there is a fanout."""
        if self.fanout or not len(self.layers):
            read, blocks = sample_blocks(view.arcs, entities, len(self.layers), self.fanout, rng)
            return self.dropout(self._convolve(self.inputs(view.inputs, read), blocks))  # type: ignore[no-any-return]
        return self.dropout(rows_of(self.table(view), entities))  # type: ignore[no-any-return]

    def table(self, view: View) -> Tensor:
        everyone = np.arange(view.arcs.entities)
        parts = chunks(len(everyone), 1, _ENTITIES_A_PASS)
        nodes = torch.cat([self.inputs(view.inputs, everyone[part]) for part in parts])
        return self._convolve(nodes, [view.whole for _ in self.layers])

    def _convolve(self, nodes: Tensor, blocks: list[Block]) -> Tensor:
        relations: Tensor = self.composed
        for layer, closing, block in zip(self.layers, self.closings, blocks, strict=True):
            mixed, relations = layer(block, nodes, relations)
            nodes = nodes[: block.size] + closing(mixed)
        # A bias belongs to one entity, and so cannot be computed.
        return nn.functional.pad(nodes, (0, self.scorer.biases)) if self.scorer.biases else nodes

    @torch.no_grad()
    def predictor(self, reading: Reading) -> Embedding:
        known = reading.origins >= 0
        if self.settings.scores_new_entities:
            known = (reading.arcs.degrees > 0) | (known & (not self.settings.hides_targets))
        if not self.settings.needs_links:
            known = np.ones_like(known)
        relations = rows_of(self.relations, reading.directed(np.arange(2 * len(reading.codes))))
        tables = (table.cpu().numpy() for table in (self.table(self.view(reading)), relations))
        return Embedding(self.scorer.hosted(), next(tables), next(tables), known, reading.relations)
