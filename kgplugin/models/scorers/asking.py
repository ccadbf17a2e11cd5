"""Runs any scorer on a batch of questions, in bounded memory."""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from kgplugin.arrays import Ints
from kgplugin.models.scorers.base import Scorer
from kgplugin.models.scorers.vectors import Array, beside

_IN_CACHE, _ON_A_GPU = 1 << 19, 1 << 26  # numbers that one comparison may hold


@dataclass(frozen=True)
class Layout:
    """Questions in blocks that share a relation's row; or, without `slots`, each by itself."""

    directed: Ints  # of each block
    uses: Ints  # each block's questions
    slots: Ints | None = None  # [blocks, size]: those, some repeated to fill it up
    places: Ints | None = None  # of each question among the slots

    @classmethod
    def of(cls, scorer: Scorer, directed: Ints) -> "Layout":
        if not (scorer.by_relation or scorer.projects):
            return cls(directed, np.ones_like(directed))
        order = np.argsort(directed, kind="stable")
        codes, firsts, counts = np.unique(directed[order], return_index=True, return_counts=True)
        # Each block costs a relation's row, and each relation half a block of padding.
        row = scorer.relation_width() / scorer.dim if scorer.projects else scorer.dim
        size = min(counts.max(), ceil(sqrt(max(4, row / 2) * len(directed) / len(codes))))
        blocks = -(-counts // size)
        owners = np.arange(len(codes)).repeat(blocks)
        offsets = size * (np.arange(len(owners)) - (blocks.cumsum() - blocks)[owners])
        uses = np.minimum(size, counts[owners] - offsets)
        slots = order[(firsts[owners] + offsets)[:, None] + np.arange(size) % uses[:, None]]
        places = np.empty_like(order)
        places[order] = np.flatnonzero(np.arange(size) < uses[:, None])
        return cls(codes[owners], uses, slots, places)


def taken(rows: Array, codes: Array) -> Array:
    if isinstance(rows, np.ndarray):
        return rows[codes]
    flat = rows.index_select(0, beside(rows, codes.ravel()))
    return flat.unflatten(0, codes.shape)


class Asked:
    """`relations` has a row for each of the layout's blocks."""

    def __init__(self, scorer: Scorer, heads: Array, relations: Array, layout: Layout) -> None:
        self._scorer, self._layout, self._relations = scorer, layout, relations[:, None]
        if layout.slots is None:
            self.queries = scorer.query(heads, relations)
            return
        self.queries = scorer.query(taken(heads, layout.slots), self._relations)
        if not scorer.projects:
            self.queries = self._in_order(self.queries)

    def _in_order(self, blocks: Array) -> Array:
        assert self._layout.places is not None
        return taken(blocks.flatten(0, 1), self._layout.places)

    def is_one_product(self, keys: Array) -> bool:
        return not self._scorer.projects and self._scorer.pair_width(keys) == 1

    def against(self, keys: Array) -> Array:
        """[questions, keys]"""
        scorer, queries, width = self._scorer, self.queries, self._scorer.pair_width(keys)
        if self.is_one_product(keys):
            return scorer.compare(queries, keys)
        if scorer.projects:
            width = width * queries.shape[1] + keys.shape[-1]
        most = _IN_CACHE if keys.is_cpu else _ON_A_GPU
        columns = max(1, min(len(keys), most // width))
        rows = max(1, most // (width * columns))
        scores = queries.new_empty(*queries.shape[:-1], len(keys))
        for left in range(0, len(keys), columns):
            part = keys[left : left + columns]
            for top in range(0, len(queries), rows):
                block = slice(top, top + rows)
                seen = scorer.project(part, self._relations[block]) if scorer.projects else part
                scores[block, ..., left : left + columns] = scorer.compare(queries[block], seen)
        return self._in_order(scores) if scorer.projects else scores

    def against_own(self, keys: Array, codes: Array) -> Array:
        """[questions, n]: each against the keys that its row of `codes` names."""
        scorer, slots = self._scorer, self._layout.slots
        if slots is None or not scorer.projects:
            return scorer.compare(self.queries[:, None], taken(keys, codes))[:, 0]
        seen = scorer.project(
            taken(keys, taken(codes, slots).reshape(len(slots), -1)), self._relations
        )
        seen = seen.unflatten(1, (slots.shape[1], -1))
        return self._in_order(scorer.compare(self.queries[:, :, None], seen)[:, :, 0])
