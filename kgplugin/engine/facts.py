"""Stored facts as tables of pairs, indexed for joins from either end."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kgplugin.algebra.patterns import Step
from kgplugin.arrays import Arrays, Bools, Ints, distinct, distinct_rows
from kgplugin.engine.values.columns import NULL
from kgplugin.engine.values.terms import Terms
from kgplugin_connectors.values import RDF_TYPE

_Statements = tuple[Ints, Ints, Ints, Ints]  # subjects, objects, edges, predicates


@dataclass(frozen=True, eq=False)
class Pairs:
    """Columns of terms. A type or a literal has no edge."""

    ends: tuple[Ints, Ints]
    edges: Ints
    predicates: Ints
    span: int  # above every end
    directed: tuple[int, ...] = ()  # the relations, read from end 0, that may add pairs

    @cached_property
    def _indexes(self) -> dict[int, tuple[Ints, Ints]]:
        return {}

    def ranges(self, side: int, near: Ints, far: Ints | None = None) -> tuple[Ints, Ints, Ints]:
        """An order of the pairs, and in it where those with the given ends start and stop."""
        span = self.span + 1
        if side not in self._indexes:
            keys = self.ends[side] * span + self.ends[1 - side]
            order = np.argsort(keys, kind="stable")
            self._indexes[side] = order, keys[order]
        order, keys = self._indexes[side]
        first = np.minimum(near, self.span) * span
        if far is not None:
            first += np.minimum(far, self.span)
        return (
            order,
            keys.searchsorted(first),
            keys.searchsorted(first + (span if far is None else 1)),
        )

    def sizes(self, side: int, near: Ints, far: Ints | None = None) -> Ints:
        _, starts, stops = self.ranges(side, near, far)
        return stops - starts


class Facts:
    def __init__(self, terms: Terms) -> None:
        self.terms, self.graph = terms, terms.graph
        self.pairs = lru_cache(maxsize=1024)(self._pairs)
        self.holders = lru_cache(maxsize=256)(self._holders)
        self.entities = np.arange(terms.entities)

    def resolve(self, name: str, is_rdf: bool) -> tuple[int | None, int | None]:
        """The relation and the property that a predicate means. An id outranks a mere name."""
        graph = self.graph
        relation, key = graph.relations.find(name), graph.properties.find(name) if is_rdf else None
        if relation is None and key is None and name != RDF_TYPE:
            relation = self.terms.lookup("relations", name)
            key = self.terms.lookup("properties", name) if is_rdf else None
        return relation, key

    def _pairs(self, steps: tuple[Step, ...], is_rdf: bool) -> Pairs:
        parts: list[_Statements] = [(np.empty(0, np.int64),) * 4]
        directed = []
        for step in steps:
            relation, found = self._statements(step.relation, is_rdf)
            parts += [(b, a, e, p) if step.inverse else (a, b, e, p) for a, b, e, p in found]
            directed += [] if relation is None else [2 * relation + step.inverse]
        first, second, edges, predicates = map(np.concatenate, zip(*parts, strict=True))
        if not is_rdf and len(steps) > 1:
            # Cypher meets an edge once from a node, however many types or directions fit it.
            _, kept = np.unique(2 * edges + (first < second), return_index=True)
            first, second, edges, predicates = (c[kept] for c in (first, second, edges, predicates))
        span = self.terms.first_edge
        return Pairs((first, second), edges, predicates, span, tuple(dict.fromkeys(directed)))

    def _statements(self, name: str | None, is_rdf: bool) -> tuple[int | None, list[_Statements]]:
        relation, key = (None, None) if name is None else self.resolve(name, is_rdf)
        found = []
        if name is None or relation is not None:
            found.append(self._edges(relation, is_rdf))
        if is_rdf and (name is None or key is not None):
            found.append(self._literals(key))
        if is_rdf and name in (None, RDF_TYPE):
            members, terms = self.graph.tables["memberships"], self.terms
            none = np.full(len(members["type"]), NULL)
            predicates = np.full(len(none), terms.of_iri(RDF_TYPE))
            found.append((members["entity"], terms.of_types[members["type"]], none, predicates))
        return relation, found

    @cached_property
    def _by_relation(self) -> tuple[Ints, Ints]:
        relations = self.graph.tables["edges"]["relation"]

        def index() -> Arrays:
            sizes = np.bincount(relations, minlength=len(self.graph.relations))
            narrow = relations.astype(np.min_scalar_type(len(sizes)))  # which sorts in one pass
            return {
                "rows": np.argsort(narrow, kind="stable"),
                "bounds": np.append(0, sizes.cumsum()),
            }

        kept = self.graph.keep("edges by relation", index)
        return kept["rows"], kept["bounds"]

    def _edges(self, relation: int | None, is_rdf: bool) -> _Statements:
        table, (rows, bounds) = self.graph.tables["edges"], self._by_relation
        rows = rows if relation is None else rows[bounds[relation] : bounds[relation + 1]]
        if is_rdf:  # parallel relationships are one statement
            rows = rows[distinct_rows([table[name][rows] for name in ("relation", "head", "tail")])]
        predicates = self.terms.of_relations[table["relation"][rows]]
        return table["head"][rows], table["tail"][rows], rows + self.terms.first_edge, predicates

    def _literals(self, key: int | None) -> _Statements:
        table, terms = self.graph.tables["literals"], self.terms
        rows = slice(None) if key is None else self.graph.rows_of("literals", key)
        entities, predicates = table["entity"][rows], terms.of_properties[table["property"][rows]]
        return entities, terms.of_literals[rows], np.full(len(entities), NULL), predicates

    def _holders(self, key: int) -> Pairs:
        """Entities, and their values of a property."""
        entities, literals, edges, predicates = self._literals(key)
        return Pairs(
            (entities.astype(np.int64), literals), edges, predicates, self.terms.first_edge
        )

    def members(self, kind: int) -> Ints:
        entities = self.graph.tables["memberships"]["entity"][
            self.graph.rows_of("memberships", kind)
        ]
        return np.asarray(entities, np.int64)

    @cached_property
    def nodes(self) -> Ints:
        """Every subject and object."""
        terms = self.terms
        return distinct(np.concatenate([self.entities, terms.of_types, terms.of_literals]))

    def marked(self, terms: Ints) -> Bools:
        """Which entities are among the terms."""
        marks = np.zeros(self.terms.entities, bool)
        marks[terms[(terms >= 0) & (terms < len(marks))]] = True
        return marks
