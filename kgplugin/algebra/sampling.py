"""Samples benchmark queries by walking back from an answer, as BetaE's authors did."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from kgplugin.algebra.shapes import Grounded, Shape
from kgplugin.arrays import Ints, contains, distinct
from kgplugin.graph.adjacency import Adjacency

MOST_CHANGED = 100  # answers that a query may gain, or lose, by the held-out links
_MOST_FOLLOWED = 20_000  # links in one step
_TRIES_A_QUERY, _FEWEST_TRIES = 200, 5_000


class Sample(NamedTuple):
    query: Grounded
    easy: Ints  # its answers on the known links
    hard: Ints  # those that the held-out links add


class _TooBroadError(Exception):
    pass


def _followed(graph: Adjacency, sources: Ints, steps: Iterable[int]) -> Ints:
    for directed in steps:
        if graph.counts(sources, directed).sum() > _MOST_FOLLOWED:
            raise _TooBroadError
        sources = distinct(graph.answers(sources, directed)[1])
    return sources


def _answers(query: Grounded, graph: Adjacency) -> Ints:
    """Sorted. Nothing here grows with the number of entities."""
    ends = [_followed(graph, np.array([anchor]), steps) for anchor, steps in query.branches]
    barred = ends[0][:0] if query.shape.negated is None else ends.pop(query.shape.negated)
    met = reduce(np.union1d if query.shape.unites else np.intersect1d, ends)
    return _followed(graph, met[~contains(barred, met)], [] if query.then is None else [query.then])


class Sampler:
    def __init__(self, known: Adjacency, whole: Adjacency, rng: np.random.Generator) -> None:
        self._known, self._whole, self._rng = known, whole, rng
        directed, entities = whole.answered
        order = np.argsort(entities, kind="stable")
        self._ways = directed[order]
        self._starts = entities[order].searchsorted(np.arange(whole.entities + 1))
        self._linked = distinct(entities)

    def _pick(self, options: Ints) -> int:
        return int(options[self._rng.integers(len(options))])

    def _back(
        self, entity: int, length: int, after: int | None
    ) -> tuple[int, tuple[int, ...]] | None:
        """An anchor and the steps from it. No relation directly follows its own inverse."""
        steps: list[int] = []
        for _ in range(length):
            ways = self._ways[self._starts[entity] : self._starts[entity + 1]]
            if not len(ways := ways[ways != (steps[0] if steps else after)]):
                return None
            way = self._pick(ways)
            entity = self._pick(self._whole.answers(np.array([entity]), way)[1])
            steps.insert(0, way ^ 1)
        return entity, tuple(steps)

    def _grounded(self, shape: Shape) -> Grounded | None:
        met, last = self._back(self._pick(self._linked), shape.leads_on, None) or (-1, ())
        then = last[0] if last else None
        branches = [self._back(met, length, then) for length in shape.lengths]
        found = tuple(dict.fromkeys(filter(None, branches)))
        return Grounded(shape, found, then) if len(found) == len(branches) else None

    def samples(self, shape: Shape, count: int) -> Iterator[Sample]:
        """Up to `count` different queries. A negation must also lose an answer."""
        seen: set[Grounded] = set()
        for _ in range(max(_FEWEST_TRIES, count * _TRIES_A_QUERY)):
            if (query := self._grounded(shape)) is None or query in seen:
                continue
            seen.add(query)
            try:
                true, easy = (_answers(query, graph) for graph in (self._whole, self._known))
            except _TooBroadError:
                continue
            hard = true[~contains(easy, true)]
            gained, lost = len(hard), len(easy) + len(hard) - len(true)
            if gained and max(gained, lost) <= MOST_CHANGED and (lost or shape.negated is None):
                yield Sample(query, easy, hard)
                if not (count := count - 1):
                    return
