"""Notices that a table's first row is a header, in words that we do not know."""

import re
from pathlib import Path

import pyarrow.compute as pc

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.records import Column, column

_FEWEST_ROWS = 4


class FirstRow:
    """None of a header's cells appears again, and they are unlike the cells below them.

    Columns given `by_position` say that it is a link, unless it is words above numbers.
    """

    def __init__(self, doubted: bool, by_position: bool) -> None:
        self._doubted, self._by_position = doubted, by_position
        self._numbered = "^[0-9]+$" if by_position else "[0-9]"
        self._cells: list[str] = []
        self._rows = self._unnumbered = 0
        self._values: list[set[str]] = [set(), set()]  # of the heads, and the next column

    def see(self, block: list[Column]) -> None:
        if not self._doubted or not len(block[0]):
            return
        own = 0 if self._cells else len(block)
        self._cells = self._cells or [cells[0].as_py() for cells in block]
        self._doubted = (
            sum(pc.is_in(cells, column(self._cells)).true_count for cells in block) == own
        )
        self._rows += len(block[0])
        for end in (block[0], block[-1]) if self._doubted else ():
            self._unnumbered += pc.match_substring_regex(end, self._numbered).false_count
        for values, cells in zip(self._values, block if self._doubted else (), strict=False):
            values.update(cells.unique().to_pylist())

    def check(self, path: Path) -> None:
        if not self._doubted or self._rows < _FEWEST_ROWS:
            return
        is_pair, cells = len(self._cells) == 2, self._cells
        # Where most values of a column are rare, a rare one in the first row means nothing.
        kinds = min(map(len, self._values)) if is_pair else len(self._values[1])
        is_rare = not self._by_position and self._rows >= _FEWEST_ROWS * kinds
        is_words = self._unnumbered == 2 and not re.search("[0-9]", cells[0] + cells[-1])
        if is_rare or is_words:
            names, positions = ",".join(cells), ",".join("123"[: len(cells)])
            otherwise = (
                "add a header above it" if self._by_position else f"use --columns {positions}"
            )
            raise SourceError(
                f"The first row of {path} ({names}) may be a header: its cells appear nowhere "
                f"else. If it is, name the columns from head to tail, as in --columns {names!r}. "
                f"If it is a link, {otherwise}."
            )
