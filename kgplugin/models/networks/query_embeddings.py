"""Networks that embed a whole query: GQE, Query2Box and BetaE."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.algebra.trees import Abilities, Anchor, And, Hop, Not, Tree
from kgplugin.arrays import Bools, Floats, Ints
from kgplugin.models.networks.boxes import box_distance, box_distances
from kgplugin.models.networks.gammas import lgamma_and_digamma
from kgplugin.models.networks.kinds import BetaESettings, QuerySettings
from kgplugin.models.networks.network import Dropout, Network, rows_of
from kgplugin.models.networks.saved import Reading

_LEAST_BETA = 0.05


class QueryNetwork(Network):
    """Its table of entities is no parameter, so that a step can update only the rows touched."""

    table: Tensor
    bears_rounding = True

    def __init__(self, settings: QuerySettings, entities: int, relations: int) -> None:
        super().__init__()
        self.settings, self.dropout = settings, Dropout(settings.dropout)
        self.register_buffer("table", torch.randn(entities, settings.dim) * 0.1)
        self.relations = nn.Parameter(torch.randn(2 * relations, settings.dim) * 0.1)

    def keys(self, rows: Tensor) -> Tensor:
        """Entities, made ready for comparing."""
        return rows

    @abstractmethod
    def logits(self, queries: Tensor, keys: Tensor, paired: bool = False) -> Tensor:
        """Of every query with every entity, or with its own."""

    @abstractmethod
    def embed(self, tree: Tree, rows: Callable[[Ints], Tensor], codes: Reading) -> Tensor:
        """A tree without a union. `rows` looks its anchors up."""

    def view(self, reading: Reading, earlier: object = None) -> Reading:
        return reading

    @torch.no_grad()
    def predictor(self, reading: Reading) -> "QueryPredictor":
        origins, table = reading.origins, self.table
        scope = origins >= 0, reading.relations
        if len(origins) != len(table) or (origins != np.arange(len(table)))[scope[0]].any():
            table = rows_of(table, origins.clip(0))
        return QueryPredictor(self, reading, table, self.keys(table), *scope)


class Composing(QueryNetwork):
    """Has an operator for each kind of node in a tree."""

    def anchor(self, rows: Tensor) -> Tensor:
        return rows

    @abstractmethod
    def project(self, queries: Tensor, directed: Ints) -> Tensor: ...

    @abstractmethod
    def intersect(self, branches: Tensor) -> Tensor:
        """[branches, queries, ...]"""

    def negate(self, queries: Tensor) -> Tensor:
        raise NotImplementedError

    def embed(self, tree: Tree, rows: Callable[[Ints], Tensor], codes: Reading) -> Tensor:
        match tree:
            case Anchor(entities):
                return self.anchor(self.dropout(rows(entities)))
            case Hop(source, directed):
                return self.project(self.embed(source, rows, codes), codes.directed(directed))
            case Not(source):
                return self.negate(self.embed(source, rows, codes))
        assert isinstance(tree, And)
        return self.intersect(torch.stack([self.embed(b, rows, codes) for b in tree.branches]))


def _attention(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, inputs), nn.ReLU(), nn.Linear(inputs, outputs))


class Gqe(Composing):
    """A point, moved by each relation (Hamilton et al., 2018, as in the Query2Box benchmark)."""

    def __init__(self, settings: QuerySettings, entities: int, relations: int) -> None:
        super().__init__(settings, entities, relations)
        self.attention = _attention(settings.dim, settings.dim)
        self.scale = settings.sharpness * settings.dim**-0.5

    def project(self, queries: Tensor, directed: Ints) -> Tensor:
        return queries + rows_of(self.relations, directed)

    def intersect(self, branches: Tensor) -> Tensor:
        weights: Tensor = self.attention(branches).float().softmax(dim=0)
        return (weights * branches).sum(dim=0)

    def box(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        return queries, torch.zeros_like(queries)

    def logits(self, queries: Tensor, keys: Tensor, paired: bool = False) -> Tensor:
        return (box_distance if paired else box_distances)(*self.box(queries), keys).mul(
            -self.scale
        )


class Query2Box(Gqe):
    """A centre as in GQE, and an offset that a relation widens and an intersection narrows
    (Ren, Hu and Leskovec, 2020)."""

    def __init__(self, settings: QuerySettings, entities: int, relations: int) -> None:
        super().__init__(settings, entities, relations)
        self.offsets = nn.Parameter(torch.rand(2 * relations, settings.dim) * 0.05)
        self.each, self.gate = (nn.Linear(settings.dim, settings.dim) for _ in range(2))

    def anchor(self, rows: Tensor) -> Tensor:
        return torch.cat([rows, torch.zeros_like(rows)], dim=1)

    def project(self, queries: Tensor, directed: Ints) -> Tensor:
        steps = rows_of(self.relations, directed), rows_of(self.offsets, directed).abs()
        return queries + torch.cat(steps, dim=1)

    def intersect(self, branches: Tensor) -> Tensor:
        centres, offsets = self.box(branches)
        gate = self.gate(self.each(offsets).relu().mean(dim=0)).sigmoid()
        return torch.cat([super().intersect(centres), offsets.amin(dim=0) * gate], dim=1)

    def box(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        centres, offsets = queries.chunk(2, dim=-1)
        return centres, offsets


class BetaE(Composing):
    """Beta distributions, the alphas before the betas, and the KL divergence of an entity's
    from the query's (Ren and Leskovec, 2020)."""

    def __init__(self, settings: BetaESettings, entities: int, relations: int) -> None:
        super().__init__(settings, entities, relations)
        dim, hidden = settings.dim, settings.hidden
        self.first, self.attention = nn.Linear(dim, hidden), _attention(dim, dim // 2)
        # A relation's vector only ever meets the first layer's matrix, so their product is learnt.
        self.relations = nn.Parameter(torch.randn(2 * relations, hidden) * 0.3)
        self.rest = nn.Sequential(
            nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, dim)
        )
        self.scale = settings.sharpness * dim**-0.5
        # It starts near the identity, or it would spend epochs learning to pass an anchor on.
        eye = torch.eye(hidden, dim) - torch.eye(hidden, dim).roll(dim, 0) * (hidden >= 2 * dim)
        starts = eye, torch.eye(hidden), eye.T
        for layer, start in zip((self.first, *self.rest[1::2]), starts, strict=True):
            cast(nn.Linear, layer).weight.detach().mul_(0.3).add_(start)

    def anchor(self, rows: Tensor) -> Tensor:
        return (rows.float() + 1).clamp(min=_LEAST_BETA)

    def project(self, queries: Tensor, directed: Ints) -> Tensor:
        return self.anchor(self.rest(self.first(queries - 1) + rows_of(self.relations, directed)))

    def intersect(self, branches: Tensor) -> Tensor:
        weights: Tensor = self.attention(branches - 1).float().softmax(dim=0)
        return (weights.repeat(1, 1, 2) * branches).sum(dim=0)

    def negate(self, queries: Tensor) -> Tensor:
        return 1 / queries

    def keys(self, rows: Tensor) -> Tensor:
        """Minus the divergence is linear in the query's parameters, but for a term of its own."""
        both = self.anchor(rows).unflatten(1, (2, -1))
        (each, means), (whole, mean) = map(lgamma_and_digamma, (both, both.sum(1, keepdim=True)))
        logs = (means - mean).flatten(1)
        entropy = each.sum((1, 2)) - whole.sum((1, 2)) - ((both.flatten(1) - 1) * logs).sum(1)
        return torch.column_stack([logs + 1, entropy]).mul(self.scale)

    def logits(self, queries: Tensor, keys: Tensor, paired: bool = False) -> Tensor:
        """The query's own term is left out, since no softmax depends on it."""
        queries, weights, own = queries - 1, keys[:, :-1], keys[:, -1]
        return own + ((queries * weights).sum(dim=1) if paired else queries @ weights.T)


@dataclass(frozen=True)
class QueryPredictor:
    """A Predictor, and a TreeScorer."""

    network: QueryNetwork
    reading: Reading
    table: Tensor
    keys: Tensor
    entities: Bools
    relations: Bools

    @property
    def abilities(self) -> Abilities:
        return self.network.settings.abilities

    def _embedded(self, tree: Tree) -> Tensor:
        return self.network.embed(tree, lambda codes: rows_of(self.table, codes), self.reading)

    @torch.no_grad()
    def tree_scores(self, tree: Tree) -> Floats:
        return self.network.logits(self._embedded(tree), self.keys).cpu().numpy()

    def scores(self, entities: Ints, directed: Ints) -> Floats:
        return self.tree_scores(Hop(Anchor(entities.copy()), directed))

    @torch.no_grad()
    def paired(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        queries = self._embedded(Hop(Anchor(entities), np.full(len(entities), directed)))
        return self.network.logits(queries, rows_of(self.keys, answers), paired=True).cpu().numpy()
