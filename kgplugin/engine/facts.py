"""Stored facts as tables of pairs, indexed for joins from either end."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kgplugin.algebra.nodes import Step
from kgplugin.arrays import Ints
from kgplugin.engine.terms import Terms
from kgplugin_connectors.values import RDF_TYPE

NO_EDGE = -1


@dataclass(frozen=True)
class _Index:
    order: Ints
    keys: Ints


@dataclass(frozen=True)
class Pairs:
    """`ends` holds the two columns of terms. `edges` numbers each pair's row in the snapshot."""

    ends: tuple[Ints, Ints]
    edges: Ints
    terms: int
    directed: tuple[int, ...] = ()  # the relations, read from end 0, that may add pairs

    @cached_property
    def _indexes(self) -> dict[int, _Index]:
        return {}

    def ranges(self, side: int, near: Ints, far: Ints | None = None) -> tuple[Ints, Ints, Ints]:
        """An order of the pairs, and in it where those with the given ends start and stop."""
        if side not in self._indexes:
            keys = self.ends[side] * self.terms + self.ends[1 - side]
            order = np.argsort(keys, kind="stable")
            self._indexes[side] = _Index(order, keys[order])
        index = self._indexes[side]
        first = near * self.terms if far is None else near * self.terms + far
        last = first + (self.terms if far is None else 1)
        return index.order, index.keys.searchsorted(first), index.keys.searchsorted(last)


class Facts:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.pairs = lru_cache(maxsize=512)(self._pairs)
        self.everything = np.arange(terms.entities)

    def _pairs(self, steps: tuple[Step, ...], is_rdf: bool) -> tuple[Pairs, list[str]]:
        """The pairs that the steps join, and the names among them that the graph lacks."""
        parts: list[tuple[Ints, Ints, Ints]] = [(np.empty(0, np.int64),) * 3]
        directed: list[int] = []
        unknown = []
        for step in steps:
            found, relation = self._statements(step.relation, is_rdf)
            if not found and step.relation not in (None, RDF_TYPE):
                unknown.append(str(step.relation))
            parts += [(b, a, edges) if step.inverse else (a, b, edges) for a, b, edges in found]
            if relation is not None:
                directed.append(2 * relation + step.inverse)
        first, second, edges = (np.concatenate(column) for column in zip(*parts, strict=True))
        if not is_rdf and len(steps) > 1:
            # Cypher meets an edge once from a node, however many types or directions fit it.
            _, kept = np.unique(2 * edges + (first < second), return_index=True)
            first, second, edges = first[kept], second[kept], edges[kept]
        return Pairs(
            (first, second), edges, self.terms.count, tuple(dict.fromkeys(directed))
        ), unknown

    def _statements(
        self, name: str | None, is_rdf: bool
    ) -> tuple[list[tuple[Ints, Ints, Ints]], int | None]:
        terms, graph = self.terms, self.terms.graph
        edges, members = graph.tables["edges"], graph.tables["memberships"]
        if name is None:
            return [(edges["head"], edges["tail"], np.arange(len(edges["head"])))], None
        # A property's exact id outranks a relation's mere name, and the other way round.
        relation, key = graph.relations.find(name), graph.properties.find(name) if is_rdf else None
        if relation is None and key is None and name != RDF_TYPE:
            relation = terms.lookup("relations", name)
            key = terms.lookup("properties", name) if is_rdf else None
        found = []
        if relation is not None:
            rows = np.flatnonzero(edges["relation"] == relation)
            found.append((edges["head"][rows], edges["tail"][rows], rows))
        if key is not None:
            held = graph.rows_of("literals", key)
            found.append(
                _described(graph.tables["literals"]["entity"][held], terms.of_literals[held])
            )
        if is_rdf and name == RDF_TYPE:
            found.append(_described(members["entity"], terms.of_types[members["type"]]))
        return found, relation

    def members(self, kind: int) -> Ints:
        graph = self.terms.graph
        entities: Ints = graph.tables["memberships"]["entity"][graph.rows_of("memberships", kind)]
        return entities.astype(np.int64)


def _described(entities: Ints, descriptions: Ints) -> tuple[Ints, Ints, Ints]:
    return entities, descriptions, np.full(len(entities), NO_EDGE)
