"""Equality and order, as each language defines them."""

import numpy as np
import pyarrow.compute as pc

from kgplugin.algebra.patterns import Language
from kgplugin.arrays import Bools, Ints, row_keys
from kgplugin.engine.values import columns as kinds
from kgplugin.engine.values.columns import LIST, MAP, NUMBER, PATH, TEXT, Values, booleans, marks
from kgplugin.engine.values.lexicon import Lexicon
from kgplugin_connectors.errors import QueryError
from kgplugin_connectors.records import Column
from kgplugin_connectors.values import XSD

UNORDERED, INCOMPARABLE = 2, 3  # beside the signs -1, 0 and 1. The first is NaN's.
_CONTAINER = LIST | MAP | PATH
_ORDERS = {
    "SPARQL": (
        *(kinds.UNBOUND, kinds.BLANK, kinds.IRI, NUMBER, kinds.TEMPORAL, kinds.BOOLEAN),
        TEXT | kinds.OTHER | _CONTAINER,
    ),
    "Cypher": (
        *(MAP, kinds.NODE, kinds.EDGE, LIST, PATH, kinds.OTHER, kinds.TEMPORAL, TEXT),
        *(kinds.BOOLEAN, NUMBER, kinds.UNBOUND),
    ),
}


def both(left: Values, right: Values, wanted: int) -> Bools:
    found: Bools = left.are(wanted) & right.are(wanted)
    return found


def _same_tags(left: Values, right: Values, rows: Bools) -> Bools:
    return rows & marks(pc.equal(left.tag, right.tag)) if rows.any() else rows


def signs(left: Values, right: Values, language: Language) -> Ints:
    """Of left minus right, for numbers, text, booleans and times."""
    found = np.full(len(left), INCOMPARABLE)
    if (numeric := both(left, right, NUMBER)).any():
        single = np.maximum(left.kind, right.kind) == kinds.FLOAT
        with np.errstate(over="ignore"):
            one, two = (np.where(single, v.real.astype(np.float32), v.real) for v in (left, right))
        found[numeric] = np.select([one < two, one == two, one > two], [-1, 0, 1], UNORDERED)[
            numeric
        ]
    exact = both(left, right, kinds.INTEGER) | both(left, right, kinds.BOOLEAN)
    exact |= _same_tags(left, right, both(left, right, kinds.TEMPORAL))
    found[exact] = ((left.whole > right.whole) * 1 - (left.whole < right.whole))[exact]
    textual = both(left, right, TEXT if language == "Cypher" else kinds.STRING)
    textual |= _same_tags(left, right, both(left, right, kinds.TAGGED) & ~textual)
    if textual.any():
        above, below = (marks(test(left.text, right.text)) for test in (pc.greater, pc.less))
        found[textual] = (above * 1 - below)[textual]
    return found


def equal(lexicon: Lexicon, left: Values, right: Values, language: Language) -> Values:
    sign = signs(left, right, language)
    truth, valid = sign == 0, ~(left.are(kinds.UNBOUND) | right.are(kinds.UNBOUND))
    if (rest := valid & (sign == INCOMPARABLE) & (left.kind == right.kind)).any():
        ours, theirs = (lexicon.edges.identities(lexicon.numbered(side)) for side in (left, right))
        truth |= rest & (ours == theirs)
    if language == "SPARQL":  # it cannot tell what a literal of an unknown datatype equals
        unknown = left.are(kinds.OTHER | LIST) | right.are(kinds.OTHER | LIST)
        valid &= truth | ~(unknown & both(left, right, kinds.LITERAL & ~kinds.TAGGED))
    elif len(rows := np.flatnonzero(rest & left.are(_CONTAINER))):
        truth[rows], valid[rows] = _equal_inside(lexicon, left.take(rows), right.take(rows))
    return booleans(truth, valid)


def _equal_inside(lexicon: Lexicon, left: Values, right: Values) -> tuple[Bools, Bools]:
    sides = [lexicon.items(side, _CONTAINER) for side in (left, right)]
    alike = np.equal(*(np.bincount(owners, minlength=len(left)) for owners, _ in sides))
    owners = sides[0][0][alike[sides[0][0]]]
    ours, theirs = (lexicon.values(items[alike[holders]]) for holders, items in sides)
    parts = equal(lexicon, ours, theirs, "Cypher")
    differ = ~alike | (np.bincount(owners, parts.false, len(left)) > 0)
    return ~differ, differ | (np.bincount(owners, ~parts.true, len(left)) == 0)


def ordered(
    lexicon: Lexicon, left: Values, right: Values, language: Language, wanted: tuple[int, ...]
) -> Values:
    sign = signs(left, right, language)
    if (unknown := _same_tags(left, right, both(left, right, kinds.OTHER))).any():
        durations = marks(pc.match_substring_regex(left.tag, f"^{XSD}.*[dD]uration$"))
        if (unknown & durations).any():
            raise QueryError("Ordering durations is not supported. Test them for equality.")
    if language == "Cypher" and both(left, right, LIST).any():
        raise QueryError("Ordering lists with < or > is not supported. Compare their items.")
    if language == "SPARQL" and (rest := (sign == INCOMPARABLE) & ~left.are(kinds.UNBOUND)).any():
        sign[rest & (lexicon.numbered(left) == lexicon.numbered(right))] = 0  # as Oxigraph does
    valid = sign < (INCOMPARABLE if language == "Cypher" else UNORDERED)
    return booleans((sign == wanted[0]) | (sign == wanted[-1]), valid)


def _dense(column: Column) -> Ints:
    return np.asarray(pc.rank(column, tiebreaker="dense"), np.int64)


def ranks(lexicon: Lexicon, values: Values, language: Language) -> Ints:
    """Numbers from 0 that sort as ORDER BY does, and are equal for values that tie."""
    bound = ~values.are(kinds.UNBOUND)
    keys = [
        np.select([values.are(part) for part in _ORDERS[language]], range(len(_ORDERS[language])))
    ]
    if language == "Cypher" and (times := values.are(kinds.TEMPORAL)).any():
        keys.append(np.where(times, -_dense(values.tag), 0))
    if (numeric := values.are(NUMBER | kinds.BOOLEAN | kinds.TEMPORAL)).any():
        keys.append(np.where(numeric, values.real, 0))
        keys.append(np.where(numeric & (np.abs(values.real) >= 2**53), values.whole, 0))
    if (spelt := bound & ~numeric).any():
        keys.append(np.where(spelt, _dense(values.text), 0))
        keys.append(
            np.where(spelt & (language == "SPARQL" or ~values.are(TEXT)), _dense(values.tag), 0)
        )
    if (edges := values.are(kinds.EDGE)).any():
        keys.append(np.where(edges, lexicon.edges.identities(lexicon.numbered(values)), 0))
    if language == "Cypher" and (held := values.are(_CONTAINER)).any():
        keys[1:] = [np.where(held, 0, key) for key in keys[1:]]
        keys.append(_container_ranks(lexicon, np.where(held, lexicon.numbered(values), -1)))
    return np.unique(
        row_keys([np.unique(key, return_inverse=True)[1] for key in keys]), return_inverse=True
    )[1]


def _container_ranks(lexicon: Lexicon, terms: Ints) -> Ints:
    unique, which = np.unique(terms, return_inverse=True)
    owners, items = lexicon.items(lexicon.values(unique), _CONTAINER)
    inner = ranks(lexicon, lexicon.values(items), "Cypher")
    insides = [tuple(part) for part in np.split(inner, owners.searchsorted(range(1, len(unique))))]
    places = {inside: place for place, inside in enumerate(sorted(set(insides)))}
    return np.array([places[inside] for inside in insides], np.int64)[which]


def equivalents(lexicon: Lexicon, terms: Ints, language: Language) -> Ints:
    """Numbers from 0 that are equal where DISTINCT would merge. Cypher's 1 and 1.0 are one."""
    if language == "SPARQL" or terms.max(initial=0) < lexicon.terms.first_literal:
        return terms + 1
    unique, which = np.unique(terms, return_inverse=True)
    return ranks(lexicon, lexicon.values(unique), language)[which]
