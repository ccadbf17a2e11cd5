"""One numbering of all that a variable can hold: entities, then classes, then literals."""

from functools import cached_property
from typing import Any
from urllib.parse import unquote

import numpy as np

from kgplugin.algebra.nodes import Entity, Literal, Value
from kgplugin.arrays import Ints, distinct, expand, row_keys
from kgplugin.graph.names import Kind, Names
from kgplugin.graph.snapshot import Snapshot
from kgplugin_connectors import values

NULL = -1


class Terms:
    def __init__(self, graph: Snapshot, names: Names) -> None:
        self.graph, self.names = graph, names
        self.entities = len(graph.entities)
        self.first_literal = self.entities + len(graph.types)
        self._literals = graph.tables["literals"]
        self.count = self.first_literal + len(self._literals["value"])

    @cached_property
    def of_types(self) -> Ints:
        """A class that the graph also describes is that entity."""
        described = self.graph.entities.codes(self.graph.types.texts)
        return np.where(described >= 0, described, np.arange(self.entities, self.first_literal))

    @cached_property
    def of_literals(self) -> Ints:
        """The term of each row of literals: equal literals take that of their first row."""
        keys = row_keys([self._literals[name] for name in ("value", "datatype", "language")])
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return firsts[inverse] + self.first_literal

    def lookup(self, kind: Kind, name: str) -> int | None:
        """SPARQL spells an id that is no IRI percent-encoded."""
        code = self.graph.vocabularies[kind].find(name)
        if code is None and unquote(name) != name:
            code = self.names.lookup(kind, unquote(name))
        return self.names.lookup(kind, name) if code is None else code

    def literals(self, literal: Literal) -> Ints:
        """Stores respell numbers and booleans, so these match by value within their datatype."""
        tags, table = self.graph.vocabularies["tags"], self._literals
        family = values.family(literal.datatype)
        kin = np.array([values.family(tag) == family for tag in tags.all], bool)
        rows = kin[table["datatype"]] & (table["language"] == tags.find(literal.language))
        value = values.plain(literal.text, literal.datatype)
        if not isinstance(value, int | float):
            return distinct(
                self.of_literals[rows & (table["value"] == self.graph.texts.find(literal.text))]
            )
        terms = distinct(self.of_literals[rows])
        return terms.compress([held == value for held in self.plain(terms)])

    def constant(self, term: Entity, is_class: bool) -> int | None:
        is_class = is_class or self.graph.types.find(term.id) is not None
        if is_class and (code := self.lookup("types", term.id)) is not None:
            return int(self.of_types[code])
        return self.lookup("entities", term.id)

    def having(self, key: int, value: Value) -> Ints:
        """The entities whose property equals a Cypher value."""
        rows = self.graph.rows_of("literals", key)
        entities, texts = self._literals["entity"][rows], self._literals["value"][rows]
        if isinstance(value, str):
            tags = self.graph.vocabularies["tags"]
            strings = [tags.find(datatype) for datatype in (values.STRING, values.LANGUAGE_STRING)]
            datatypes = self._literals["datatype"][rows]
            equal = (datatypes == strings[0]) | (datatypes == strings[1])
            equal &= texts == self.graph.texts.find(value)
        else:
            is_boolean = isinstance(value, bool)
            held = self.plain(self.of_literals[rows])
            equal = np.array([isinstance(v, bool) == is_boolean and v == value for v in held], bool)
        return distinct(entities[equal].astype(np.int64))

    def plain(self, terms: Ints) -> list[Any]:
        """Ids and JSON values."""
        unique, inverse = np.unique(terms, return_inverse=True)
        bounds = np.searchsorted(unique, [0, self.entities, self.first_literal])
        nulls, entities, classes, literals = np.split(unique, bounds)
        rows = literals - self.first_literal
        spelled = [
            *[None] * len(nulls),
            *self.graph.entities.spell(entities),
            *self.graph.types.spell(classes - self.entities),
            *map(
                values.plain,
                self.graph.texts.spell(self._literals["value"][rows]),
                self.graph.vocabularies["tags"].spell(self._literals["datatype"][rows]),
            ),
        ]
        return [spelled[position] for position in inverse.tolist()]

    def property_values(self, entities: Ints, key: int) -> list[Any]:
        """Each entity's value: None if it has none, and a list if it has several."""
        rows = self.graph.rows_of("literals", key)
        holders = self._literals["entity"][rows]
        starts, stops = holders.searchsorted(entities), holders.searchsorted(entities, "right")
        found = self.plain(self.of_literals[rows][expand(starts, stops)[1]])
        counts = stops - starts
        return [
            None if count == 0 else found[end - 1] if count == 1 else found[end - count : end]
            for count, end in zip(counts.tolist(), np.cumsum(counts).tolist(), strict=True)
        ]
