"""kgTransformer (Liu et al., 2022): it fills in the masked entities of a small graph."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from kgplugin.algebra.subgraphs import MASK, Masked, masked_of
from kgplugin.algebra.trees import Tree
from kgplugin.arrays import Ints
from kgplugin.models.networks.attention import attend
from kgplugin.models.networks.experts import Experts
from kgplugin.models.networks.kinds import TransformerSettings
from kgplugin.models.networks.network import Dropout, rows_of
from kgplugin.models.networks.query_embeddings import QueryNetwork
from kgplugin.models.networks.saved import Reading
from kgplugin.models.scorers.bilinear import ComplEx
from kgplugin.models.scorers.vectors import beside

_COMPLEX = ComplEx(dim=0)  # its formula suits any width
_RELAY_GAIN = 4  # about the length of an entity's vector
_INPUT_GAIN = 3  # or the first layers' outputs would drown the tokens

# The edges among a layer's tokens, as `attend` takes them, and the tokens that the next one reads.
Plan: TypeAlias = tuple[Ints, Ints, Ints]


def triple_transform(nodes: int, links: Ints) -> tuple[Ints, Ints, Ints]:
    """Each link becomes two tokens, after the nodes': one on the way there, one on the way back.

    Gives their directed relations, where each token's sources start, and those.
    """
    heads, directed, tails = links.T
    every = np.arange(nodes + 2 * len(links))
    sources = np.concatenate([every, heads, tails, every[nodes:]])
    targets = np.concatenate([every, every[nodes:], tails, heads])
    starts = np.append(0, np.bincount(targets).cumsum())
    return np.append(directed, directed ^ 1), starts, sources[np.argsort(targets, kind="stable")]


class Layer(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        dim, self.heads, self.dropout = settings.width, settings.heads, Dropout(settings.dropout)
        self.parts = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 3 * dim))
        self.merge, self.norm = nn.Linear(dim, dim), nn.LayerNorm(dim)
        self.experts = Experts(dim, settings.experts)

    def forward(self, tokens: Tensor, starts: Ints, sources: Ints, kept: Ints) -> Tensor:
        parts = self.parts(tokens).float().unflatten(1, (3, self.heads, -1))
        mixed = attend(parts, starts, sources).flatten(1)
        if len(kept) < len(tokens):
            tokens, mixed = rows_of(tokens, kept), rows_of(mixed, kept)
        tokens = tokens + self.dropout(self.merge(mixed))
        updated: Tensor = tokens + self.dropout(self.experts(self.norm(tokens)))
        return updated


def _needed(starts: Ints, sources: Ints, asked: Ints, layers: int) -> tuple[Ints, list[Plan]]:
    """The tokens that can reach those asked for, which are sorted; and each layer's plan."""
    targets = np.arange(len(starts) - 1).repeat(np.diff(starts))
    plans, later = [], asked
    for _ in range(layers):
        edges = np.isin(targets, later, kind="table")
        tokens = np.flatnonzero(np.bincount(sources[edges]))
        heard = edges | ((sources == targets) & np.isin(targets, tokens, kind="table"))
        firsts = np.append(targets[heard].searchsorted(tokens), np.count_nonzero(heard))
        plans.append((firsts, tokens.searchsorted(sources[heard]), tokens.searchsorted(later)))
        later = tokens
    return later, plans[::-1]


class KgTransformer(QueryNetwork):
    """The table of entities also serves as the head's matrix, which halves what must be learnt.

    With a `warm` start the table is a ComplEx embedding, and a node's query vector gains ComplEx's
    for each link into it. So the layers only have to learn what one link cannot tell.
    """

    turns: Tensor  # ComplEx's relations

    def __init__(self, settings: TransformerSettings, entities: int, relations: int) -> None:
        super().__init__(settings, entities, relations)
        dim, width, self.is_warm = settings.dim, settings.width, settings.warm > 0
        self.relations = nn.Parameter(torch.randn(2 * relations, width) * 0.3)
        self.kinds = nn.Parameter(torch.randn(3, width) * 0.3)  # entity, mask, relation
        self.narrow = nn.Parameter(torch.randn(width, dim) * _INPUT_GAIN * dim**-0.5)
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.layers))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, dim * (1 + 2 * self.is_warm))
        self.scale = settings.sharpness * (width * dim) ** -0.25
        if self.is_warm:
            self.register_buffer("turns", torch.randn(2 * relations, dim) * _COMPLEX.initial_scale)
            self.table.normal_(std=_COMPLEX.initial_scale)
            nn.init.zeros_(self.head.weight)
            nn.init.zeros_(self.head.bias)
        if self.is_warm and settings.relay:
            self.relay = nn.Parameter(torch.eye(dim))

    def fill(self, graph: Masked, rows: Callable[[Ints], Tensor]) -> Tensor:
        """A query vector for each node that is asked for."""
        count, is_given = len(graph.shown), graph.shown != MASK
        directed, starts, sources = triple_transform(count, graph.links)
        given = beside(self.kinds, np.flatnonzero(is_given))
        vectors = self.kinds.new_zeros(count, self.settings.dim)
        vectors = vectors.index_copy(0, given, rows(graph.shown[is_given]))
        nodes = linear(vectors, self.narrow) + rows_of(self.kinds, (~is_given).astype(np.int64))
        links = rows_of(self.relations, directed) + self.kinds[2]
        if not self.is_warm:
            return self._read(torch.cat([nodes, links]), starts, sources, graph.asked)

        heads, tails = graph.links[:, ::2].T.ravel(), graph.links[:, ::-2].T.ravel()
        turns, inward = rows_of(self.turns, directed), np.flatnonzero(np.isin(tails, graph.asked))
        links = links + linear(_COMPLEX.query(rows_of(vectors, heads), turns), self.narrow)
        if hasattr(self, "relay"):
            vectors = self._relayed(vectors, turns, heads, tails, graph)
        heads, tails = heads[inward], tails[inward]
        wanted = np.union1d(graph.asked, heads[~is_given[heads]])
        read = self._read(torch.cat([nodes, links]), starts, sources, wanted)
        own, gates, guesses = read.chunk(3, dim=1)
        hidden = np.flatnonzero(~is_given[wanted])
        vectors = vectors.index_add(0, beside(read, wanted[hidden]), rows_of(guesses, hidden))
        told = _COMPLEX.query(rows_of(vectors, heads), rows_of(turns, inward))
        told = torch.zeros_like(own).index_add_(0, beside(read, wanted.searchsorted(tails)), told)
        return rows_of(own + (1 + gates) * told, wanted.searchsorted(graph.asked))

    def _relayed(
        self, vectors: Tensor, turns: Tensor, heads: Ints, tails: Ints, graph: Masked
    ) -> Tensor:
        """Each hidden node on the way gets a vector from ComplEx's questions about it."""
        depths = np.full(len(vectors), reach := len(self.layers) // 2)
        depths[graph.asked] = 0
        for depth in range(1, reach):
            near = heads[depths[tails] == depth - 1]
            depths[near] = depths[near].clip(max=depth)
        onward = (depths[heads] > depths[tails]) & (graph.shown[tails] == MASK)
        for depth in range(reach - 1, 0, -1):
            if len(links := np.flatnonzero(onward & (depths[tails] == depth))):
                nodes, owners = np.unique(tails[links], return_inverse=True)
                told = _COMPLEX.query(rows_of(vectors, heads[links]), rows_of(turns, links))
                told = told.new_zeros(len(nodes), told.shape[1]).index_add(
                    0, beside(told, owners), told
                )
                passed = linear(normalize(told, eps=1e-3), self.relay).float() * _RELAY_GAIN
                vectors = vectors.index_copy(0, beside(told, nodes), passed)
        return vectors

    def _read(self, tokens: Tensor, starts: Ints, sources: Ints, wanted: Ints) -> Tensor:
        first, plans = _needed(starts, sources, wanted, len(self.layers))
        tokens = rows_of(tokens, first)
        for layer, plan in zip(self.layers, plans, strict=True):
            tokens = layer(tokens, *plan)
        read: Tensor = self.head(self.norm(tokens)).float() * self.scale
        return read

    def embed(self, tree: Tree, rows: Callable[[Ints], Tensor], codes: Reading) -> Tensor:
        graph = masked_of(tree)
        graph.links[:, 1] = codes.directed(graph.links[:, 1])
        return self.fill(graph, rows)

    def logits(self, queries: Tensor, keys: Tensor, paired: bool = False) -> Tensor:
        return (queries * keys).sum(dim=1) if paired else queries @ keys.T
