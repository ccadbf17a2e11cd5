"""A folder of train, valid and test files, with names and types beside them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from kgplugin_connectors import values
from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.files import uncompressed_name
from kgplugin_connectors.records import (
    Batch,
    Column,
    Literals,
    Names,
    Origin,
    Reading,
    Source,
    Split,
    Types,
)
from kgplugin_connectors.tables.delimited import TABLE_ENDINGS, TextTable, read_pairs
from kgplugin_connectors.tables.typed import ParquetFile, parquet_pairs

PARQUET = ".parquet"
_SPLITS: dict[Split, set[str]] = {
    "train": {"train", "training"},
    "valid": {"valid", "validation", "val", "dev"},
    "test": {"test", "testing"},
}


def table(path: Path, reading: Reading, split: Split = "train") -> Source:
    return (ParquetFile if path.suffix.lower() == PARQUET else TextTable)(path, reading, split)


def _entity_names(entities: Column, names: Column) -> Literals:
    name, string, no_language = (
        pa.repeat(text, len(names)) for text in ("name", values.STRING, "")
    )
    return Literals(entities, name, names, string, no_language)


_ANNOTATIONS: dict[str, Callable[[Column, Column], Batch]] = {
    "entity_labels": _entity_names,
    "entity_types": Types,
    "relation_labels": Names,
    "type_labels": Names,
}


@dataclass(frozen=True)
class SplitFolder:
    path: Path
    reading: Reading

    def read(self) -> Iterator[Batch]:
        if not self._find(_SPLITS["train"], PARQUET):
            raise SourceError(
                f"The folder {self.path} has no train.tsv, train.csv or train.txt. Add one, name "
                f"the files to read, or, for an Oxigraph store, write oxigraph:{self.path}."
            )
        for split, stems in _SPLITS.items():
            if file := self._find(stems, PARQUET):
                yield from table(file, self.reading, split).read()
        for stem, batch_of in _ANNOTATIONS.items():
            if file := self._find({stem}, PARQUET):
                pairs = parquet_pairs if file.suffix.lower() == PARQUET else read_pairs
                yield from (batch_of(*pair) for pair in pairs(file))
                yield Origin("file", str(file.resolve()))

    def _find(self, stems: set[str], *endings: str) -> Path | None:
        files = [
            file
            for file in sorted(self.path.iterdir())
            if (name := uncompressed_name(file)).stem in stems
            and name.suffix in {*TABLE_ENDINGS, *endings}
        ]
        if len(files) > 1:
            raise SourceError(f"Both {files[0]} and {files[1]} could be meant. Move one away.")
        return files[0] if files else None
