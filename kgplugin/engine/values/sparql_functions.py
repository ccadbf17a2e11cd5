"""SPARQL's operators and functions. A row with an error is null."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow.compute as pc

from kgplugin.algebra.expressions import Literal
from kgplugin.arrays import Bools, row_keys
from kgplugin.engine.limits import check_characters
from kgplugin.engine.values import columns as kinds
from kgplugin.engine.values.arithmetic import calculate, mapped
from kgplugin.engine.values.columns import (
    DATATYPES,
    LITERAL,
    NUMBER,
    STRING,
    TAGGED,
    TEXT,
    Values,
    booleans,
    integers,
    marks,
    nodes,
    numbers,
    repeated,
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
from kgplugin_connectors import values as spelling
from kgplugin_connectors.rdf.iris import resolve
from kgplugin_connectors.records import Column

_PARTS = ("year", "month", "day", "hours", "minutes", "seconds")
_PARTS_OF = {"gYear": _PARTS[:1], "gYearMonth": _PARTS[:2], "date": _PARTS[:3], "time": _PARTS[3:]}


def _truth(_: Context, value: Values) -> Values:
    truth = (value.real != 0) & ~np.isnan(value.real)
    if (textual := value.are(STRING)).any():
        truth = np.where(textual, np.asarray(pc.binary_length(value.text)) > 0, truth)
    return booleans(truth, value.are(kinds.BOOLEAN | NUMBER | STRING))


def _same_term(context: Context, left: Values, right: Values) -> Values:
    same = context.lexicon.numbered(left) == context.lexicon.numbered(right)
    return booleans(same, both(left, right, ~kinds.UNBOUND))


def _is(wanted: int) -> Function:
    return lambda _, value: booleans(value.are(wanted), ~value.are(kinds.UNBOUND))


def _str(_: Context, value: Values) -> Values:
    return strings(value.text, value.are(LITERAL | kinds.IRI))


def _datatype(_: Context, value: Values) -> Values:
    tagged = repeated(spelling.LANGUAGE_STRING, len(value))
    return nodes(pc.if_else(value.are(TAGGED), tagged, value.tag), value.are(LITERAL))


def _iri(context: Context, value: Values, base: Values) -> Values:
    def absolute(text: str, base: str) -> str | None:
        return resolve(text, base) if base else text

    made = context.plainly(absolute, _str(context, value.only(value.are(kinds.IRI | STRING))), base)
    return nodes(made.text, made.are(STRING))


def _compatible(left: Values, right: Values) -> Bools:
    same_language = both(left, right, TAGGED) & marks(pc.equal(left.tag, right.tag))
    found: Bools = (left.are(TEXT) & right.are(STRING)) | same_language
    return found


def _holds(_: Context, text: Values, part: Values, *, test: str) -> Values:
    return booleans(holds_text(test, text.text, part.text), _compatible(text, part))


def _around(context: Context, text: Values, part: Values, *, side: int) -> Values:
    def cut(whole: str, mark: str) -> str:
        return (whole.partition(mark) if mark else ("", "", whole))[side] if mark in whole else ""

    result = context.plainly(cut, strings(text.text), strings(part.text))
    found = holds_text("match_substring", text.text, part.text)
    return strings(result.text, _compatible(text, part), text.only(found))


def _substring(
    context: Context, text: Values, start: Values, length: Values | None = None
) -> Values:
    length = integers(np.full(len(text), 2**31)) if length is None else length
    valid = text.are(TEXT) & both(start, length, kinds.INTEGER)

    def cut(texts: Column, first: str, count: str) -> Column:
        begin, end = int(first or 0) - 1, int(first or 0) - 1 + int(count or 0)
        return pc.utf8_slice_codeunits(texts, *np.clip([begin, max(begin, end)], 0, 2**31).tolist())

    return strings(
        by_setting(cut, text.text, valid, start.text, length.text).fill_null(""), valid, text
    )


def _concat(context: Context, *parts: Values) -> Values:
    valid, first = np.ones(context.rows, bool), parts[0] if parts else None
    for part in parts:
        valid &= part.are(TEXT)
        first = None if first is None else first.only(marks(pc.equal(first.tag, part.tag)))
    return strings(
        concatenated([repeated("", context.rows), *(p.text for p in parts)]), valid, first
    )


def _regex_of(pattern: str, flags: str) -> str:
    if "q" in flags:
        pattern = re.sub(r"([!-/:-@[-^`{-~])", r"\\\1", pattern)
    elif "x" in flags:
        pattern = re.sub(r"\s", "", pattern)
    modes = flags.replace("q", "").replace("x", "")
    return f"(?{modes}){pattern}" if modes else pattern


def _regex(_: Context, text: Values, pattern: Values, flags: Values | None = None) -> Values:
    flags = strings(repeated("", len(text))) if flags is None else flags
    valid = text.are(TEXT) & both(pattern, flags, STRING)

    def test(texts: Column, *settings: str) -> Column:
        return with_regex(pc.match_substring_regex, texts, _regex_of(*settings))

    found = by_setting(test, text.text, valid, pattern.text, flags.text)
    return booleans(marks(found.fill_null(False)), valid)


def _replace(
    _: Context, text: Values, pattern: Values, new: Values, flags: Values | None = None
) -> Values:
    flags = strings(repeated("", len(text))) if flags is None else flags
    valid = text.are(TEXT) & both(pattern, flags, STRING) & new.are(STRING)

    def change(texts: Column, pattern: str, flags: str, new: str) -> Column:
        check_characters(texts.nbytes * (1 + len(new)) // 8)
        new = re.sub(r"\\(\$)|\$(?=[0-9])", lambda found: found[1] or "\\", new)
        return with_regex(pc.replace_substring_regex, texts, _regex_of(pattern, flags), new)

    changed = by_setting(change, text.text, valid, pattern.text, flags.text, new.text)
    return strings(changed.fill_null(""), valid, text)


def _language_matches(_: Context, tag: Values, wanted: Values) -> Values:
    dash, count = repeated("-", len(tag)), np.asarray(pc.binary_length(tag.text))
    ours, theirs = (concatenated([pc.utf8_lower(side.text), dash]) for side in (tag, wanted))
    anything = marks(pc.equal(wanted.text, "*"))
    found = np.where(anything, count > 0, holds_text("starts_with", ours, theirs))
    return booleans(found, both(tag, wanted, STRING))


def _cast(context: Context, value: Values, *, kind: int) -> Values:
    """Text is read as a literal of the datatype would be."""

    def read(text: str) -> Literal:
        return Literal(text, DATATYPES[kind])

    if value.are(STRING).any():
        parsed = context.plainly(read, value.only(value.are(STRING)))
        terms = np.where(value.are(STRING), *map(context.lexicon.numbered, (parsed, value)))
        value = context.lexicon.values(terms)
    valid = value.are(NUMBER | kinds.BOOLEAN)
    if kind == kinds.BOOLEAN:
        return _truth(context, value.only(valid))
    if kind in (kinds.INTEGER, kinds.DECIMAL):
        valid &= np.abs(value.real) <= (2**63 if kind == kinds.INTEGER else 2**67)
    with np.errstate(all="ignore"):
        whole = np.where(value.are(kinds.INTEGER), value.whole, value.real.astype(np.int64))
        real = value.real.astype(np.float32 if kind == kinds.FLOAT else float).astype(float)
    return numbers(np.where(valid, kind, kinds.UNBOUND), whole, real)


def _to_time(context: Context, value: Values, *, datatype: str) -> Values:
    def convert(text: str) -> Literal | None:
        if not (parts := re.fullmatch(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(T[0-9:.]+)?(.*)", text)):
            return None
        time = (parts[2] or "T00:00:00") if datatype.endswith("Time") else ""
        return Literal(parts[1] + time + parts[3], datatype)

    made = context.plainly(convert, strings(value.text, value.are(STRING | kinds.TEMPORAL)))
    return made.only(made.are(kinds.TEMPORAL))


def _part_of_time(context: Context, value: Values, *, part: str) -> Values:
    def read(text: str, datatype: str) -> Any:
        if part not in _PARTS_OF.get(datatype.removeprefix(spelling.XSD), _PARTS):
            return None
        time = kinds.moment(text, datatype)
        if part == "seconds":
            return Literal(f"{time.second + time.microsecond / 1e6:f}", DATATYPES[kinds.DECIMAL])
        return getattr(time, part.removesuffix("s"))

    return context.plainly(read, strings(value.text, value.are(kinds.TEMPORAL)), strings(value.tag))


def _now(context: Context) -> Values:
    now = Literal(datetime.now(UTC).isoformat(), spelling.XSD + "dateTime")
    return context.lexicon.values(context.lexicon.constants([now]).repeat(context.rows))


def _typed(context: Context, text: Values, datatype: Values) -> Values:
    valid = text.are(STRING) & datatype.are(kinds.IRI)
    return context.plainly(Literal, text.only(valid), datatype)


def _tagged(context: Context, text: Values, language: Values) -> Values:
    def tag(text: str, language: str) -> Literal | None:
        return Literal(text, spelling.LANGUAGE_STRING, language.lower()) if language else None

    return context.plainly(tag, text.only(both(text, language, STRING)), language)


def _of_text(kernel: Callable[[Column], Column]) -> Function:
    return lambda _, value: strings(kernel(value.text), value.are(TEXT), value)


def _rounding(work: Callable[[Any], Any]) -> Function:
    return lambda _, value: mapped(value, value.whole, work(value.real))


def _agree(context: Context, left: Values, right: Values) -> Values:
    return booleans(~_same_term(context, left, right).false)


def _row(context: Context, *cells: Values) -> Values:
    terms = [context.lexicon.numbered(cell) + 1 for cell in cells]
    return integers(row_keys([np.zeros(context.rows, np.int64), *terms]))


def _statement(_: Context, subject: Values, predicate: Values, target: Values) -> Values:
    return booleans(subject.are(kinds.NODE) & predicate.are(kinds.IRI) & ~target.are(kinds.UNBOUND))


FUNCTIONS: dict[str, Function] = {
    **shared("SPARQL", _truth),
    **{s: lambda _, a, b, *, sign=s: calculate(sign, a, b, truncating=False) for s in "+-*/"},
    "sameterm": _same_term,
    "isiri": _is(kinds.IRI),
    "isblank": _is(kinds.BLANK),
    "isliteral": _is(LITERAL),
    "isnumeric": _is(NUMBER),
    "str": _str,
    "lang": lambda _, v: strings(pc.if_else(v.are(TAGGED), v.tag, ""), v.are(LITERAL)),
    "datatype": _datatype,
    "iri": _iri,
    "bnode": lambda context: context.lexicon.new_blanks(context.rows),
    "strdt": _typed,
    "strlang": _tagged,
    "strlen": lambda _, value: integers(pc.utf8_length(value.text), value.are(TEXT)),
    "ucase": _of_text(pc.utf8_upper),
    "lcase": _of_text(pc.utf8_lower),
    "substr": _substring,
    "strstarts": partial(_holds, test="starts_with"),
    "strends": partial(_holds, test="ends_with"),
    "contains": partial(_holds, test="match_substring"),
    "strbefore": partial(_around, side=0),
    "strafter": partial(_around, side=2),
    "concat": _concat,
    "encode_for_uri": lambda c, v: c.plainly(partial(quote, safe=""), v.only(v.are(TEXT))),
    "langmatches": _language_matches,
    "regex": _regex,
    "replace": _replace,
    "ceil": _rounding(np.ceil),
    "floor": _rounding(np.floor),
    "round": _rounding(lambda real: np.floor(real + 0.5)),
    "now": _now,
    **{part: partial(_part_of_time, part=part) for part in _PARTS},
    **{f"<{datatype}>": partial(_cast, kind=kind) for kind, datatype in DATATYPES.items()},
    f"<{spelling.STRING}>": _str,
    **{
        f"<{spelling.XSD}{name}>": partial(_to_time, datatype=spelling.XSD + name)
        for name in ("date", "dateTime")
    },
    # What lowering adds.
    "agree": _agree,
    "row": _row,
    "statement": _statement,
}
