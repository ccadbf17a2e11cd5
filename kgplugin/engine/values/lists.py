"""Cypher's lists and maps."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from kgplugin.arrays import Ints, contains
from kgplugin.engine.limits import check_rows
from kgplugin.engine.values import columns as kinds
from kgplugin.engine.values.columns import LIST, MAP, NULL, UNBOUND, Values, booleans, integers
from kgplugin.engine.values.comparing import equal, equivalents
from kgplugin.engine.values.functions import Context, Function
from kgplugin.engine.values.properties import property_of


def checked(context: Context, value: Values, wanted: int, what: str) -> Values:
    context.fault(
        ~value.are(wanted | UNBOUND), f"this takes {what}. Convert the value, or test it."
    )
    return value.only(value.are(wanted))


def a_list(context: Context, value: Values) -> Values:
    return checked(context, value, LIST, "a list")


def an_integer(context: Context, value: Values) -> Values:
    return checked(context, value, kinds.INTEGER, "an integer")


def _built(context: Context, kind: int, parts: Sequence[Values]) -> Values:
    lexicon, rows = context.lexicon, context.rows
    check_rows(rows * len(parts))
    items = np.array([lexicon.numbered(part) for part in parts], np.int64).T.ravel()
    return lexicon.values(lexicon.containers(kind, np.arange(rows).repeat(len(parts)), items, rows))


def list_of(context: Context, *items: Values) -> Values:
    return _built(context, LIST, items)


def map_of(context: Context, *parts: Values) -> Values:
    keys = [key.text[0].as_py() if len(key) else "" for key in parts[::2]]
    last = {key: place for place, key in enumerate(keys)}
    return _built(context, MAP, [parts[2 * last[key] + n] for key in sorted(last) for n in (0, 1)])


def _counts(context: Context, lists: Values, wanted: int = LIST) -> Ints:
    unique, which = np.unique(
        context.lexicon.numbered(lists.only(lists.are(wanted))), return_inverse=True
    )
    return np.array([len(context.lexicon.inside(term)) for term in unique.tolist()], np.int64)[
        which
    ]


def size(context: Context, value: Values) -> Values:
    value = checked(context, value, LIST | kinds.TEXT, "a list or a string")
    counts = np.where(value.are(LIST), _counts(context, value), pc.utf8_length(value.text))
    return integers(counts, ~value.are(UNBOUND))


def length(context: Context, path: Values) -> Values:
    path = checked(context, path, kinds.PATH, "a path; size() takes a list or a string")
    return integers(_counts(context, path, kinds.PATH) // 2, path.are(kinds.PATH))


def is_in(context: Context, value: Values, lists: Values) -> Values:
    lexicon, lists = context.lexicon, a_list(context, lists)
    if value.are(LIST | MAP).any():  # a null inside makes equality unknown
        owners, items = lexicon.items(lists)
        same = equal(lexicon, value.take(owners), lexicon.values(items), "Cypher")
        found, unknown = (
            np.bincount(owners, w, len(value)) > 0 for w in (same.true, same.are(UNBOUND))
        )
    else:
        unique, which = np.unique(lexicon.numbered(lists), return_inverse=True)
        owners, items = lexicon.items(lexicon.values(unique))
        keys = equivalents(lexicon, np.append(lexicon.numbered(value), items), "Cypher")
        span, bound = keys.max(initial=0) + 1, ~value.are(UNBOUND)
        found = contains(
            np.sort(owners * span + keys[len(value) :]), which * span + keys[: len(value)]
        )
        found &= bound & ~np.isnan(value.real)
        nulls, sizes = (np.bincount(owners, w, len(unique))[which] for w in (items == NULL, None))
        unknown = np.where(bound, nulls, sizes) > 0
    return booleans(found, lists.are(LIST) & (found | ~unknown))


def quantified(context: Context, truths: Values, *, word: str) -> Values:
    owners, items = context.lexicon.items(truths)
    each = checked(context, context.lexicon.values(items), kinds.BOOLEAN, "a boolean")
    yes, no, unknown = (
        np.bincount(owners, marked, len(truths))
        for marked in (each.true, each.false, each.are(UNBOUND))
    )
    decided = {"all": no > 0, "single": yes > 1}.get(word, yes > 0)
    truth = {"any": decided, "single": yes == 1}.get(word, ~decided)
    return booleans(truth, decided | (unknown == 0))


def item(context: Context, holder: Values, key: Values) -> Values:
    lexicon, by_place = context.lexicon, holder.are(LIST)
    found = lexicon.numbered(property_of(context, holder.only(~by_place), key))
    places = an_integer(context, key.only(by_place))
    owners, items = lexicon.items(holder.only(places.are(kinds.INTEGER)))
    counts = np.bincount(owners, minlength=len(holder))
    offsets = np.where(places.whole < 0, places.whole + counts, places.whole)
    rows = np.flatnonzero((offsets >= 0) & (offsets < counts))
    found[rows] = items[owners.searchsorted(rows) + offsets[rows]]
    return lexicon.values(found)


def sliced(context: Context, lists: Values, *bounds: Values) -> Values:
    lexicon = context.lexicon

    def cut(held: int, *ends: int) -> int:
        first, last = [*lexicon.plain(np.array(ends)), None][:2]
        return lexicon.container(LIST, lexicon.inside(held)[first:last])

    return context.termwise(cut, a_list(context, lists), *(an_integer(context, b) for b in bounds))


def rearranged(wanted: int, what: str, part: slice) -> Function:
    """The function that gives a part of a container as a list."""

    def function(context: Context, value: Values) -> Values:
        inside, container = context.lexicon.inside, context.lexicon.container
        value = checked(context, value, wanted, what)
        return context.termwise(lambda held: container(LIST, inside(held)[part]), value)

    return function


def at_place(place: int) -> Function:
    return lambda c, lists: item(c, a_list(c, lists), integers(np.full(c.rows, place)))


def joined(context: Context, left: Values, right: Values) -> Values:
    """Where either side is a list."""
    lexicon, either = context.lexicon, left.are(LIST) | right.are(LIST)
    sides = []
    for side in (left, right):
        single = np.flatnonzero(either & ~side.are(LIST))
        sides += [lexicon.items(side), (single, lexicon.numbered(side)[single])]
    owners, items = (np.concatenate(part) for part in zip(*sides, strict=True))
    check_rows(len(items))
    order = np.argsort(owners, kind="stable")
    lists = lexicon.values(lexicon.containers(LIST, owners[order], items[order], context.rows))
    return lists.only(either & ~left.are(UNBOUND) & ~right.are(UNBOUND))


def counted_out(
    context: Context, first: Values, last: Values, step: Values | None = None
) -> Values:
    step = integers(np.ones(context.rows)) if step is None else step
    first, last, step = (an_integer(context, value) for value in (first, last, step))
    context.fault(step.are(kinds.INTEGER) & (step.whole == 0), "the step is 0. Give another.")
    valid = (first.kind & last.kind & step.kind == kinds.INTEGER) & (step.whole != 0)
    counts = np.where(valid, (last.real - first.real) // np.where(valid, step.real, 1) + 1, 0).clip(
        0
    )
    check_rows(int(counts.sum()))
    owners = np.arange(context.rows).repeat(counts.astype(np.int64))
    places = np.arange(len(owners)) - owners.searchsorted(owners)
    items = context.lexicon.numbered(integers(first.whole[owners] + places * step.whole[owners]))
    return context.lexicon.values(
        context.lexicon.containers(LIST, owners, items, context.rows)
    ).only(valid)
