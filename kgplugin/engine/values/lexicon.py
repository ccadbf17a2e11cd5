"""The terms of one query: the snapshot's, and those that it computes or predicts."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from kgplugin.algebra.expressions import Iri, Literal
from kgplugin.arrays import Ints, expand, row_keys
from kgplugin.engine.limits import check_computed, check_container, check_rows
from kgplugin.engine.values import columns
from kgplugin.engine.values.columns import LIST, MAP, NULL, PATH, Spelt, Values
from kgplugin.engine.values.edges import FIRST_GUESS, EdgeBook
from kgplugin.engine.values.terms import Terms
from kgplugin.results import Node
from kgplugin_connectors import values as spelling

# Kind, whole, real, text, tag; then the terms inside a container. A map's alternate with its keys.
_Entry: TypeAlias = tuple[int, int, float, str, str, tuple[int, ...]]
_NO_TEXT: _Entry = (columns.UNBOUND, 0, 0, "", "", ())


class Lexicon:
    """Equal values get one term, so joins compare numbers."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self.edges = terms, EdgeBook(terms)
        self._entries: list[_Entry] = []
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._stored_lists: dict[int, tuple[int, ...]] = {}
        self._extents: dict[int, tuple[int, int]] = {}  # of containers: values, and depth
        self._blanks = 0

    def _number(self, entry: _Entry) -> int:
        key = entry[0], *entry[3:]
        if key not in self._numbers:
            check_computed(len(self._entries))
            self._numbers[key] = self.terms.count + len(self._entries)
            self._entries.append(entry)
        return self._numbers[key]

    def _entry(self, term: int) -> _Entry:
        if self.terms.count <= term < FIRST_GUESS:
            return self._entries[term - self.terms.count]
        return _NO_TEXT if term == NULL else (columns.EDGE, 0, 0, "", "", ())

    def values(self, terms: Ints) -> Values:
        stored = (terms >= 0) & (terms < self.terms.first_edge)
        if stored.all():
            return self.terms.values(terms)
        ours, rows = self.terms.values(terms[stored]), np.empty(len(terms), np.int64)
        rest = terms[~stored]
        rest[(rest >= 0) & ((rest < self.terms.count) | (rest >= FIRST_GUESS))] = FIRST_GUESS
        others, rows[~stored] = np.unique(rest, return_inverse=True)
        rows[stored] = len(others) + np.arange(len(ours))
        kind, whole, real, text, tag, _ = zip(*map(self._entry, others.tolist()), strict=True)

        def spell() -> Spelt:
            parts = (columns.texts_of(text), ours.text), (columns.texts_of(tag), ours.tag)
            texts, tags = (columns.taken(pa.concat_arrays(part), rows) for part in parts)
            return texts, tags

        return Values(
            np.append(kind, ours.kind)[rows],
            np.append(whole, ours.whole)[rows],
            np.append(real, ours.real)[rows],
            spell,
            terms,
        )

    def numbered(self, values: Values) -> Ints:
        if values.terms is not None:
            return values.terms
        parts = [
            values.kind,
            *(np.unique(a, return_inverse=True)[1] for a in (values.whole, values.real)),
        ]
        if values.are(~(columns.NUMBER | columns.BOOLEAN | columns.UNBOUND)).any():
            parts += [np.asarray(a.dictionary_encode().indices) for a in (values.text, values.tag)]
        _, firsts, which = np.unique(row_keys(parts), return_index=True, return_inverse=True)
        check_computed(len(firsts))
        unique = values.take(firsts)
        terms = self.terms.find(unique)
        new = unique.take(rows := np.flatnonzero((terms == NULL) & ~unique.are(columns.UNBOUND)))
        numbers = new.kind.tolist(), new.whole.tolist(), new.real.tolist()
        entries = zip(*numbers, new.text.to_pylist(), new.tag.to_pylist(), strict=True)
        terms[rows] = [self._number((*entry, ())) for entry in entries]
        return terms[which]

    def constants(self, constants: Sequence[Iri | Literal | None]) -> Ints:
        terms = np.full(len(constants), NULL)
        literals = {row: c for row, c in enumerate(constants) if isinstance(c, Literal)}
        if literals:
            terms[list(literals)] = self.numbered(self.literals(literals.values()))
        for row, constant in enumerate(constants):
            if isinstance(constant, Iri):
                term = self.terms.named(constant.id)
                entry = columns.IRI, 0, 0, constant.id, "", ()
                terms[row] = self._number(entry) if term is None else term
        return terms

    @staticmethod
    def literals(literals: Iterable[Literal]) -> Values:
        parts = [(literal.text, literal.datatype, literal.language) for literal in literals]
        read = columns.literals(*zip(*parts, strict=True))
        if read.are(columns.NUMBER | columns.BOOLEAN).all():
            return columns.numbers(read.kind, read.whole, read.real)
        return read

    def new_blanks(self, count: int) -> Values:
        self._blanks += count
        labels = [f"_:new{number}" for number in range(self._blanks - count, self._blanks)]
        return columns.nodes(columns.texts_of(labels))

    def container(self, kind: int, items: Iterable[int]) -> int:
        items, extents = tuple(items), self._extents
        inner = [extents[item] for item in items if item in extents]
        size, depth = (
            len(items) + sum(n for n, _ in inner),
            1 + max((d for _, d in inner), default=0),
        )
        check_container(size, depth)
        term = self._number((kind, 0, 0, "", "", items))
        extents[term] = size, depth
        return term

    def containers(self, kind: int, owners: Ints, items: Ints, count: int) -> Ints:
        """One for each of `count` owners, which come sorted."""
        bounds, listed = owners.searchsorted(np.arange(count + 1)).tolist(), items.tolist()
        made = [self.container(kind, listed[a:b]) for a, b in pairwise(bounds)]
        return np.array(made, np.int64)

    def inside(self, term: int) -> tuple[int, ...]:
        """A container's terms."""
        if not 0 <= term < self.terms.first_edge:
            return self._entry(term)[5]
        if term not in self._stored_lists:
            items = spelling.plain(self.terms.spell(np.array([term]))[0][0].as_py(), spelling.JSON)
            terms = self.of_json(items if isinstance(items, list) else [])
            self._stored_lists[term] = tuple(terms.tolist())
        return self._stored_lists[term]

    def items(self, values: Values, kinds: int = LIST) -> tuple[Ints, Ints]:
        """The terms inside each container: its position, and the term."""
        held = np.where(values.are(kinds), self.numbered(values), NULL)
        unique, which = np.unique(held, return_inverse=True)
        insides = [self.inside(term) for term in unique.tolist()]
        bounds = np.cumsum([0, *map(len, insides)])
        check_rows(int(np.diff(bounds)[which].sum()))
        owners, places = expand(bounds[which], bounds[which + 1])
        return owners, np.fromiter(chain.from_iterable(insides), np.int64)[places]

    def of_json(self, items: Sequence[Any]) -> Ints:
        """Of properties as the snapshot spells them."""
        return self.of_python([_revived(item) for item in items])

    def of_python(self, items: Sequence[Any]) -> Ints:
        scalars: list[Iri | Literal | None] = []

        def gather(item: Any) -> None:
            if isinstance(item, Mapping):
                gather([part for pair in sorted(item.items()) for part in pair])
            elif isinstance(item, list | tuple):
                for part in item:
                    gather(part)
            elif isinstance(item, Node):
                scalars.append(Iri(item.id))
            else:
                is_spelt = item is None or isinstance(item, Literal)
                scalars.append(item if is_spelt else Literal(*spelling.spell(item)))

        gather(list(items))
        terms = iter(self.constants(scalars).tolist())

        def build(item: Any) -> int:
            if isinstance(item, Mapping):
                return self.container(
                    MAP, (build(p) for pair in sorted(item.items()) for p in pair)
                )
            is_list = isinstance(item, list | tuple)
            return self.container(LIST, map(build, item)) if is_list else next(terms)

        return np.array([build(item) for item in items], np.int64)

    def plain(self, terms: Ints, nodes: bool = False) -> list[Any]:
        """Ids and JSON values. With `nodes`, an entity is a Node."""
        if not len(terms) or (terms.min() >= 0 and terms.max() < self.terms.entities):
            ids = self.terms.graph.entities.spell(terms)
            return list(map(Node, ids)) if nodes else ids
        unique, which = np.unique(terms, return_inverse=True)
        values = self.values(unique)
        spelt = list(map(spelling.plain, values.text.to_pylist(), values.tag.to_pylist()))
        for row in np.flatnonzero(values.are(columns.UNBOUND)):
            spelt[row] = None
        for row in np.flatnonzero(nodes & (unique >= 0) & (unique < self.terms.entities)):
            spelt[row] = Node(spelt[row])
        rows = np.flatnonzero(values.are(columns.EDGE))
        properties = self.edges.properties(unique[rows]).to_pylist()
        parts = self.edges.spell(unique[rows], nodes)
        for row, *ends, held in zip(rows, *parts, properties, strict=True):
            spelt[row] = dict(zip(_EDGE_KEYS, (*ends, json.loads(held or "{}")), strict=True))
        made = values.are(LIST | MAP | PATH) & (unique >= self.terms.count)
        if made.any():
            owners, items = self.items(values.only(made), LIST | MAP | PATH)
            inner, bounds = (
                self.plain(items, nodes),
                owners.searchsorted(np.arange(len(unique) + 1)),
            )
            for row in np.flatnonzero(made):
                part = inner[bounds[row] : bounds[row + 1]]
                is_map = values.kind[row] == MAP
                spelt[row] = dict(zip(part[::2], part[1::2], strict=True)) if is_map else part
        return [spelt[row] for row in which.tolist()]


_EDGE_KEYS = ("head", "relation", "tail", "properties")


def _revived(item: Any) -> Any:
    if isinstance(item, list):
        return [_revived(part) for part in item]
    is_typed = isinstance(item, dict) and item.keys() == {"value", "datatype"}
    return Literal(str(item["value"]), str(item["datatype"])) if is_typed else item
