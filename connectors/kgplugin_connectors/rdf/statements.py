"""Turns RDF statements into batches.

pyoxigraph parses every syntax and writes canonical N-Quads lines, which Arrow takes apart.
Python then looks at each distinct term once, rather than at each statement.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph as ox

from kgplugin_connectors import values
from kgplugin_connectors.records import (
    BATCH_ROWS,
    DEFAULT_GRAPH,
    Batch,
    Column,
    Edges,
    Entities,
    Graphs,
    Heeded,
    Literals,
    Skipped,
    Types,
    column,
)

OUR_WRITES = "predictions that kgplugin wrote"
OTHER_GRAPHS = "statements of graphs that were not chosen"
TRIPLE_TERMS = "statements about RDF 1.2 triple terms"
OUR_LINKS = values.NAMESPACE + "link:"

_OUR_GRAPH = rf' <{values.NAMESPACE}[^ "]*> \.\n$'
_QUAD = r'^\S+ \S+ .+?(?: (?P<graph><[^ "]*>|_:[^ "]*))? \.\n$'
_PLAIN_IRI = r"^https?://[a-z0-9.-]+/[\w.~(),:/-]*(#[\w.~-]*)?$"
_GRAPH_NAME = r' (<[^ "]*>|_:[^ "]*) \.\n$'


def split_lines(text: bytes) -> Column:
    """The lines of a text that ends in a newline, each with its own, without copying."""
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate([[0], ends]).astype(np.int32)
    return pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(text))


def canonical_lines(quads: Iterable[ox.Quad]) -> Iterator[Column]:
    remaining = iter(quads)
    while text := ox.serialize(islice(remaining, BATCH_ROWS), format=ox.RdfFormat.N_QUADS):
        yield split_lines(text)


class StatementReader:
    """Reads the lines of one document or store.

    With a `scope`, blank nodes are numbered as they appear: a document's own labels can
    collide with another's, and a parser's are random.
    """

    def __init__(self, scope: str | None, has_graphs: bool, graphs: Graphs) -> None:
        self._scope, self._has_graphs, self._graphs = scope, has_graphs, graphs
        self._blank_nodes: dict[str, str] = {}

    def batches(self, lines: Column, check_iris: bool = False) -> Iterator[Batch]:
        """With `check_iris`, for lines that no parser has seen, a bad IRI is a ValueError."""
        ours = pc.starts_with(lines, f"<{OUR_LINKS}")
        if self._has_graphs:
            ours = pc.or_(ours, pc.match_substring_regex(lines, _OUR_GRAPH))
        if ours.true_count:
            yield Skipped(OUR_WRITES, ours.true_count)
            lines = lines.filter(pc.invert(ours))
        if self._graphs != Graphs():
            graphs = pc.extract_regex(lines, _QUAD).field("graph").dictionary_encode()
            names = [name.strip("<>") or DEFAULT_GRAPH for name in graphs.dictionary.to_pylist()]
            yield from (Heeded("graph", name) for name in names)
            kept = pa.array(map(self._graphs.has, names), pa.bool_()).take(graphs.indices)
            yield Skipped(OTHER_GRAPHS, kept.false_count)
            lines = lines.filter(kept)
        if not len(lines):
            return
        parts = pc.split_pattern(lines, " ", max_splits=2)
        subjects, predicates, rests = (
            pc.list_element(parts, position).dictionary_encode() for position in range(3)
        )
        terms = rests.dictionary
        if self._has_graphs:
            terms = pc.replace_substring_regex(terms, _GRAPH_NAME, " .\n")
        terms = pc.utf8_slice_codeunits(terms, 0, -len(" .\n"))
        is_literal, is_triple = pc.starts_with(terms, '"'), pc.starts_with(terms, "<<")
        nodes = pc.if_else(pc.or_(is_literal, is_triple), "<a:>", terms)
        subjects, predicates, objects = (
            pa.DictionaryArray.from_arrays(encoded.indices, self._ids(names, check_iris))
            for encoded, names in (
                (subjects, subjects.dictionary),
                (predicates, predicates.dictionary),
                (rests, nodes),
            )
        )
        yield Entities(subjects.dictionary)

        literal, triple = is_literal.take(rests.indices), is_triple.take(rests.indices)
        node = pc.invert(pc.or_(literal, triple))
        typed = pc.and_(
            node, pc.equal(predicates.dictionary, values.RDF_TYPE).take(predicates.indices)
        )
        linked = pc.and_not(node, typed)
        yield Edges(subjects.filter(linked), predicates.filter(linked), objects.filter(linked))
        yield Types(subjects.filter(typed), objects.filter(typed))
        yield Skipped(TRIPLE_TERMS, triple.true_count)
        if literal.true_count:
            yield Literals(
                subjects.filter(literal),
                predicates.filter(literal),
                *_literal_parts(terms.take(rests.indices.filter(literal))),
            )

    def _ids(self, terms: Column, check_iris: bool) -> Column:
        blank = pc.starts_with(terms, "_")
        ids = pc.if_else(blank, terms, pc.utf8_slice_codeunits(terms, 1, -1))
        if check_iris:
            is_valid = pc.or_(blank, pc.match_substring_regex(ids, _PLAIN_IRI))
            for iri in pc.unique(ids.filter(pc.invert(is_valid))).to_pylist():
                ox.NamedNode(iri)
        if self._scope is None or not blank.true_count:
            return ids
        known = self._blank_nodes
        labels = [
            known.setdefault(label, f"_:{self._scope}b{len(known)}")
            for label in terms.filter(blank).to_pylist()
        ]
        return pc.replace_with_mask(ids, blank, column(labels))


def _literal_parts(terms: Column) -> tuple[Column, Column, Column]:
    parts = pc.split_pattern(terms, '"', max_splits=1, reverse=True)
    texts = pc.utf8_replace_slice(pc.list_element(parts, 0), 0, 1, "")
    escaped = pc.match_substring(texts, "\\")
    # Canonical N-Quads escapes characters just as JSON does.
    unescaped = [
        json.loads(f'"{text}"', strict=False) for text in texts.filter(escaped).to_pylist()
    ]
    suffixes = pc.list_element(parts, 1).dictionary_encode()
    kinds = [_datatype_and_language(suffix) for suffix in suffixes.dictionary.to_pylist()]
    datatypes, languages = (
        pa.DictionaryArray.from_arrays(suffixes.indices, column(texts))
        for texts in zip(*kinds, strict=True)
    )
    return pc.replace_with_mask(texts, escaped, column(unescaped)), datatypes, languages


def _datatype_and_language(suffix: str) -> tuple[str, str]:
    if suffix.startswith("@"):
        return values.LANGUAGE_STRING, suffix[1:]
    return (ox.NamedNode(suffix[3:-1]).value if suffix else values.STRING), ""
