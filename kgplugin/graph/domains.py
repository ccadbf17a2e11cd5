"""Which entities a relation can join, judged by their types and their other links."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from kgplugin.arrays import Arrays, Bools, Doubles, Ints, Keeper, afresh, expand
from kgplugin.graph.adjacency import Adjacency

_LIKELY = 0.25
_STRAY_OF_LINKS, _STRAY_OF_TYPE = 0.02, 0.05
_BY_CHANCE = 1e-3  # that all with the relation would be of one subclass, if it did not matter
_CACHED_BYTES = 1 << 28
_PARTS = ("data", "indices", "indptr")


class Domains:
    """An entity's roles are the directed relations that it has, then its types (or 'untyped')."""

    def __init__(
        self,
        adjacency: Adjacency,
        members: Ints,
        types: Ints,
        vague: Bools,
        blank: Bools,
        keep: Keeper = afresh,
    ) -> None:
        """`vague` marks the types that say nothing of what an entity is."""
        self.adjacency, self.memberships = adjacency, (members, types)
        self.type_count = type_count = len(vague)
        self.blank, self.keep, self._vague = blank, keep, vague
        self._first_type = 2 * adjacency.relations
        self._shape = adjacency.entities, self._first_type + type_count + 1
        cached = lru_cache(_CACHED_BYTES // max(adjacency.entities, 8 * self._shape[1]) + 1)
        self.shares, self.fits = cached(self._share_by_role), cached(self._fits)
        self.continuing = cached(self._share_continuing)

    def _kept(self, name: str, make: Callable[[], Any]) -> Any:
        """A sparse array."""

        def parts() -> Arrays:
            made = make()
            return {part: np.asarray(getattr(made, part)) for part in (*_PARTS, "shape")}

        kept = self.keep(name, parts)
        return sparse.csr_array(tuple(kept[part] for part in _PARTS), tuple(kept["shape"]))

    @cached_property
    def _roles(self) -> Any:
        def roles() -> Any:
            count = self.adjacency.entities
            directed, entities = np.divmod(self.adjacency.questions, count)
            typed = _with_untyped(*self.memberships, count, self.type_count)
            cells = np.append(entities, typed[0]), np.append(directed, self._first_type + typed[1])
            return _marking(cells, self._shape)

        return self._kept("roles", roles)

    @cached_property
    def _kinds(self) -> Any:
        """[entity, type], of the types that tell something, and one more for those with none."""

        def kinds() -> Any:
            (members, types), count = self.memberships, self.adjacency.entities
            telling = ~self._vague[types]
            cells = _with_untyped(members[telling], types[telling], count, self.type_count)
            return _marking(cells, (count, self.type_count + 1))

        return self._kept("kinds", kinds)

    @cached_property
    def _kind_sizes(self) -> Any:
        return self._kinds.sum(axis=0)

    @cached_property
    def role_sizes(self) -> Doubles:
        kept = self.keep("sizes", lambda: {"roles": self._roles.sum(axis=0).astype(float)})
        sizes: Doubles = kept["roles"]
        return sizes

    @cached_property
    def _together(self) -> Any:
        """[directed relation, role]: of the entities with the role, the share with the relation."""

        def shares() -> Any:
            counts = (self._roles[:, : self._first_type].T @ self._roles).tocsr().astype(float)
            counts.data /= self.role_sizes[counts.indices]
            return counts

        return self._kept("together", shares)

    def _share_by_role(self, directed: int) -> Doubles:
        row = slice(*self._together.indptr[directed : directed + 2])
        shares = np.zeros(self._roles.shape[1])
        shares[self._together.indices[row]] = self._together.data[row]
        return shares

    def odds_of_another(self, entities: Ints, directed: int, counts: Ints) -> Doubles:
        """How usual it is, for entities that have these many answers, to have one more."""
        odds: Doubles = self.continuing(directed).take(counts, mode="clip")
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
        shares = self.shares(directed)[self._roles.indices[positions]]
        highest: Doubles = np.maximum.reduceat(shares, np.cumsum(counts) - counts)
        return highest

    def usual_for(self, entities: Ints) -> Doubles:
        """For each directed relation, how usual it is among entities like some, from 0 to 1."""
        weights = self._roles[entities].sum(axis=0)
        shares: Doubles = self._together @ weights / max(1, weights.sum())
        return shares

    def type_shares(self, entities: Ints) -> Doubles:
        counts: Doubles = self._roles[entities].sum(axis=0)[self._first_type : -1]
        return counts / max(1, len(entities))

    def _fits(self, directed: int) -> Bools:
        """Which entities can have the relation: those that do, and all others of their types.

        A type does not count on the strength of a few stray links, nor a superclass for the
        members of its other subclasses. Blank nodes never fit.
        """
        links = self.adjacency.popularity(directed ^ 1).astype(np.float32)
        shares = self._kinds.T @ links / max(1, links.sum())
        holders = self._kinds.T @ links.clip(max=1)
        usual = (shares > _STRAY_OF_LINKS) | (holders > _STRAY_OF_TYPE * self._kind_sizes)
        broad = covering = shares >= 1 - _STRAY_OF_LINKS
        if covering.any():
            narrowing = self._kind_sizes[covering].min() / self._kind_sizes.clip(min=1)
            broad = covering & (narrowing.clip(max=1) ** holders < _BY_CHANCE)

        def having(kinds: Bools) -> Bools:
            return np.asarray(self._kinds @ kinds.astype(np.float32) > 0)

        fits: Bools = having(usual & ~broad) | (links > 0)
        if broad.any():
            fits |= having(broad) & ~having(~usual)
        return fits & ~self.blank

    def askable(self, directed: int, likely: bool) -> Ints:
        """The entities that fit the relation; with `likely`, those that commonly have it."""
        fits = self.fits(directed)
        if likely:
            fits = fits & (self._roles @ (self.shares(directed) >= _LIKELY).astype(np.float32) > 0)
        return np.flatnonzero(fits)


def _with_untyped(members: Ints, types: Ints, entities: int, untyped: int) -> tuple[Ints, Ints]:
    others = np.flatnonzero(np.bincount(members, minlength=entities) == 0)
    return np.append(members, others), np.append(types, np.full(len(others), untyped))


def _marking(cells: tuple[Ints, Ints], shape: tuple[int, int]) -> Any:
    places = tuple(axis.astype(np.int32) for axis in cells)
    return sparse.csr_array((np.ones(len(cells[0]), np.float32), places), shape)
