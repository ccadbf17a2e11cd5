"""One numbering of all that a snapshot holds: entities, other IRIs, literals, then edges."""

from functools import cached_property
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.arrays import Doubles, Ints, matches, row_keys
from kgplugin.engine.values import columns
from kgplugin.engine.values.columns import NULL, Spelt, Values
from kgplugin.graph.names import Kind, Names
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin_connectors import values as spelling

_BY_VALUE = columns.NUMBER | columns.BOOLEAN | columns.TEMPORAL | columns.LIST


class Terms:
    """A class or a predicate that the graph also describes is that entity."""

    def __init__(self, graph: Snapshot, names: Names) -> None:
        self.graph, self.names = graph, names
        schema = {spelling.RDF_TYPE, *graph.types.all, *graph.relations.all, *graph.properties.all}
        others = sorted(iri for iri in schema if graph.entities.find(iri) is None)
        self._others = Vocabulary(columns.texts_of(others))
        self.entities = len(graph.entities)
        self.first_literal = self.entities + len(others)
        self.first_edge = self.first_literal + len(graph.tables["literals"]["value"])
        self.count = self.first_edge + len(graph.tables["edges"]["head"])

    def of_iri(self, iri: str) -> int | None:
        if (code := self.graph.entities.find(iri)) is not None:
            return code
        return None if (code := self._others.find(iri)) is None else self.entities + code

    def _of_all(self, vocabulary: Vocabulary) -> Ints:
        return np.array([self.of_iri(iri) for iri in vocabulary.all], np.int64)

    @cached_property
    def of_types(self) -> Ints:
        return self._of_all(self.graph.types)

    @cached_property
    def of_relations(self) -> Ints:
        return self._of_all(self.graph.relations)

    @cached_property
    def of_properties(self) -> Ints:
        return self._of_all(self.graph.properties)

    @cached_property
    def _distinct_literals(self) -> tuple[Ints, Ints]:
        """A row for each, in the order of their texts; and which each row is."""
        table = self.graph.tables["literals"]
        keys = row_keys([table[name] for name in ("value", "datatype", "language")])
        return np.unique(keys, return_index=True, return_inverse=True)[1:]

    @cached_property
    def of_literals(self) -> Ints:
        """The term of each row of literals."""
        return self._distinct_literals[1] + self.first_literal

    @cached_property
    def _codes(self) -> dict[str, Ints]:
        table, rows = self.graph.tables["literals"], self._distinct_literals[0]
        return {n: table[n][rows].astype(np.int64) for n in ("value", "datatype", "language")}

    @cached_property
    def _meanings(self) -> tuple[Ints, Ints, Doubles]:
        """Kind, whole and real of each term before the edges."""
        kind, codes = np.full(self.first_edge, columns.IRI), self._codes
        whole, real = np.zeros(len(kind), np.int64), np.zeros(len(kind))
        kind[: self.entities][columns.marks(pc.starts_with(self.graph.entities.texts, "_:"))] = (
            columns.BLANK
        )
        tags = self.graph.vocabularies["tags"]
        guessed = np.array([columns.interpret("", tag)[0] for tag in tags.all], np.int64)
        kind[self.first_literal :][: len(codes["value"])] = guessed[codes["datatype"]]
        rows = np.flatnonzero(guessed[codes["datatype"]] == columns.OTHER)
        texts, datatypes = self.graph.texts.spell(codes["value"][rows]), codes["datatype"][rows]
        read = columns.literals(texts, tags.spell(datatypes), [""] * len(rows))
        rows += self.first_literal
        kind[rows], whole[rows], real[rows] = read.kind, read.whole, read.real
        return kind, whole, real

    def values(self, terms: Ints) -> Values:
        """Of terms before the edges."""
        kind, whole, real = self._meanings
        return Values(kind[terms], whole[terms], real[terms], lambda: self.spell(terms), terms)

    def spell(self, terms: Ints) -> Spelt:
        graph, codes = self.graph, self._codes
        sides = np.searchsorted([self.entities, self.first_literal], terms, side="right")
        order = np.argsort(sides, kind="stable")
        entities, others, held = np.split(terms[order], sides[order].searchsorted([1, 2]))
        held, tags = held - self.first_literal, graph.vocabularies["tags"]
        tagged = self._meanings[0][held + self.first_literal] == columns.TAGGED
        text = [
            graph.entities.texts.take(entities),
            self._others.texts.take(others - self.entities),
            columns.taken(graph.texts.texts, codes["value"][held]),
        ]
        tag = [
            columns.repeated("", len(entities) + len(others)),
            tags.texts.take(np.where(tagged, codes["language"][held], codes["datatype"][held])),
        ]
        back = np.argsort(order, kind="stable")
        return pa.concat_arrays(text).take(back), pa.concat_arrays(tag).take(back)

    @cached_property
    def _by_value(self) -> tuple[Ints, Doubles]:
        kind, _, real = self._meanings
        terms = np.flatnonzero(kind & _BY_VALUE)
        terms = terms[np.argsort(real[terms], kind="stable")]
        return terms, real[terms]

    def alike(self, values: Values) -> tuple[Ints, Ints]:
        """The stored literals that each value may equal: its position, and the literal."""
        terms, reals = self._by_value
        by_value = np.flatnonzero(values.are(_BY_VALUE))
        owners, places = matches(reals, values.real[by_value])
        found = by_value[owners], terms[places]
        if not len(by_text := np.flatnonzero(values.are(columns.TEXT | columns.OTHER))):
            return found
        wanted = self.graph.texts.codes(values.text.take(by_text))
        owners, places = matches(self._codes["value"], wanted)
        return np.append(found[0], by_text[owners]), np.append(
            found[1], places + self.first_literal
        )

    def same(self, values: Values) -> tuple[Ints, Ints]:
        """Of those, the ones that are it. Stores respell numbers, so they go by kind and value."""
        owners, terms = self.alike(values)
        ours, theirs = values.take(owners), self.values(terms)
        same = (ours.kind == theirs.kind) & (ours.whole == theirs.whole)
        if (spelt := same & ~ours.are(columns.NUMBER | columns.BOOLEAN)).any():
            equal = pc.and_(pc.equal(ours.text, theirs.text), pc.equal(ours.tag, theirs.tag))
            same &= columns.marks(equal) | ~spelt
        return owners[same], terms[same]

    def find(self, values: Values) -> Ints:
        """Each value's term, or NULL."""
        found = np.full(len(values), NULL)
        owners, terms = self.same(values)
        found[owners[::-1]] = terms[::-1]
        if len(rows := np.flatnonzero(values.are(columns.NODE))):
            iris = values.text.take(rows)
            others = self._others.codes(iris)
            found[rows] = np.where(
                others < 0, self.graph.entities.codes(iris), others + self.entities
            )
        return found

    def lookup(self, kind: Kind, name: str) -> int | None:
        """By id or name. SPARQL spells an id that is no IRI percent-encoded."""
        code = self.graph.vocabularies[kind].find(name)
        if code is None and unquote(name) != name:
            code = self.names.lookup(kind, unquote(name))
        return self.names.lookup(kind, name) if code is None else code

    def named(self, name: str, is_class: bool = False) -> int | None:
        """The term that a query means by an IRI."""
        if is_class and (code := self.lookup("types", name)) is not None:
            return int(self.of_types[code])
        if (term := self.of_iri(name)) is not None:
            return term
        if "://" in name and "%" not in name:  # no name looks like that, and listing them is slow
            return None
        for kind in ("entities", "types", "relations", "properties"):
            if (code := self.lookup(kind, name)) is not None:
                return self.of_iri(self.graph.vocabularies[kind][code])
        return None
