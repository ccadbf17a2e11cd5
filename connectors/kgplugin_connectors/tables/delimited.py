"""Reads edges or nodes from TSV and CSV files."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path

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
    Note,
    Origin,
    Reading,
    Skipped,
    Split,
    column,
)
from kgplugin_connectors.tables.first_row import FirstRow
from kgplugin_connectors.tables.layout import SAMPLE_LINES, Layout, detect, plain_layout
from kgplugin_connectors.tables.link_file import LINK_COLUMNS
from kgplugin_connectors.tables.rows import RowReader

TABLE_ENDINGS = {".tsv", ".csv", ".txt", ".tab"}


@contextmanager
def text_lines(path: Path) -> Iterator[Iterator[str]]:
    with reading(path) as stream:
        try:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        except UnicodeDecodeError as error:
            raise SourceError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
        except csv.Error as error:
            raise SourceError(f"{path}, {error}. Correct it.") from error


def read_pairs(path: Path) -> Iterator[list[Column]]:
    """The two columns of a table without a header."""
    with text_lines(path) as lines:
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
        with text_lines(path) as lines:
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
            gaps = (pc.equal(block[position], "") for position in layout.roles.ids)
            breaks = (pc.match_substring(cells, "\n") for cells in block if layout.quoted)
            if any(marks.true_count for marks in (*gaps, *breaks)):
                raise pa.ArrowInvalid("irregular rows")
            yield block


def _checked_rows(path: Path, layout: Layout, lines: Iterator[str]) -> Iterator[list[str]]:
    for line, cells in layout.rows(lines):
        if line <= layout.lines_above:
            continue
        padded = cells + [""] * (layout.width - len(cells))
        ids = [padded[position] for position in layout.roles.ids]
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
class TextTable:
    path: Path
    reading: Reading
    split: Split = "train"

    def read(self) -> Iterator[Batch]:
        columns, relation = self.reading.columns, self.reading.relation
        with text_lines(self.path) as lines:
            layout = detect(self.path, list(islice(lines, SAMPLE_LINES)), columns, bool(relation))
        yield Skipped("title rows above a header", layout.titles)
        header = layout.header or []
        yield from self._notes(header, layout.roles.ids)
        reader, ids = RowReader(header, layout.roles, relation, self.split), layout.roles.ids
        first_row = FirstRow(
            doubted=not layout.lines_above and self.split == "train", by_position=bool(columns)
        )
        for block in _blocks(self.path, layout):
            if set(LINK_COLUMNS) <= set(map(str.lower, header)):
                yield Skipped(OUR_WRITES, len(block[0]))
                continue
            block = block if layout.quoted else [_unquoted(cells) for cells in block]
            if header:  # as when files were joined
                again = reduce(pc.and_, map(pc.equal, block, header))
                yield Skipped("repeats of a header", again.true_count)
                block = (
                    [cells.filter(pc.invert(again)) for cells in block]
                    if again.true_count
                    else block
                )
            first_row.see([block[position] for position in ids])
            yield from reader.batches(block)
        first_row.check(self.path)
        yield Origin("file", str(self.path.resolve()))

    def _notes(self, header: list[str], ids: tuple[int, ...]) -> Iterator[Note]:
        if len(ids) == 1:
            yield Note(f"{self.path.name} was read as nodes, by {header[ids[0]]!r}.")
        if header == LINK_COLUMNS[:4]:
            yield Note(
                f"{self.path.name} was read as facts. If it is a dry run's list, leave it out."
            )


def _unquoted(cells: Column) -> Column:
    """Spreadsheets quote a tab-separated cell that holds a comma or a quote. Other quotes stay."""
    if not pc.starts_with(cells, '"').true_count:
        return cells
    wrapped = pc.match_substring_regex(cells, '^"([^"]|"")*(,|"")([^"]|"")*"$')
    inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(wrapped, inner, cells)
