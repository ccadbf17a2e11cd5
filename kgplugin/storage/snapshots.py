"""A snapshot's folder: an Arrow file for each vocabulary and each table."""

from pathlib import Path

from kgplugin.graph.snapshot import TABLES, VOCABULARIES, Snapshot
from kgplugin.storage.formats import (
    read_table,
    read_vocabulary,
    sealing,
    verify,
    write_table,
    write_vocabulary,
)
from kgplugin.storage.indexes import keeper


def save_snapshot(folder: Path, graph: Snapshot) -> None:
    with sealing(folder) as scratch:
        for name, vocabulary in graph.vocabularies.items():
            write_vocabulary(scratch, name, vocabulary)
        for name, columns in graph.tables.items():
            write_table(scratch / f"{name}.arrow", columns)


def load_snapshot(folder: Path) -> Snapshot:
    verify(folder)
    tables = {}
    for name, columns in TABLES.items():
        batch = read_table(folder / f"{name}.arrow")
        tables[name] = {column: batch[column].to_numpy() for column in columns}
    vocabularies = {name: read_vocabulary(folder, name) for name in VOCABULARIES}
    return Snapshot(vocabularies, tables, keeper(folder, len(tables["edges"]["head"])))
