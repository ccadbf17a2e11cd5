"""A column of values of mixed kinds."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.arrays import Bools, Doubles, Ints
from kgplugin.engine.limits import MOST_CHARACTERS, check_characters
from kgplugin_connectors import values as spelling
from kgplugin_connectors.records import Column
from kgplugin_connectors.values import XSD

# Kinds are bits, so that sets of them are masks. Of two numbers, the higher kind is the wider.
NULL = -1  # the term of no value
UNBOUND, BLANK, IRI, EDGE, PATH, MAP, LIST, BOOLEAN = (1 << bit for bit in range(8))
INTEGER, DECIMAL, FLOAT, DOUBLE, STRING, TAGGED, TEMPORAL, OTHER = (1 << b for b in range(8, 16))
NODE, TEXT, NUMBER = BLANK | IRI, STRING | TAGGED, INTEGER | DECIMAL | FLOAT | DOUBLE
LITERAL = LIST | BOOLEAN | NUMBER | TEXT | TEMPORAL | OTHER

DATATYPES = {
    BOOLEAN: spelling.BOOLEAN,
    INTEGER: spelling.INTEGER,
    DECIMAL: XSD + "decimal",
    FLOAT: XSD + "float",
    DOUBLE: spelling.DOUBLE,
    STRING: spelling.STRING,
}
_KINDS = {datatype: kind for kind, datatype in DATATYPES.items()}
_DIGITS = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)"
_FLOATING = re.compile(rf"{_DIGITS}([eE][+-]?[0-9]+)?|[+-]?INF|NaN")
_FORMS = {
    BOOLEAN: re.compile("true|false|0|1"),
    INTEGER: re.compile(r"[+-]?[0-9]{1,300}"),
    DECIMAL: re.compile(_DIGITS),
    FLOAT: _FLOATING,
    DOUBLE: _FLOATING,
}
# What completes each to a date and time, before any time zone.
_TEMPORALS = {
    XSD + "dateTime": "{}",
    XSD + "date": "{}T00:00",
    XSD + "gYearMonth": "{}-01T00:00",
    XSD + "gYear": "{}-01-01T00:00",
    XSD + "time": "1972-12-31T{}",
}
_ZONED = re.compile(r"(.*?)(Z|[+-][0-9]{2}:[0-9]{2})?(\[.*\])?", re.DOTALL)
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)

Spelt: TypeAlias = tuple[Column, Column]  # the text, and its datatype or else its language


def texts_of(items: Sequence[str]) -> Column:
    return pa.array(items, pa.large_string())


def repeated(text: str, count: int) -> Column:
    return pa.repeat(pa.scalar(text, pa.large_string()), count)


def taken(texts: Column, rows: Ints) -> Column:
    """Refuses to copy a long text into so many rows that memory would run out."""
    if len(rows) * texts.get_total_buffer_size() > MOST_CHARACTERS:
        offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :]
        check_characters(int((offsets[rows + 1] - offsets[rows]).sum()))
    return texts.take(rows)


def marks(flags: Column) -> Bools:
    return np.asarray(flags.to_numpy(zero_copy_only=False), bool)


def moment(text: str, datatype: str) -> datetime:
    local, zone, _ = _ZONED.fullmatch(text).groups()  # type: ignore[union-attr]
    return datetime.fromisoformat(_TEMPORALS[datatype].format(local) + (zone or "Z"))


def interpret(text: str, datatype: str) -> tuple[int, int, float]:
    """A literal's kind and value. One that does not fit its datatype is of no known kind."""
    kind = _KINDS.get(spelling.family(datatype), OTHER)
    if kind == STRING or datatype == spelling.LANGUAGE_STRING:
        return (STRING if kind == STRING else TAGGED), 0, 0
    if datatype in _TEMPORALS:
        try:
            ticks = (moment(text, datatype) - _EPOCH) // _TICK
        except (ValueError, OverflowError):
            return OTHER, 0, 0
        return TEMPORAL, ticks, ticks
    if kind == OTHER or not _FORMS[kind].fullmatch(text):
        return (LIST if datatype == spelling.JSON and text.startswith("[") else OTHER), 0, 0
    if kind == BOOLEAN:
        return kind, text in ("true", "1"), text in ("true", "1")
    if kind == INTEGER and abs(int(text)) < 2**63:
        return kind, int(text), float(text)
    with np.errstate(over="ignore"):
        return max(kind, DECIMAL), 0, float(np.float32(text) if kind == FLOAT else text)


@dataclass
class Values:
    """Integers, booleans and instants are exact in `whole`; they and all numbers are in `real`.

    Text is spelt only when it is needed. `terms` is None until the values have been numbered.
    """

    kind: Ints
    whole: Ints
    real: Doubles
    spell: Callable[[], Spelt]
    terms: Ints | None = None

    def __len__(self) -> int:
        return len(self.kind)

    @cached_property
    def _spelt(self) -> Spelt:
        return self.spell()

    @property
    def text(self) -> Column:
        return self._spelt[0]

    @property
    def tag(self) -> Column:
        return self._spelt[1]

    def are(self, kinds: int) -> Bools:
        found: Bools = self.kind & kinds != 0
        return found

    @property
    def true(self) -> Bools:
        found: Bools = (self.kind == BOOLEAN) & (self.whole == 1)
        return found

    @property
    def false(self) -> Bools:
        found: Bools = (self.kind == BOOLEAN) & (self.whole == 0)
        return found

    def take(self, rows: Ints) -> "Values":
        def spell() -> Spelt:
            return taken(self.text, rows), taken(self.tag, rows)

        terms = None if self.terms is None else self.terms[rows]
        return Values(self.kind[rows], self.whole[rows], self.real[rows], spell, terms)

    def only(self, valid: Bools) -> "Values":
        """With null in the other rows."""
        terms = None if self.terms is None else np.where(valid, self.terms, NULL)
        return Values(np.where(valid, self.kind, UNBOUND), self.whole, self.real, self.spell, terms)


def _numeral(kind: int, whole: int, real: float) -> str:
    if kind == BOOLEAN:
        return "true" if whole else "false"
    if kind & (INTEGER | UNBOUND):
        return str(whole)
    if not np.isfinite(real):
        return spelling.spell(real)[0]
    return np.format_float_positional(np.float32(real) if kind == FLOAT else real, trim="-")


def numbers(kind: Ints, whole: Ints, real: Doubles) -> Values:
    """Or booleans. They are spelt in the shortest way."""
    exact = kind & (INTEGER | BOOLEAN) != 0
    whole, real = np.where(exact, whole, 0), np.where(exact, whole, real)

    def spell() -> Spelt:
        kinds = kind.tolist()
        texts = list(map(_numeral, kinds, whole.tolist(), real.tolist()))
        return texts_of(texts), texts_of([DATATYPES.get(each, "") for each in kinds])

    return Values(kind, whole, real, spell)


def _one_kind(kind: int, count: int, valid: Bools | None) -> Ints:
    return np.full(count, kind) if valid is None else np.where(valid, kind, UNBOUND)


def booleans(truth: Bools, valid: Bools | None = None) -> Values:
    return numbers(
        _one_kind(BOOLEAN, len(truth), valid), truth.astype(np.int64), truth.astype(float)
    )


def integers(whole: Any, valid: Bools | None = None) -> Values:
    whole = np.asarray(whole, np.int64)
    return numbers(_one_kind(INTEGER, len(whole), valid), whole, whole * 1.0)


def doubles(real: Doubles, valid: Bools | None = None) -> Values:
    return numbers(_one_kind(DOUBLE, len(real), valid), np.zeros(len(real), np.int64), real)


def strings(text: Column, valid: Bools | None = None, like: Values | None = None) -> Values:
    """In the language of the values that they are `like`."""
    count = len(text)
    kind, tag = _one_kind(STRING, count, valid), repeated(spelling.STRING, count)
    if like is not None and (tagged := like.are(TAGGED) & (kind == STRING)).any():
        kind[tagged], tag = TAGGED, pc.if_else(tagged, like.tag, tag)
    return Values(kind, np.zeros(count, np.int64), np.zeros(count), lambda: (text, tag))


def nodes(text: Column, valid: Bools | None = None) -> Values:
    count = len(text)
    kind = np.where(marks(pc.starts_with(text, "_:")), BLANK, IRI)
    made = Values(kind, kind * 0, np.zeros(count), lambda: (text, repeated("", count)))
    return made if valid is None else made.only(valid)


def literals(texts: Sequence[str], datatypes: Sequence[str], languages: Sequence[str]) -> Values:
    table = np.array(list(map(interpret, texts, datatypes)), [("", "i8"), ("", "i8"), ("", "f8")])
    tags = [language or datatype for datatype, language in zip(datatypes, languages, strict=True)]
    return Values(table["f0"], table["f1"], table["f2"], lambda: (texts_of(texts), texts_of(tags)))
