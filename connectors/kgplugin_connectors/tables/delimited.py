"""Reads triples from TSV and CSV files."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.files import line_blocks, reading
from kgplugin_connectors.rdf.statements import OUR_WRITES
from kgplugin_connectors.records import (
    BATCH_ROWS,
    Batch,
    Column,
    Edges,
    Origin,
    Skipped,
    Split,
    column,
)
from kgplugin_connectors.tables.layout import SAMPLE_LINES, Layout, detect, plain_layout
from kgplugin_connectors.tables.link_file import LINK_COLUMNS
from kgplugin_connectors.values import spell_properties

TABLE_ENDINGS = {".tsv", ".csv", ".txt", ".tab"}


@contextmanager
def _lines(path: Path) -> Iterator[Iterator[str]]:
    with reading(path) as stream:
        try:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        except UnicodeDecodeError as error:
            raise SourceError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
        except csv.Error as error:
            raise SourceError(f"{path}, {error}. Correct it.") from error


def read_pairs(path: Path) -> Iterator[list[Column]]:
    """The two columns of a table without a header."""
    with _lines(path) as lines:
        layout = plain_layout(list(islice(lines, SAMPLE_LINES)), 2)
    return _blocks(path, layout)


def _blocks(path: Path, layout: Layout) -> Iterator[list[Column]]:
    """The table's columns, trimmed, a block of rows at a time, without the empty rows.

    Arrow reads while the rows are regular. From the first block that is not, the csv module
    takes over: it lets rows differ in their empty cells, and can name a faulty line.
    """
    done = 0
    try:
        for block in _regular_blocks(path, layout):
            yield block
            done += len(block[0])
    except pa.ArrowInvalid:
        with _lines(path) as lines:
            rows = islice(_checked_rows(path, layout, lines), done, None)
            while cells := list(islice(rows, BATCH_ROWS)):
                yield [column(texts) for texts in zip(*cells, strict=True)]


def _regular_blocks(path: Path, layout: Layout) -> Iterator[list[Column]]:
    names = [str(position) for position in range(layout.width)]
    parsing = arrow_csv.ParseOptions(
        delimiter=layout.separator,
        quote_char=layout.quoted and '"',
        newlines_in_values=layout.quoted,
    )
    converting = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    with reading(path) as stream:
        for number, text in enumerate(line_blocks(stream)):
            if layout.quoted and (text.count(b'"') % 2 or b' "' in text):
                raise pa.ArrowInvalid("irregular quotes")
            rows = arrow_csv.ReadOptions(
                column_names=names, skip_rows=0 if number else layout.lines_above
            )
            table = arrow_csv.read_csv(pa.BufferReader(text), rows, parsing, converting)
            block = [pc.utf8_trim_whitespace(cells).combine_chunks() for cells in table.columns]
            gaps = (pc.equal(block[position], "") for position in layout.columns)
            breaks = (pc.match_substring(cells, "\n") for cells in block if layout.quoted)
            if any(marks.true_count for marks in (*gaps, *breaks)):
                raise pa.ArrowInvalid("irregular rows")
            yield block


def _checked_rows(path: Path, layout: Layout, lines: Iterator[str]) -> Iterator[list[str]]:
    for line, cells in layout.rows(lines):
        if line <= layout.lines_above:
            continue
        padded = cells + [""] * (layout.width - len(cells))
        ids = [padded[position] for position in layout.columns]
        if any(breaks := [text.count("\n") for text in ids]):
            first = line - sum(breaks)
            raise SourceError(f"{path}, near line {first}: a quote is not closed. Close it.")
        if not all(ids) or any(cells[layout.width :]):
            raise SourceError(
                f"{path}, line {line}: expected {layout.width} cells with {len(ids)} ids among "
                f"them, but found {str(cells)[:200]}. Correct or remove the line."
            )
        yield padded[: layout.width]


@dataclass(frozen=True)
class TripleTable:
    path: Path
    columns: Sequence[str] | None = None
    split: Split = "train"

    def read(self) -> Iterator[Batch]:
        with _lines(self.path) as lines:
            layout = detect(self.path, list(islice(lines, SAMPLE_LINES)), self.columns)
        yield Skipped("title rows above a header", layout.titles)
        header = layout.header or []
        others = {i: name for i, name in enumerate(header) if name and i not in layout.columns}
        first_row = _FirstRow(doubted=not header and not self.columns and self.split == "train")
        for block in _blocks(self.path, layout):
            if header == LINK_COLUMNS:
                yield Skipped(OUR_WRITES, len(block[0]))
                continue
            block = block if layout.quoted else [_unquoted(cells) for cells in block]
            head, relation, tail = (block[i].dictionary_encode() for i in layout.columns)
            first_row.see([head, relation, tail])
            properties = _properties({name: block[i] for i, name in others.items()})
            yield Edges(head, relation, tail, properties, self.split)
        first_row.check(self.path)
        yield Origin("file", str(self.path.resolve()))


def _unquoted(cells: Column) -> Column:
    """Spreadsheets quote a tab-separated cell that holds a comma or a quote. Other quotes stay."""
    if not pc.starts_with(cells, '"').true_count:
        return cells
    wrapped = pc.match_substring_regex(cells, '^"([^"]|"")*(,|"")([^"]|"")*"$')
    inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(wrapped, inner, cells)


def _properties(columns: dict[str, Column]) -> Column | None:
    if not columns:
        return None
    rows = pa.table(columns).to_pylist()
    return column([spell_properties({k: v for k, v in row.items() if v}) for row in rows])


class _FirstRow:
    """Notices a header in words that we do not know: none of its cells ever appears again."""

    def __init__(self, doubted: bool) -> None:
        self._doubted = doubted
        self._cells: list[Any] = []
        self._rows = 0
        self._relations: set[str] = set()

    def see(self, block: list[Column]) -> None:
        if not self._doubted or not len(block[0]):
            return
        own = 0 if self._cells else 3
        self._cells = self._cells or [cells[0].as_py() for cells in block]
        uses = sum(pc.is_in(cells, column(self._cells)).true_count for cells in block)
        self._doubted = uses == own
        self._rows += len(block[0])
        self._relations.update(block[1].dictionary.to_pylist())

    def check(self, path: Path) -> None:
        # Where most relations are rare, a rare one in the first row means nothing.
        if self._doubted and self._rows >= 4 * len(self._relations) > 0:
            names = ",".join(self._cells)
            raise SourceError(
                f"The first row of {path} ({names}) may be a header: its cells appear nowhere "
                "else. If it is, name head, relation and tail, in that order, as in "
                f"--columns {names!r}. If it is a link, use --columns 1,2,3."
            )
