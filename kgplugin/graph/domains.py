"""Which entities a relation can join, judged by their types and their other links."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from kgplugin.arrays import Bools, Doubles, Ints, expand
from kgplugin.graph.adjacency import Adjacency

_LIKELY = 0.25
_CACHED_BYTES = 1 << 28


class Domains:
    """An entity's roles are the directed relations that it has, then its types (or 'untyped')."""

    def __init__(
        self, adjacency: Adjacency, members: Ints, types: Ints, type_count: int, blank: Bools
    ) -> None:
        self.adjacency = adjacency
        self._blank = blank
        self._first_type = 2 * adjacency.relations
        untyped = np.flatnonzero(np.bincount(members, minlength=adjacency.entities) == 0)
        directed, entities = adjacency.answered
        kinds = np.concatenate([types, np.full(len(untyped), type_count)]) + self._first_type
        rows, columns = (
            np.concatenate([entities, members, untyped]),
            np.concatenate([directed, kinds]),
        )
        self._roles = sparse.csr_array(
            (np.ones(len(rows), np.float32), (rows, columns)),
            shape=(adjacency.entities, self._first_type + type_count + 1),
        )
        self._types = self._roles[:, self._first_type :]
        cached = lru_cache(_CACHED_BYTES // (8 * max(self._roles.shape)) + 1)
        self._shares, self.misfits = cached(self._share_by_role), cached(self._misfits)
        self._continuing = cached(self._share_continuing)

    @cached_property
    def _together(self) -> Any:
        """[directed relation, role]: of the entities with the role, the share with the relation."""
        counts = (self._roles[:, : self._first_type].T @ self._roles).tocsr()
        counts.data /= self._roles.sum(axis=0)[counts.indices]
        return counts

    def _share_by_role(self, directed: int) -> Doubles:
        row = slice(*self._together.indptr[directed : directed + 2])
        shares = np.zeros(self._roles.shape[1])
        shares[self._together.indices[row]] = self._together.data[row]
        return shares

    def odds_of_another(self, entities: Ints, directed: int, counts: Ints) -> Doubles:
        """How usual it is, for entities that have these many answers, to have one more."""
        odds: Doubles = self._continuing(directed).take(counts, mode="clip")
        if not counts.all():
            shares = self._affinity(entities[counts == 0], directed)
            odds[counts == 0] = (shares + 1e-3) / (1.05 - shares)
        return odds

    def _share_continuing(self, directed: int) -> Doubles:
        """By n: of the questions with at least n answers, the share that has more."""
        at_least = np.bincount(self.adjacency.answer_counts(directed), minlength=1)[::-1].cumsum()[
            ::-1
        ]
        shares: Doubles = (np.append(at_least[1:], 0) + 0.3) / (at_least + 1)
        return shares

    def _affinity(self, entities: Ints, directed: int) -> Doubles:
        """How usual it is for entities like these to have the relation, from 0 to 1."""
        starts, stops = self._roles.indptr[entities], self._roles.indptr[entities + 1]
        _, positions = expand(starts, stops)
        counts = stops - starts
        shares = self._shares(directed)[self._roles.indices[positions]]
        highest: Doubles = np.maximum.reduceat(shares, np.cumsum(counts) - counts)
        return highest

    def _misfits(self, directed: int) -> Ints:
        """The entities that cannot have the relation: blank nodes, and those of other types."""
        fitting = self._shares(directed)[self._first_type :] > 0
        if fitting.all():
            return np.flatnonzero(self._blank)
        return np.flatnonzero((self._types @ fitting.astype(np.float32) == 0) | self._blank)

    def askable(self, directed: int, likely: bool) -> Ints:
        """The entities that fit the relation; with `likely`, those that commonly have it."""
        fits = np.ones(self.adjacency.entities, dtype=bool)
        if likely:
            fits = self._roles @ (self._shares(directed) >= _LIKELY).astype(np.float32) > 0
        fits[self.misfits(directed)] = False
        return np.flatnonzero(fits)
