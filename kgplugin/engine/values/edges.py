"""The edges of one query's evidence: stored ones, guesses, and chains of stored ones."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from kgplugin.arrays import Bools, Doubles, Floats, Ints
from kgplugin.engine.limits import check_rows
from kgplugin.engine.values.columns import NULL
from kgplugin.engine.values.terms import Terms
from kgplugin.results import Node
from kgplugin_connectors.records import Column

FIRST_GUESS, FIRST_CHAIN = 1 << 36, 1 << 37


def are_guesses(terms: Ints) -> Bools:
    found: Bools = (terms >= FIRST_GUESS) & (terms < FIRST_CHAIN)
    return found


class _Growing:
    """Rows that are added in batches."""

    def __init__(self, empty: Any) -> None:
        self._parts, self.count = [empty], 0

    def add(self, rows: Any) -> Ints:
        self._parts.append(rows)
        self.count += len(rows)
        return np.arange(self.count - len(rows), self.count)

    @property
    def rows(self) -> Any:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]


class EdgeBook:
    """A link that is guessed twice has two terms; `identities` tells that they are one."""

    def __init__(self, terms: Terms) -> None:
        self._graph, self._first_stored = terms.graph, terms.first_edge
        self._guesses, self._scores = _Growing(np.empty((0, 3), np.int64)), _Growing(np.empty(0))
        self._chains = _Growing(np.empty((0, 2), np.int64))

    def guessed(self, links: Ints, scores: Floats) -> Ints:
        self._scores.add(scores)
        return self._guesses.add(links) + FIRST_GUESS

    def chained(self, before: Ints, edges: Ints) -> Ints:
        """Chains that go on from others, or from NULL, by an edge or a chain."""
        return self._chains.add(np.column_stack([before, edges])) + FIRST_CHAIN

    def unchained(self, terms: Ints, most: float = np.inf) -> tuple[Ints, Ints]:
        """The edges of each term, in their order: its position, and the edge."""
        owners, edges = np.arange(len(terms)), terms
        while (chained := edges >= FIRST_CHAIN).any():
            if (most := most - 1) < 0:
                return owners[~chained], edges[~chained]
            check_rows(len(edges))
            cells = self._chains.rows[edges[chained] - FIRST_CHAIN]
            owners, edges = owners.repeat(chained + 1), edges.repeat(chained + 1)
            edges[edges >= FIRST_CHAIN] = cells.ravel()
            owners, edges = owners[edges != NULL], edges[edges != NULL]
        return owners[edges != NULL], edges[edges != NULL]

    def links(self, edges: Ints) -> Ints:
        table, guessed = self._graph.tables["edges"], edges >= FIRST_GUESS
        links, rows = np.empty((len(edges), 3), np.int64), edges[~guessed] - self._first_stored
        links[guessed] = self._guesses.rows[edges[guessed] - FIRST_GUESS]
        links[~guessed] = np.column_stack([table[n][rows] for n in ("head", "relation", "tail")])
        return links

    def scores(self, edges: Ints) -> Doubles:
        scores, guessed = np.ones(len(edges)), edges >= FIRST_GUESS
        scores[guessed] = self._scores.rows[edges[guessed] - FIRST_GUESS]
        return scores

    def identities(self, edges: Ints) -> Ints:
        guessed, identities = are_guesses(edges), edges.copy()
        heads, relations, tails = self.links(edges[guessed]).T
        entities = len(self._graph.entities)
        identities[guessed] = -2 - (relations * entities + heads) * entities - tails
        return identities

    def spell(self, edges: Ints, nodes: bool = False) -> list[list[Any]]:
        """The heads, the relations and the tails."""
        graph, links = self._graph, self.links(edges).T
        heads, tails = (graph.entities.spell(codes) for codes in links[::2])
        relations = graph.relations.spell(links[1])
        if nodes:
            return [list(map(Node, heads)), relations, list(map(Node, tails))]
        return [heads, relations, tails]

    def properties(self, edges: Ints) -> Column:
        """As JSON, or empty."""
        guessed = edges >= FIRST_GUESS
        rows = np.where(guessed, 0, edges - self._first_stored)
        held = self._graph.texts.texts.take(self._graph.tables["edges"]["properties"][rows])
        return pc.if_else(guessed, "", held)
