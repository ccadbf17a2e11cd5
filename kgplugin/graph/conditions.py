"""A condition on a property of edges, such as RATED.stars >= 4."""

import json
import operator
import re
from typing import Any

import numpy as np

from kgplugin.arrays import Bools
from kgplugin.graph.dates import kind_and_order
from kgplugin.graph.names import Names
from kgplugin.graph.snapshot import Snapshot
from kgplugin_connectors.errors import UnknownNameError, UsageError, suggestion

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    "<>": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_CONDITION = re.compile(
    rf"""\s*([^<>=!]+?)\s*({"|".join(_COMPARISONS)})\s*(?:"([^"]*)"|'([^']*)'|([^\s'"<>=!]+))\s*"""
)
FORM = "write a property, a comparison and one value, as in 'RATED.stars >= 4'; quote any spaces"


def is_condition(text: str) -> bool:
    return bool(_CONDITION.fullmatch(text))


def passing(graph: Snapshot, names: Names, condition: str) -> Bools:
    """Marks edges. One without the property passes, unless the condition names its relation."""
    found = _CONDITION.fullmatch(condition)
    assert found
    name, sign, *spellings = found.groups()
    wanted = next(text for text in spellings if text is not None)
    edges, concerned = graph.tables["edges"], np.ones(len(graph.tables["edges"]["head"]), bool)
    codes, which = np.unique(edges["properties"], return_inverse=True)
    maps: list[dict[str, Any]] = [json.loads(text or "{}") for text in graph.texts.spell(codes)]
    known = {key for properties in maps for key in properties}
    if is_qualified := name not in known and "." in name:
        relation, _, name = name.rpartition(".")
        concerned = edges["relation"] == names.require("relations", relation)
    if not any(name in maps[place] for place in np.unique(which[concerned])):
        remedy = suggestion(name, known - {name}, "Check its name, and the relation's.")
        raise UnknownNameError(
            f"No edge that {condition!r} concerns has the property {name!r}. {remedy}"
        )
    passes = np.full(len(maps), not is_qualified)
    for place in np.unique(which[concerned]).tolist():
        if name in maps[place]:
            passes[place] = _holds(maps[place][name], sign, wanted, condition)
    marks: Bools = passes[which] | ~concerned
    return marks


def _holds(value: Any, sign: str, wanted: str, condition: str) -> bool:
    (kind, left), (wanted_kind, right) = kind_and_order(value), kind_and_order(wanted)
    if kind == wanted_kind:
        return bool(_COMPARISONS[sign](left, right))
    if sign.strip("=!") in ("<", ">"):
        raise UsageError(
            f"{condition!r} cannot compare the {kind} {value!r:.60} with a {wanted_kind}. Write "
            "numbers with a decimal point, and dates as in 2024-03-31."
        )
    return _COMPARISONS[sign] is operator.ne
