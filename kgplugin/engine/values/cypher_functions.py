"""Cypher's operators and functions. Null gives null, and a value of the wrong kind is a fault."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import ROUND_HALF_UP, Decimal
from decimal import Context as DecimalContext
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from kgplugin.algebra.expressions import Literal
from kgplugin.engine.limits import check_characters
from kgplugin.engine.values import columns as kinds
from kgplugin.engine.values import lists, properties
from kgplugin.engine.values.arithmetic import calculate
from kgplugin.engine.values.columns import (
    INTEGER,
    LIST,
    NULL,
    NUMBER,
    TEXT,
    UNBOUND,
    Values,
    booleans,
    doubles,
    integers,
    marks,
    numbers,
    strings,
)
from kgplugin.engine.values.comparing import both
from kgplugin.engine.values.functions import (
    Context,
    Function,
    by_setting,
    concatenated,
    holds_text,
    shared,
    with_regex,
)
from kgplugin.engine.values.lists import an_integer, checked
from kgplugin_connectors.records import Column
from kgplugin_connectors.values import XSD

_SCALAR = NUMBER | TEXT | kinds.BOOLEAN


def _truth(context: Context, value: Values) -> Values:
    return checked(context, value, kinds.BOOLEAN, "a boolean")


def _a_string(context: Context, value: Values) -> Values:
    return checked(context, value, TEXT, "a string")


def _a_number(context: Context, value: Values) -> Values:
    value = checked(context, value, NUMBER, "a number")
    return numbers(
        np.where(value.are(NUMBER & ~INTEGER), kinds.DOUBLE, value.kind), value.whole, value.real
    )


def _first_of(context: Context, *options: Values) -> Values:
    terms = np.full(context.rows, NULL)
    for option in options:
        terms = np.where(terms == NULL, context.lexicon.numbered(option), terms)
    return context.lexicon.values(terms)


def _arithmetic(context: Context, left: Values, right: Values, *, sign: str) -> Values:
    left, right = _a_number(context, left), _a_number(context, right)
    result = calculate(sign, left, right, truncating=True)
    cause = "this divides an integer by zero, or overflows. Test the value, or use toFloat()."
    context.fault(both(left, right, NUMBER) & result.are(UNBOUND), cause)
    return result


def _plus(context: Context, left: Values, right: Values) -> Values:
    listed = left.are(LIST) | right.are(LIST)
    textual = ~listed & (left.are(TEXT) | right.are(TEXT))
    plain = ~(listed | textual | left.are(UNBOUND) | right.are(UNBOUND))
    options = [_arithmetic(context, left.only(plain), right.only(plain), sign="+")]
    if textual.any():
        one, two = (_to_string(context, side.only(textual)) for side in (left, right))
        options.append(strings(concatenated([one.text, two.text]), both(one, two, TEXT)))
    if listed.any():
        options.append(lists.joined(context, left, right))
    return _first_of(context, *options) if len(options) > 1 else options[0]


def _java_double(real: float) -> str:
    if not np.isfinite(real):
        return {"nan": "NaN", "inf": "Infinity"}.get(repr(real), "-Infinity")
    if real == 0 or 1e-3 <= abs(real) < 1e7:
        return np.format_float_positional(real, trim="0")
    digits, _, exponent = np.format_float_scientific(real, trim="0").partition("e")
    return f"{digits}E{int(exponent)}"


def _to_string(context: Context, value: Values) -> Values:
    value = checked(context, value, _SCALAR | kinds.TEMPORAL | kinds.OTHER, "a single value")
    text, floating = value.text, value.are(NUMBER & ~INTEGER)
    if floating.any():
        spelt = kinds.texts_of(list(map(_java_double, value.real[floating].tolist())))
        text = pc.replace_with_mask(text, floating, spelt)
    return strings(text, ~value.are(UNBOUND))


def _read_number(text: str) -> int | float | None:
    for datatype in ("integer", "double"):
        kind, whole, real = kinds.interpret(text.strip(), XSD + datatype)
        if kind & NUMBER:
            return whole if kind == INTEGER else real
    return None


def _numeric(context: Context, value: Values) -> Values:
    value = checked(context, value, _SCALAR, "a number, a string or a boolean")
    if not value.are(TEXT).any():
        return value
    read = context.plainly(_read_number, value.only(value.are(TEXT)))
    return _first_of(context, read, value.only(~value.are(TEXT)))


def _to_integer(context: Context, value: Values) -> Values:
    value = _numeric(context, value)
    valid = ~value.are(UNBOUND) & (np.abs(value.real) <= 2**63)
    with np.errstate(invalid="ignore"):
        return integers(
            np.where(value.are(INTEGER), value.whole, value.real.astype(np.int64)), valid
        )


def _to_float(context: Context, value: Values) -> Values:
    value = _numeric(context, value)
    return doubles(value.real, value.are(NUMBER))


def _to_boolean(context: Context, value: Values) -> Values:
    value = checked(context, value, TEXT | INTEGER | kinds.BOOLEAN, "a string or an integer")
    word = pc.utf8_lower(pc.utf8_trim_whitespace(value.text))
    yes, no = (marks(pc.equal(word, spelt)) for spelt in ("true", "false"))
    textual = value.are(TEXT)
    return booleans(
        np.where(textual, yes, value.whole != 0), np.where(textual, yes | no, ~value.are(UNBOUND))
    )


def _holds(_: Context, text: Values, part: Values, *, test: str) -> Values:
    return booleans(holds_text(test, text.text, part.text), both(text, part, TEXT))


def _matches(_: Context, text: Values, pattern: Values) -> Values:
    def test(texts: Column, pattern: str) -> Column:
        return with_regex(pc.match_substring_regex, texts, rf"\A(?:{pattern})\z")

    valid = both(text, pattern, TEXT)
    return booleans(marks(by_setting(test, text.text, valid, pattern.text).fill_null(False)), valid)


def _of_text(kernel: Callable[[Column], Column]) -> Function:
    return lambda c, value: strings(kernel(value.text), _a_string(c, value).are(TEXT))


def _of_number(work: Callable[[Any], Any]) -> Function:
    def function(context: Context, value: Values) -> Values:
        with np.errstate(all="ignore"):
            return doubles(work(value.real), _a_number(context, value).are(NUMBER))

    return function


def _power(context: Context, base: Values, exponent: Values) -> Values:
    valid = both(_a_number(context, base), _a_number(context, exponent), NUMBER)
    with np.errstate(all="ignore"):
        return doubles(base.real**exponent.real, valid)


def _round(context: Context, value: Values, places: Values | None = None) -> Values:
    if places is None:
        return _of_number(lambda real: np.floor(real + 0.5))(context, value)

    def rounded(number: Any, digits: int) -> Any:
        if isinstance(number, str) or abs(digits) > 17 or abs(number) > 1e17:
            return float(number)
        unit = Decimal(1).scaleb(-digits)
        return float(Decimal(repr(number)).quantize(unit, ROUND_HALF_UP, DecimalContext(prec=40)))

    return context.plainly(rounded, _a_number(context, value), an_integer(context, places))


def _a_count(context: Context, value: Values) -> Values:
    value = an_integer(context, value)
    context.fault(value.are(INTEGER) & (value.whole < 0), "this takes a count from 0. Give one.")
    return value


def _substring(
    context: Context, text: Values, start: Values, count: Values | None = None
) -> Values:
    counts = [_a_count(context, value) for value in (start, count) if value is not None]
    return context.plainly(lambda t, a, n=None: t[a:][:n], _a_string(context, text), *counts)


def _replaced(text: str, old: str, new: str) -> str:
    check_characters(100 * text.count(old) * len(new))
    return text.replace(old, new)


def _reverse(context: Context, value: Values) -> Values:
    backwards = lists.rearranged(LIST, "a list or a string", slice(None, None, -1))
    text = strings(pc.utf8_reverse(value.text), value.are(TEXT))
    return _first_of(context, text, backwards(context, value.only(~value.are(TEXT))))


def _time(context: Context, value: Values | None = None, *, datatype: str, zone: str) -> Values:
    def read(text: str) -> Literal | None:
        with suppress(ValueError):
            if datatype == "date":
                return Literal(
                    date.fromisoformat(text.partition("T")[0]).isoformat(), XSD + datatype
                )
            time = datetime.fromisoformat(text)
            return Literal(time.isoformat() + ("" if time.tzinfo else zone), XSD + datatype)
        return None

    if value is None:
        value = strings(kinds.repeated(datetime.now(UTC).isoformat()[:-6], context.rows))
    value = checked(context, value, TEXT | kinds.TEMPORAL, "text such as '2024-01-31'")
    times = context.plainly(read, strings(value.text, ~value.are(UNBOUND)))
    context.fault(times.are(UNBOUND) & ~value.are(UNBOUND), "this is no ISO 8601 time. Give one.")
    return times


def _xor(context: Context, left: Values, right: Values) -> Values:
    valid = both(_truth(context, left), _truth(context, right), kinds.BOOLEAN)
    return booleans(left.whole != right.whole, valid)


def _id(context: Context, value: Values) -> Values:
    return strings(value.text, checked(context, value, kinds.NODE, "a node").are(kinds.NODE))


_SHARED = shared("Cypher", _truth)
_KEYS = lists.rearranged(kinds.MAP, "a node, a relationship or a map", slice(0, None, 2))

FUNCTIONS: dict[str, Function] = {
    **_SHARED,
    **{
        name: lambda c, value, *, work=_SHARED[name]: work(c, _a_number(c, value))
        for name in ("negative", "positive", "abs")
    },
    "xor": _xor,
    "+": _plus,
    **{sign: partial(_arithmetic, sign=sign) for sign in "-*/%"},
    "^": _power,
    "starts": partial(_holds, test="starts_with"),
    "ends": partial(_holds, test="ends_with"),
    "contains": partial(_holds, test="match_substring"),
    "=~": _matches,
    "tolower": _of_text(pc.utf8_lower),
    "toupper": _of_text(pc.utf8_upper),
    "trim": _of_text(pc.utf8_trim_whitespace),
    "ltrim": _of_text(pc.utf8_ltrim_whitespace),
    "rtrim": _of_text(pc.utf8_rtrim_whitespace),
    "substring": _substring,
    "left": lambda c, t, n: c.plainly(lambda t, n: t[:n], _a_string(c, t), _a_count(c, n)),
    "right": lambda c, t, n: c.plainly(
        lambda t, n: t[::-1][:n][::-1], _a_string(c, t), _a_count(c, n)
    ),
    "replace": lambda c, t, a, b: c.plainly(_replaced, *(_a_string(c, v) for v in (t, a, b))),
    "split": lambda c, t, by: c.plainly(
        lambda t, by: t.split(by) if by else list(t), _a_string(c, t), _a_string(c, by)
    ),
    "reverse": _reverse,
    "tostring": _to_string,
    "tointeger": _to_integer,
    "tofloat": _to_float,
    "toboolean": _to_boolean,
    **{
        name: _of_number(getattr(np, name))
        for name in ("ceil", "floor", "sqrt", "exp", "log", "log10")
    },
    "round": _round,
    "sign": lambda c, v: integers(np.sign(np.nan_to_num(v.real)), _a_number(c, v).are(NUMBER)),
    "date": partial(_time, datatype="date", zone=""),
    "datetime": partial(_time, datatype="dateTime", zone="+00:00"),
    "localdatetime": partial(_time, datatype="dateTime", zone=""),
    "id": _id,
    "elementid": _id,
    "property": properties.property_of,
    "properties": properties.properties_of,
    "keys": lambda c, holder: _KEYS(c, properties.properties_of(c, holder)),
    "labelled": properties.labelled,
    "labels": properties.labels_of,
    "startnode": partial(properties.part_of_edge, part=0),
    "type": partial(properties.part_of_edge, part=1),
    "endnode": partial(properties.part_of_edge, part=2),
    "edges": properties.edges_of,
    "path": properties.path_of,
    "length": lists.length,
    "nodes": lists.rearranged(kinds.PATH, "a path", slice(0, None, 2)),
    "relationships": lists.rearranged(kinds.PATH, "a path", slice(1, None, 2)),
    "list": lists.list_of,
    "map": lists.map_of,
    "items": lists.a_list,
    "item": lists.item,
    "slice": lists.sliced,
    "in": lists.is_in,
    "size": lists.size,
    "isempty": lambda c, value: _SHARED["="](c, lists.size(c, value), integers(np.zeros(c.rows))),
    "head": lists.at_place(0),
    "last": lists.at_place(-1),
    "tail": lists.rearranged(LIST, "a list", slice(1, None)),
    "range": lists.counted_out,
    **{word: partial(lists.quantified, word=word) for word in ("all", "any", "none", "single")},
}
