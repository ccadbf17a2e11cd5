"""What both languages' functions are built from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from inspect import Parameter, signature
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.algebra.patterns import Language
from kgplugin.arrays import Bools, Ints, row_keys
from kgplugin.engine.limits import check_characters
from kgplugin.engine.values.arithmetic import mapped
from kgplugin.engine.values.columns import NULL, UNBOUND, Values, booleans, marks
from kgplugin.engine.values.comparing import equal, ordered
from kgplugin.engine.values.lexicon import Lexicon
from kgplugin_connectors.errors import QueryError
from kgplugin_connectors.records import Column

Function: TypeAlias = Callable[..., Values]  # of a Context, then the arguments

_ORDERINGS = {"<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1)}


@dataclass(frozen=True)
class Context:
    lexicon: Lexicon
    rows: int
    strict: bool  # whether a fault stops the query, rather than giving null

    def fault(self, rows: Bools, cause: str) -> None:
        if self.strict and rows.any():
            raise QueryError(cause)

    def _distinct(self, arguments: Sequence[Values]) -> tuple[list[Ints], Ints]:
        terms = [self.lexicon.numbered(argument) for argument in arguments]
        keys = row_keys([column + 1 for column in terms])
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        return [column[firsts] for column in terms], which

    def termwise(self, work: Callable[..., int], *arguments: Values) -> Values:
        """For what no kernel does: calls `work` on each distinct row of terms. Null gives null."""
        terms, which = self._distinct(arguments)
        rows = zip(*(column.tolist() for column in terms), strict=True)
        results = np.array([NULL if NULL in row else work(*row) for row in rows], np.int64)
        return self.lexicon.values(results[which])

    def plainly(self, work: Callable[..., Any], *arguments: Values) -> Values:
        """Likewise, from plain values to one."""
        terms, which = self._distinct(arguments)
        rows = zip(*map(self.lexicon.plain, terms), strict=True)
        results = self.lexicon.of_python([None if None in row else work(*row) for row in rows])
        return self.lexicon.values(results[which])


@cache
def arity(function: Function) -> tuple[int, float]:
    parameters = [p for p in signature(function).parameters.values() if p.kind != p.KEYWORD_ONLY][
        1:
    ]
    fixed = [p for p in parameters if p.kind != Parameter.VAR_POSITIONAL]
    least = sum(p.default is Parameter.empty for p in fixed)
    return least, len(fixed) if len(fixed) == len(parameters) else np.inf


def all_of(truths: Sequence[Values], rows: int, deciding: bool = False) -> Values:
    """AND in three-valued logic, or OR if true is what is `deciding`."""
    decided, known = np.zeros(rows, bool), np.ones(rows, bool)
    for truth in truths:
        decided |= truth.true if deciding else truth.false
        known &= truth.true | truth.false
    return booleans(decided == deciding, decided | known)


def shared(language: Language, truth: Function) -> dict[str, Function]:
    """`truth` takes a value to a boolean, as the language does."""

    def negation(context: Context, value: Values) -> Values:
        value = truth(context, value)
        return booleans(value.false, value.true | value.false)

    def equality(context: Context, left: Values, right: Values) -> Values:
        return equal(context.lexicon, left, right, language)

    def ordering(context: Context, left: Values, right: Values, *, sign: str) -> Values:
        return ordered(context.lexicon, left, right, language, _ORDERINGS[sign])

    return {
        "truth": truth,
        "not": negation,
        "and": lambda c, *parts: all_of([truth(c, part) for part in parts], c.rows),
        "or": lambda c, *parts: all_of([truth(c, part) for part in parts], c.rows, True),
        "=": equality,
        "!=": lambda c, left, right: negation(c, equality(c, left, right)),
        **{sign: partial(ordering, sign=sign) for sign in _ORDERINGS},
        "bound": lambda _, value: booleans(~value.are(UNBOUND)),
        "negative": lambda _, value: mapped(value, -value.whole, -value.real),
        "positive": lambda _, value: mapped(value, value.whole, value.real),
        "abs": lambda _, value: mapped(value, np.abs(value.whole), np.abs(value.real)),
    }


def _as_numpy(text: Column) -> Any:
    return np.array(text.to_pylist(), np.dtypes.StringDType())


def holds_text(test: str, text: Column, part: Column) -> Bools:
    """`test` is starts_with, ends_with or match_substring."""
    if len(parts := pc.unique(part)) == 1:
        return marks(getattr(pc, test)(text, parts[0].as_py()))
    if test == "match_substring":
        return np.asarray(np.strings.find(_as_numpy(text), _as_numpy(part)) >= 0)
    return np.asarray(getattr(np.strings, test.replace("_", ""))(_as_numpy(text), _as_numpy(part)))


def concatenated(texts: Sequence[Column]) -> Column:
    check_characters(sum(text.nbytes for text in texts))
    return pc.binary_join_element_wise(*texts, pa.scalar("", pa.large_string()))


def by_setting(
    work: Callable[..., Column], text: Column, valid: Bools, *settings: Column
) -> Column:
    """Runs a kernel once for each distinct row of settings. Other rows are null."""
    keys = row_keys([np.asarray(setting.dictionary_encode().indices) for setting in settings])
    rows: Ints = np.flatnonzero(valid)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    parts = np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1) if len(rows) else []
    results = [work(text.take(p), *(setting[p[0]].as_py() for setting in settings)) for p in parts]
    places = np.zeros(len(text), np.int64)
    places[rows] = np.arange(len(rows))
    whole = pa.concat_arrays(results or [work(text[:0], *[""] * len(settings))])
    return whole.take(pa.array(places, mask=~valid))


def with_regex(kernel: Callable[..., Column], text: Column, pattern: str, *rest: str) -> Column:
    """RE2 takes time in proportion to the text, whatever the pattern."""
    try:
        return kernel(text, pattern, *rest)
    except pa.ArrowInvalid as error:
        cause = re.sub(r"^Invalid regular expression: ", "", str(error))[:100]
        raise QueryError(
            f"the regular expression is invalid, or not supported ({cause}). Correct it; "
            "lookarounds and backreferences cannot be used."
        ) from None
