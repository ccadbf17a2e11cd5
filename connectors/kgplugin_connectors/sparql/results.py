"""Reads SPARQL's JSON results as they arrive, and notices when they stop short."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from kgplugin_connectors.errors import SourceError

Row: TypeAlias = dict[str, dict[str, Any]]

_OPENING = re.compile(rb'"bindings"\s*:\s*\[')
_ROW_END = re.compile(rb"\}\s*\}\s*,")
_PART_BYTES, _LONGEST_HEAD, _LONGEST_ROW = 1 << 19, 1 << 16, 1 << 26
_TAIL_BYTES = 1 << 13


class IncompleteError(SourceError):
    """The endpoint gave a part of a result. A smaller question may get a whole answer."""


def excerpt(body: bytes | bytearray) -> str:
    return repr(" ".join(body.decode(errors="replace").split())[:300])


def rows_in(chunks: Iterable[bytes]) -> Iterator[list[Row]]:
    """In parts. The document must close, since a store that fails midway still says 200."""
    head, pending, enough = b"", bytearray(), _PART_BYTES
    for chunk in chunks:
        pending += chunk
        if not head and (opening := _OPENING.search(pending)):
            head, pending = bytes(pending[: opening.end()]), pending[opening.end() :]
        if not head and len(pending) > _LONGEST_HEAD:
            break
        if head and len(pending) >= enough:
            rows = _take_rows(pending)
            enough = _PART_BYTES if rows else 2 * len(pending)
            if len(pending) > _LONGEST_ROW:
                raise IncompleteError("its result goes on without end")
            yield rows
    if not head and pending.lstrip()[:1] != b"{":
        raise SourceError(
            f"it answered with something other than SPARQL results, perhaps a login page: "
            f"{excerpt(pending)}. Check the address and the credentials"
        )
    try:
        yield json.loads(head + pending, strict=False)["results"]["bindings"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise IncompleteError(f"its result breaks off, at {excerpt(pending[-300:])}") from None


def _take_rows(pending: bytearray) -> list[Row]:
    """What looks like a row's end may lie inside a string, but then the part does not parse."""
    ends = [found.end() for found in _ROW_END.finditer(pending, max(0, len(pending) - _TAIL_BYTES))]
    for end in reversed((ends or [found.end() for found in _ROW_END.finditer(pending)])[-3:]):
        try:
            rows: list[Row] = json.loads(b"[" + pending[: end - 1] + b"]", strict=False)
        except (ValueError, RecursionError):
            continue
        del pending[:end]
        return rows
    return []
