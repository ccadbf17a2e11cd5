"""Streams the sources' batches into a snapshot."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import assert_never

import numpy as np
import pyarrow as pa

from kgplugin.arrays import row_keys, run_starts
from kgplugin.graph.snapshot import TABLES, VOCABULARIES, Snapshot
from kgplugin.graph.vocabulary import Interner
from kgplugin_connectors import records
from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.records import Batch, Column, Origin, Source

_STATEMENT = ""  # stands for the properties of an edge that is a bare statement


@dataclass(frozen=True)
class Pull:
    graph: Snapshot
    origins: list[Origin]
    skipped: dict[str, int]
    notes: list[str]
    heeded: set[records.Heeded]


def pull(sources: Iterable[Source], on_edges: Callable[[int], None] = lambda _: None) -> Pull:
    builder = _Builder()
    for source in sources:
        for batch in source.read():
            builder.add(batch)
            if isinstance(batch, records.Edges):
                on_edges(len(batch.head))
    graph = builder.finish()
    if len(graph.entities) ** 2 * 2 * len(graph.relations) >= 2**63:
        raise SourceError(
            "The graph is too large: entities squared, times relations, must be under 2^62. "
            "Sync a part of it."
        )
    return Pull(graph, builder.origins, dict(+builder.skipped), builder.notes, builder.heeded)


class _Builder:
    def __init__(self) -> None:
        self.origins: list[Origin] = []
        self.notes: list[str] = []
        self.heeded: set[records.Heeded] = set()
        self.skipped: Counter[str] = Counter()
        self._interners = {name: Interner() for name in VOCABULARIES}
        self._columns: dict[str, dict[str, list[int]]] = {
            table: {column: [] for column in columns} for table, columns in TABLES.items()
        }

    def add(self, batch: Batch) -> None:
        match batch:
            case records.Entities(ids):
                self._interners["entities"].add(ids)
            case records.Edges(head, relation, tail, properties, "train"):
                if properties is None:
                    properties = pa.DictionaryArray.from_arrays(
                        np.zeros(len(head), np.int32), records.column([_STATEMENT])
                    )
                self._append("edges", [head, relation, tail, properties])
            case records.Edges(head, relation, tail, _, split):
                self._append(split, [head, relation, tail])
            case records.Types(entity, kind):
                self._append("memberships", [kind, entity])
            case records.Literals(entity, name, value, datatype, language):
                self._append("literals", [name, entity, value, datatype, language])
            case records.Names(ids, names):
                self._append("names", [ids, names])
            case records.Skipped(reason, count):
                self.skipped[reason] += count
            case records.Note(text):
                self.notes.append(text)
            case records.Heeded():
                self.heeded.add(batch)
            case Origin():
                self.origins.append(batch)
            case _:
                assert_never(batch)

    def _append(self, table: str, columns: Sequence[Column]) -> None:
        for (name, vocabulary), texts in zip(TABLES[table].items(), columns, strict=True):
            # A type or a value describes an entity; it does not bring one into the graph.
            number = self._interners[vocabulary].add(texts, defines=name != "entity")
            self._columns[table][name].append(number)

    def finish(self) -> Snapshot:
        vocabularies = {name: interner.finish() for name, interner in self._interners.items()}
        statement = vocabularies["texts"].find(_STATEMENT)
        tables = {}
        for table, names in TABLES.items():
            columns = {
                name: self._interners[vocabulary].coded(self._columns[table][name])
                for name, vocabulary in names.items()
            }
            if "entity" in columns:
                known = columns["entity"] >= 0
                self.skipped["types and names of entities outside the graph"] += int((~known).sum())
                columns = {name: codes[known] for name, codes in columns.items()}
            keys = row_keys(list(columns.values()))
            order = np.argsort(keys)
            kept = run_starts(keys[order])
            if "properties" in columns:
                kept |= columns["properties"][order] != statement
            self.skipped["repeated statements"] += int((~kept).sum())
            order = order[kept]
            tables[table] = {name: codes[order].astype(np.int32) for name, codes in columns.items()}
        return Snapshot(vocabularies, tables)
