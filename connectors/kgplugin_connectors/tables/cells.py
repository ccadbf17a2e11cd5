"""Reads a small table as rows of text, for a caller who can tell which columns matter."""

from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.tables.delimited import text_lines
from kgplugin_connectors.tables.folder import PARQUET
from kgplugin_connectors.tables.layout import SAMPLE_LINES, plain_layout


def read_cells(path: Path) -> list[list[str]]:
    if path.suffix.lower() == PARQUET:
        try:
            return [[*map(str, row.values())] for row in pq.read_table(path).to_pylist()]
        except (OSError, pa.ArrowException) as error:
            raise SourceError(f"Cannot read {path}: {error}. Check that it is Parquet.") from error
    with text_lines(path) as lines:
        layout = plain_layout(list(islice(lines, SAMPLE_LINES)), 2)
    with text_lines(path) as lines:
        return [cells for _, cells in layout.rows(lines)]
