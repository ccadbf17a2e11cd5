"""Works out how a table of triples is laid out, from its first rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from kgplugin_connectors.errors import SourceError, UsageError, suggestion

SAMPLE_LINES = 200
_MOST_TITLE_ROWS = 20
_SEPARATORS = "\t,;| "
_SUFFIX = "(id|name|label|entity|node|type)?"
_ROLES = [
    re.compile(f"(head|subject|subj|source|src|start|from|h|s|entity1|node1){_SUFFIX}"),
    re.compile(
        f"(relation|relationship|predicate|pred|rel|edge|property|r|p){_SUFFIX}|e?type|label"
    ),
    re.compile(f"(tail|object|obj|target|dst|destination|end|to|t|o|entity2|node2){_SUFFIX}"),
]


@dataclass(frozen=True)
class Layout:
    separator: str
    quoted: bool
    width: int  # cells in a row, empty ones at its end included
    columns: tuple[int, ...]  # of head, relation and tail
    header: list[str] | None
    lines_above: int  # those before the first triple
    titles: int

    def rows(self, lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        return _numbered_rows(lines, self.separator, self.quoted, strict=True)


def named_columns(header: Sequence[str], names: Sequence[str] | None) -> tuple[int, ...] | None:
    """Where a header has head, relation and tail: by the given names, else the usual ones."""
    cells = [_bare(cell) for cell in header]
    if names:
        wanted = [_bare(name) for name in names]
        return tuple(map(cells.index, wanted)) if set(wanted) <= set(cells) else None
    found = []
    for role in _ROLES:
        matches = [i for i, cell in enumerate(cells) if role.fullmatch(cell)]
        # Beside `source`, a column `source_type` describes the source rather than naming it.
        if len(matches) > 1:
            matches = [i for i in matches if not re.fullmatch(".+(type|name)|.*label", cells[i])]
        if len(matches) != 1:
            return None
        found.append(matches[0])
    return tuple(found)


def _bare(name: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", name.casefold()) or name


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
    return Layout(separator, _is_quoted(sample, separator), width, tuple(range(width)), None, 0, 0)


def detect(path: Path, sample: list[str], columns: Sequence[str] | None) -> Layout:
    """`columns` names head, relation and tail, by header or by position from 1."""
    separator = _separator(sample, 3)
    quoted = _is_quoted(sample, separator)
    rows = list(islice(_numbered_rows(iter(sample), separator, quoted), _MOST_TITLE_ROWS))
    if not rows:
        raise SourceError(f"{path} is empty. It needs a row for each link: head, relation, tail.")
    line, first = next(((n, cells) for n, cells in rows if _filled(cells) >= 3), rows[0])
    if columns and all(column.isdecimal() for column in columns):
        positions = tuple(int(column) - 1 for column in columns)
        if not all(0 <= position < len(first) for position in positions):
            raise UsageError(f"{path} has {len(first)} columns. Give --columns from 1 to that.")
        above = line if named_columns(first, None) else 0
        return Layout(separator, quoted, len(first), positions, None, above, 0)

    for titles, (number, cells) in enumerate(rows):
        if found := named_columns(cells, columns):
            # Rows above a header are titles only if they do not look like its data.
            if all(_filled(title) < _filled(cells) for _, title in rows[:titles]):
                return Layout(separator, quoted, len(cells), found, cells, number, titles)
            break
    if columns:
        missing = next((n for n in columns if _bare(n) not in map(_bare, first)), columns[0])
        remedy = suggestion(missing, first, f"Its first row holds {', '.join(first)}.")
        raise UsageError(f"{path} has no column {missing!r}. {remedy}")
    if _filled(first) < 3:
        raise SourceError(
            f"{path}, line {line}: found {_filled(first)} of the 3 cells that a link needs. "
            "Give head, relation and tail, separated by tabs, commas or semicolons."
        )
    words = [_bare(cell) for cell in first if len(cell) > 1]
    if first[0] == "#" or all(any(map(role.fullmatch, words)) for role in _ROLES[::2]):
        raise SourceError(
            f"{path}, line {line}: this is a comment, or a header without one clear relation "
            "column. Correct the line, or choose head, relation and tail with --columns."
        )
    if _filled(first) > 3:
        raise SourceError(
            f"{path} has {_filled(first)} columns, and line {line} does not say which are head, "
            "relation and tail. Choose them with --columns, by name or as in --columns 1,2,3."
        )
    positions = tuple(position for position, cell in enumerate(first) if cell)
    return Layout(separator, quoted, len(first), positions, None, 0, 0)
