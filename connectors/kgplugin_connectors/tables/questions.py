"""Reads a table of questions and their answers."""

import re
from itertools import islice
from pathlib import Path

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.tables.delimited import text_lines
from kgplugin_connectors.tables.layout import MOST_TITLE_ROWS, SAMPLE_LINES, plain_layout

_HEADINGS = re.compile("questions?", re.I), re.compile("answers?", re.I)


def read_questions(path: Path) -> list[tuple[str, list[str]]]:
    """From the columns `question` and `answers`, or else the first two. A bar parts answers."""
    with text_lines(path) as lines:
        layout = plain_layout([line.replace("|", "") for line in islice(lines, SAMPLE_LINES)], 2)
    with text_lines(path) as lines:
        rows = list(layout.rows(lines))
    filled = {column for _, cells in rows for column, cell in enumerate(cells) if cell}
    rows = [(line, [c for n, c in enumerate(cells) if n in filled]) for line, cells in rows]
    columns, width, pairs = [0, 1], None if layout.separator == "\t" else 2, []
    for above, (_, cells) in enumerate(rows[:MOST_TITLE_ROWS]):
        named = [[n for n, cell in enumerate(cells) if each.fullmatch(cell)] for each in _HEADINGS]
        if all(named):
            columns, width, rows = [found[0] for found in named], len(cells), rows[above + 1 :]
            break
    for line, cells in rows:
        question, answers = (cells[n] if n < len(cells) else "" for n in columns)
        if not question or (width and any(cells[width:])) or layout.separator == " ":
            raise SourceError(
                f"{path}, line {line}: expected a question and then, after a tab, comma or "
                "semicolon, its answers with | between them. Quote a cell that has a comma."
            )
        pairs.append(
            (question, [answer.strip() for answer in answers.split("|") if answer.strip()])
        )
    if not pairs:
        raise SourceError(f"{path} is empty. It needs a row for each question, with its answers.")
    return pairs
