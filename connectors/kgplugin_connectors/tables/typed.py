"""Tables whose columns have types: Parquet files and data frames."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kgplugin_connectors.errors import SourceError, UsageError
from kgplugin_connectors.records import BATCH_ROWS, Batch, Origin, Reading, Skipped, Split
from kgplugin_connectors.tables.header import Roles, roles_of
from kgplugin_connectors.tables.rows import RowReader


@contextmanager
def _parquet(path: Path) -> Iterator[tuple[list[str], Iterable[list[Any]]]]:
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            header = [name for name in file.schema_arrow.names if not name.startswith("__index_")]
            yield header, (part.columns for part in file.iter_batches(BATCH_ROWS, columns=header))
    except (pa.ArrowException, OSError) as error:
        raise SourceError(
            f"Cannot read {path} as Parquet: {error}. Check that it is whole, and that its ids "
            "are text or numbers."
        ) from error


def parquet_pairs(path: Path) -> Iterator[list[Any]]:
    with _parquet(path) as (header, blocks):
        for block in blocks:
            if len(header) != 2 or any(cells.null_count for cells in block):
                raise SourceError(f"{path} must have two columns, with no empty cell. Correct it.")
            yield [cells.cast(pa.string()) for cells in block]


@dataclass(frozen=True)
class ParquetFile:
    path: Path
    reading: Reading
    split: Split = "train"

    def read(self) -> Iterator[Batch]:
        with _parquet(self.path) as (header, blocks):
            yield from _batches(str(self.path), header, blocks, self.reading, self.split)
        yield Origin("file", str(self.path.resolve()))


@dataclass(frozen=True)
class DataFrame:
    frame: Any
    reading: Reading

    def read(self) -> Iterator[Batch]:
        def converted(cells: Any) -> Any:
            try:
                return pa.chunked_array([pa.array(cells, from_pandas=True)]).combine_chunks()
            except pa.ArrowException:  # of mixed kinds
                return pa.array(cells.astype("string").tolist(), pa.string(), from_pandas=True)

        block = [converted(cells) for _, cells in self.frame.items()]
        header = list(map(str, self.frame.columns))
        yield from _batches("the data frame", header, [block], self.reading, "train")
        yield Origin("memory", "a data frame")


def _batches(
    place: str, header: list[str], blocks: Iterable[list[Any]], reading: Reading, split: Split
) -> Iterator[Batch]:
    roles, done = _roles(place, header, reading), 0
    for block in blocks:
        for position in roles.ids:
            block[position] = pc.utf8_trim_whitespace(block[position].cast(pa.string())).fill_null(
                ""
            )
        gaps = [pc.equal(block[position], "") for position in roles.ids]
        empty = reduce(pc.and_, gaps)
        if (row := pc.index(pc.and_not(reduce(pc.or_, gaps), empty), True).as_py()) >= 0:
            raise SourceError(f"Row {done + row + 1} of {place} lacks an id. Fill or drop it.")
        yield Skipped("empty rows", empty.true_count)
        kept = [cells.filter(pc.invert(empty)) for cells in block]
        yield from RowReader(header, roles, reading.relation, split).batches(kept)
        done += len(empty)


def _roles(place: str, header: list[str], reading: Reading) -> Roles:
    if roles := roles_of(header, reading.columns, pairs=reading.relation is not None):
        return roles
    given = reading.columns or []
    if given and all(name.isdecimal() and 0 < int(name) <= len(header) for name in given):
        return Roles(tuple(int(name) - 1 for name in given))
    is_named = given or roles_of(header, None, pairs=True)
    if not is_named and len(header) == (2 if reading.relation else 3):
        return Roles(tuple(range(len(header))))
    raise UsageError(
        f"Cannot tell head, relation and tail among the columns of {place}: {', '.join(header)}. "
        "Name them, in that order, with --columns; if none holds the relation, give --relation."
    )
