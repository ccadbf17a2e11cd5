"""NodePiece (Galkin et al., 2022): an entity's vector is an aggregate of its tokens' vectors.

Tokens come in groups, each [entities, slots] with a table of its own.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.arrays import Ints
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks.kinds import NodePieceSettings, Tokenised
from kgplugin.models.networks.network import Dropout, Inputs, rows_of, sum_rows
from kgplugin.models.networks.saved import Reading
from kgplugin.models.networks.tokens import anchor_tokens, choose_anchors, relation_tokens
from kgplugin.models.scorers.vectors import beside

_HEADS = 4


def _summed(table: Tensor, tokens: Ints, rows: Ints) -> Tensor:
    owners, slots = np.nonzero(tokens >= 0)
    return sum_rows(table, rows[owners, slots], owners.copy(), None, len(tokens))


def _closing(dim: int, dropout: float) -> nn.Module:
    return nn.Sequential(Dropout(dropout), nn.ReLU(), nn.Linear(2 * dim, dim))


class Mlp(nn.Module):
    """Two layers over the concatenated tokens. The first is applied to the tables, slot by slot."""

    def __init__(self, slots: Sequence[int], dim: int, dropout: float) -> None:
        super().__init__()
        scale = (dim * sum(slots)) ** -0.5
        self.first = nn.ParameterList(torch.randn(n, dim, 2 * dim) * scale for n in slots)
        self.bias, self.closing = nn.Parameter(torch.zeros(2 * dim)), _closing(dim, dropout)

    def forward(self, tables: Sequence[Tensor], groups: Sequence[Ints]) -> Tensor:
        units: Tensor = self.bias
        for table, tokens, weights in zip(tables, groups, self.first, strict=True):
            rows = tokens + len(table) * np.arange(tokens.shape[1])
            units = units + _summed((table @ weights).flatten(0, 1), tokens, rows)
        vectors: Tensor = self.closing(units)
        return vectors


class DeepSet(nn.Module):
    """A network over the sum of a network over each token."""

    def __init__(self, slots: Sequence[int], dim: int, dropout: float) -> None:
        super().__init__()
        self.each = nn.Sequential(nn.Linear(dim, 2 * dim), nn.Tanh())
        self.scale, self.closing = sum(slots) ** -0.5, _closing(dim, dropout)

    def forward(self, tables: Sequence[Tensor], groups: Sequence[Ints]) -> Tensor:
        pairs = zip(tables, groups, strict=True)
        units = sum(_summed(self.each(table) * self.scale, each, each) for table, each in pairs)
        vectors: Tensor = self.closing(units)
        return vectors


class Transformer(nn.Module):
    """An encoder layer over the tokens and one that stands for the entity, then their mean."""

    def __init__(self, slots: Sequence[int], dim: int, dropout: float) -> None:
        super().__init__()
        heads = int(np.gcd(dim, _HEADS))
        self.entity = nn.Parameter(torch.zeros(1, 1, dim))
        self.layer = nn.TransformerEncoderLayer(dim, heads, 2 * dim, dropout, batch_first=True)
        self.closing = nn.Linear(dim, dim)

    def forward(self, tables: Sequence[Tensor], groups: Sequence[Ints]) -> Tensor:
        rows = [
            rows_of(table, tokens.clip(0).ravel()).unflatten(0, tokens.shape)
            for table, tokens in zip(tables, groups, strict=True)
        ]
        sequences = torch.cat([self.entity.expand(len(groups[0]), 1, -1), *rows], dim=1)
        real = beside(sequences, np.column_stack([np.zeros(len(sequences)), *groups]) >= 0)
        encoded = self.layer(sequences, src_key_padding_mask=~real) * real[:, :, None]
        vectors: Tensor = self.closing(encoded.sum(dim=1) / real.sum(dim=1, keepdim=True))
        return vectors


AGGREGATORS = {"mlp": Mlp, "deepset": DeepSet, "transformer": Transformer}


class RelationPieces(Inputs):
    """From relation tokens alone, which any graph has."""

    def __init__(self, settings: Tokenised, sizes: Sequence[tuple[int, int]]) -> None:
        """`sizes` has each group's rows and slots."""
        super().__init__()
        self.relation_slots, dim = settings.relation_tokens, settings.dim
        self.tables = nn.ParameterList(torch.randn(rows, dim) * 0.3 for rows, _ in sizes)
        slots = [count for _, count in sizes]
        self.aggregator = AGGREGATORS[settings.aggregator](slots, dim, settings.dropout)

    def view(self, reading: Reading) -> list[Ints]:
        return [relation_tokens(reading.arcs, self.relation_slots)]

    def forward(self, groups: Sequence[Ints], entities: Ints) -> Tensor:
        vectors: Tensor = self.aggregator(self.tables, [tokens[entities] for tokens in groups])
        return vectors


class AnchoredPieces(RelationPieces):
    """Tokenised once. An entity that had no link then takes its tokens from the present graph."""

    anchors: Tensor
    tokens: Tensor

    def __init__(self, settings: NodePieceSettings, entities: int, relations: int) -> None:
        slots = settings.relation_tokens, settings.anchor_tokens
        super().__init__(settings, [(2 * relations, slots[0]), (settings.anchors, slots[1])])
        self.settings = settings
        self.register_buffer("anchors", torch.zeros(settings.anchors, dtype=torch.int64))
        self.register_buffer("tokens", torch.zeros(entities, sum(slots), dtype=torch.int32))

    def prepare(self, reading: Reading, rng: np.random.Generator) -> None:
        arcs = reading.arcs
        anchors = choose_anchors(arcs, self.settings.anchors, self.settings.selection, rng)
        self.anchors.copy_(torch.from_numpy(anchors))
        self.tokens.copy_(torch.from_numpy(self._tokenise(arcs, anchors)))

    def _tokenise(self, arcs: Arcs, anchors: Ints) -> Ints:
        near = anchor_tokens(arcs, anchors, self.settings.anchor_tokens, self.settings.searcher)
        return np.column_stack([relation_tokens(arcs, self.relation_slots), near])

    def view(self, reading: Reading) -> list[Ints]:
        origins, known = reading.origins, reading.origins >= 0
        tokens = np.where(known[:, None], self.tokens.cpu().numpy()[origins], -1).astype(np.int64)
        if reading.arcs.degrees[new := tokens[:, 0] < 0].any():
            here = np.full(len(self.tokens), -1)
            here[origins[known]] = np.flatnonzero(known)
            tokens[new] = self._tokenise(reading.arcs, here[self.anchors.cpu().numpy()])[new]
        return np.split(tokens, [self.relation_slots], axis=1)
