"""Works out how a table of triples is laid out, from its first rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from kgplugin_connectors.errors import Error, SourceError, UsageError, suggestion
from kgplugin_connectors.tables.header import HEAD, TAIL, Roles, bare, roles_of

SAMPLE_LINES = 200
MOST_TITLE_ROWS = 20
_SEPARATORS = "\t,;| "
_GEPHI_TYPES = {"directed", "undirected"}


@dataclass(frozen=True)
class Layout:
    separator: str
    quoted: bool
    width: int  # cells in a row, empty ones at its end included
    roles: Roles
    header: list[str] | None
    lines_above: int  # those before the first triple
    titles: int

    def rows(self, lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        return _numbered_rows(lines, self.separator, self.quoted, strict=True)


def _numbered_rows(
    lines: Iterator[str], separator: str, quoted: bool, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, each with the number of its last line."""
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    dialect: dict[str, Any] = {"delimiter": separator, "quoting": quoting, "strict": strict}
    reader, line = csv.reader(lines, skipinitialspace=True, **dialect), 0
    try:
        for row in reader:
            line, cells = reader.line_num, [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
    except csv.Error as error:
        raise csv.Error(
            f"line {line + 1}: a quote is not closed, or is followed by text"
        ) from error


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_quoted(sample: list[str], separator: str) -> bool:
    """Tab-separated files have no quoting, unless they quote every cell of their first row."""
    if separator not in "\t ":
        return True
    lines = [line.strip() for line in sample if separator in line.strip()]
    return bool(lines) and bool(re.fullmatch(f'("[^"]*"{separator})+"[^"]*"', lines[0]))


def _separator(sample: list[str], least: int) -> str:
    def fit(separator: str) -> int:
        rows = _numbered_rows(iter(sample), separator, _is_quoted(sample, separator))
        return sum(_filled(cells) >= least for _, cells in rows)

    # Names hold spaces, so a space separates only where nothing else appears to.
    marks = [mark for mark in _SEPARATORS[:-1] if any(mark in line for line in sample)]
    if "\t" in marks and 2 * fit("\t") >= max(map(fit, marks)):
        return "\t"
    return max(marks, key=fit, default=" ")


def plain_layout(sample: list[str], width: int) -> Layout:
    """The layout of a table that has no header and no title."""
    separator = _separator(sample, width)
    return Layout(
        separator, _is_quoted(sample, separator), width, Roles(tuple(range(width))), None, 0, 0
    )


def detect(path: Path, sample: list[str], columns: Sequence[str] | None, pairs: bool) -> Layout:
    """`columns` names the ids, by header or by position from 1. `pairs` need no relation."""
    wide = _detect(path, sample, columns, pairs, 3)
    if isinstance(wide, Layout) and (wide.header or not pairs):
        return wide
    narrow = _detect(path, sample, columns, pairs, 2)  # pairs, or nodes with one more column
    if isinstance(narrow, Layout) and len(narrow.roles.ids) < 3:
        return narrow
    if isinstance(wide, Error):
        raise wide
    return wide


def _detect(
    path: Path, sample: list[str], columns: Sequence[str] | None, pairs: bool, least: int
) -> Layout | Error:
    separator = _separator(sample, least)
    quoted = _is_quoted(sample, separator)
    rows = list(islice(_numbered_rows(iter(sample), separator, quoted), MOST_TITLE_ROWS))
    if not rows:
        return SourceError(f"{path} is empty. It needs a row for each link: head, relation, tail.")
    line, first = next(((n, cells) for n, cells in rows if _filled(cells) >= least), rows[0])
    by_position = columns and all(column.isdecimal() for column in columns)
    for titles, (number, cells) in enumerate(rows):
        if roles := roles_of(cells, None if by_position else columns, pairs):
            # Rows above a header are titles only if they do not look like its data.
            if not all(_filled(title) < _filled(cells) for _, title in rows[:titles]):
                break
            if by_position and len(roles.ids) > 1:
                return _by_position(
                    path,
                    columns or (),
                    Layout(separator, quoted, len(cells), roles, None, number, titles),
                )
            below = [row for _, row in rows[titles + 1 :]]
            roles = _without_direction(roles, below) if pairs else roles
            return Layout(separator, quoted, len(cells), roles, cells, number, titles)
    positions = tuple(position for position, cell in enumerate(first) if cell)
    headless = Layout(separator, quoted, len(first), Roles(positions), None, 0, 0)
    if columns and by_position:
        return _by_position(path, columns, headless)
    return _fault(path, line, first, columns, pairs) or headless


def _by_position(path: Path, columns: Sequence[str], layout: Layout) -> Layout | Error:
    positions = tuple(int(column) - 1 for column in columns)
    if not all(0 <= position < layout.width for position in positions):
        return UsageError(f"{path} has {layout.width} columns. Give --columns from 1 to that.")
    return replace(layout, roles=Roles(positions))


def _without_direction(roles: Roles, rows: list[list[str]]) -> Roles:
    """Gephi's Type says whether an edge is directed, and is no relation."""
    if (
        len(roles.ids) == 3
        and {"".join(row[roles.ids[1] :][:1]).lower() for row in rows} <= _GEPHI_TYPES
    ):
        return Roles(roles.ids[::2])
    return roles


def _fault(
    path: Path, line: int, first: list[str], columns: Sequence[str] | None, pairs: bool
) -> Error | None:
    """Why the first row can be neither a header nor a link."""
    if columns:
        missing = next((n for n in columns if bare(n) not in map(bare, first)), columns[0])
        remedy = suggestion(missing, first, f"Its first row holds {', '.join(first)}.")
        return UsageError(f"{path} has no column {missing!r}. {remedy}")
    words = [bare(cell) for cell in first if len(cell) > 1]
    if first[0] == "#" or all(any(map(role.fullmatch, words)) for role in (HEAD, TAIL)):
        return SourceError(
            f"{path}, line {line}: this is a comment, or a header without one clear relation "
            "column. Correct the line, choose the columns with --columns, or name the relation of "
            "all its rows with --relation."
        )
    if _filled(first) < (2 if pairs else 3):
        return SourceError(
            f"{path}, line {line}: found {_filled(first)} of the 3 cells that a link needs. "
            "Give head, relation and tail, separated by tabs, commas or semicolons; for a list of "
            "pairs, name their relation with --relation."
        )
    if _filled(first) > 3:
        return SourceError(
            f"{path} has {_filled(first)} columns, and line {line} does not say which are head, "
            "relation and tail. Choose them with --columns, by name or as in --columns 1,2,3."
        )
    return None
