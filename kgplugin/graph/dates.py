"""When each link was made, according to a property of its edges."""

import json
import math
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from kgplugin.arrays import Doubles, distinct, distinct_rows
from kgplugin.graph.snapshot import Snapshot
from kgplugin_connectors.errors import UnknownNameError, UsageError, suggestion


def link_times(graph: Snapshot, name: str) -> Doubles:
    """The earliest value among each link's edges, or minus infinity if one of them has none."""
    edges = graph.tables["edges"]
    codes = distinct(edges["properties"])
    maps = [json.loads(text or "{}") for text in graph.texts.spell(codes)]
    values = [properties.get(name, "") for properties in maps]
    if all(value == "" for value in values):
        known = sorted({key for properties in maps for key in properties})
        listing = f"They have {', '.join(known[:12])}." if known else "They have no properties."
        raise UnknownNameError(
            f"No edge has a property {name!r} to split by. {suggestion(name, known, listing)}"
        )
    kinds, times = zip(*(_time(value, name) for value in values), strict=True)
    if {"number", "date"} <= set(kinds):
        number, date = (values[kinds.index(kind)] for kind in ("number", "date"))
        raise UsageError(
            f"The property {name!r} has both numbers ({number!r}) and dates ({date!r}), which "
            "cannot be put in order. Write them all one way."
        )
    firsts = np.flatnonzero(distinct_rows([edges[part] for part in ("head", "relation", "tail")]))
    return np.minimum.reduceat(np.array(times)[codes.searchsorted(edges["properties"])], firsts)


def kind_and_order(value: Any) -> tuple[str, Any]:
    """Whether a value is a number, a date or text, however it is typed; and its place."""
    text = str(value.get("value") if isinstance(value, dict) else value).strip()
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return "number", number
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return "date", moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return "text", text.lower() if text.lower() in ("true", "false") else text


def _time(value: Any, name: str) -> tuple[str, float]:
    kind, order = kind_and_order(value)
    if kind == "text" and order:
        raise UsageError(
            f"The property {name!r} has the value {order[:60]!r}, which is no time. Split by a "
            "property that holds numbers, or dates such as 2024-03-31."
        )
    return ("absent", -math.inf) if kind == "text" else (kind, order)
