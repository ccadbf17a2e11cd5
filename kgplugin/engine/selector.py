"""Answers a select: every stored row, the best guesses for each anchor, then its modifiers."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from kgplugin.algebra.expressions import (
    EVIDENCE,
    PREDICTED,
    RESERVED,
    SCORE,
    Expression,
    Variable,
    mentioned,
)
from kgplugin.algebra.patterns import EDGE, Select, bound_by
from kgplugin.arrays import Ints, contains
from kgplugin.engine.evidence import evidence_of
from kgplugin.engine.relational.grouping import aggregated, keys_of
from kgplugin.engine.relational.joiner import Joiner
from kgplugin.engine.run import Run
from kgplugin.engine.search.anchors import ANCHOR, Anchored
from kgplugin.engine.search.goals import is_exact
from kgplugin.engine.search.guesser import Guesser
from kgplugin.engine.search.reach import Reach
from kgplugin.engine.search.searcher import Searcher
from kgplugin.engine.search.whole import needs_a_tree, refusal
from kgplugin.engine.table import UNIT, Table
from kgplugin.engine.values.columns import booleans, doubles
from kgplugin.engine.values.comparing import ranks

_KEY = "\0key"


@dataclass(frozen=True)
class Wishes:
    top: int
    min_score: float | None = None
    beam: int | None = None
    cqd: str | None = None
    keep_all: bool = False  # whether to return all that the search for `top` rows finds


@dataclass
class Hidden:
    """Rows that a LIMIT cut off."""

    predicted: int = 0
    stored: int = 0  # because guesses sort before them


class Selector:
    """Without a guesser, it answers as the database would."""

    def __init__(
        self, run: Run, guesser: Guesser | None, wishes: Wishes, sample: bool = False
    ) -> None:
        self._run, self._wishes, self._sample = run, wishes, sample
        self._plain = self._joiner = Joiner(run, cache(self._stored_subquery))
        self._evaluator, self._searcher = self._plain.evaluator, None
        self.hidden = Hidden()
        if guesser:
            lenient = replace(self._plain, stage="predicted", strict=False)
            reach = Reach.of(run.terms.entities, wishes.top, wishes.min_score or 0, wishes.beam)
            self._searcher = Searcher(lenient, guesser, cache(self._guessed_subquery), reach)
            self._joiner = replace(self._plain, doubt=self._searcher.doubt)

    def rows(self, select: Select) -> Table:
        stored, searcher = self._stored(select), self._searcher_for(select)
        table = self._passing(select, stored)
        if not searcher or select.groups is not None:
            return self._finished(select, table)
        top = None if self._wishes.keep_all else self._wishes.top
        guesses = self._guesses(select, stored, searcher, top)
        rows = self._finished(select, Table.stack([table, guesses]))
        if select.limit and select.order:
            kept = np.count_nonzero(~rows.guessed())
            self.hidden.stored = max(0, len(self._finished(select, table)) - int(kept))
        return rows

    def _stored_subquery(self, select: Select) -> Table:
        table = self._finished(select, self._passing(select, self._stored(select)))
        return table.keeping(select.columns)

    def _guessed_subquery(self, select: Select, reach: Reach) -> Table:
        """Guesses take only the room that the stored rows leave, so both passes agree on those."""
        rows, searcher = self._joiner.subquery(select), self._searcher_for(select)
        if not searcher or select.groups is not None:
            return rows
        guesses = self._guesses(select, self._stored(select), replace(searcher, reach=reach), None)
        if (limit := self._count(select.limit)) is not None:
            room = limit - len(rows)
            self.hidden.predicted += max(0, min(len(guesses), self._wishes.top) - room)
            guesses = guesses.take(slice(room))
        return Table.stack([rows, guesses.keeping(select.columns)])

    def _searcher_for(self, select: Select) -> Searcher | None:
        return None if all(is_exact(self._run, goal) for goal in select.goals) else self._searcher

    def _stored(self, select: Select) -> Table:
        """With its columns, but before its conditions and modifiers."""
        if select.groups is not None:
            return self._projected(select, self._grouped(select))
        table = self._joiner.solve(select.goals, UNIT, select.reads, select.distinct)
        return self._projected(select, table)

    def _grouped(self, select: Select) -> Table:
        joiner = self._joiner if SCORE in select.reads else self._plain
        table, floor = joiner.solve(select.goals, UNIT, select.reads), self._wishes.min_score
        if floor is not None and (searcher := self._searcher_for(select)):
            if searcher.guesser.trees and needs_a_tree(searcher, select.goals):
                raise refusal("cannot count the rows above a score")
            names = frozenset(n for n in bound_by(select.goals) if not n.startswith(EDGE))
            everything = replace(searcher, reach=Reach.everything_above(floor))
            found = everything.solve(select.goals, UNIT, names | select.reads)
            table = Table.stack([table, found.where(found.guessed())])
        table = self._meeting(select.scored, self._marked(select, table))
        return aggregated(self._evaluator, select, table)

    def _marked(self, select: Select, table: Table) -> Table:
        """With the columns that speak of each row's score, if the select reads them."""
        lexicon, marks = self._run.lexicon, {}
        if SCORE in select.reads:
            marks[SCORE] = lexicon.numbered(doubles(table.scores, ~np.isnan(table.scores)))
        if PREDICTED in select.reads:
            marks[PREDICTED] = lexicon.numbered(booleans(table.guessed()))
        if EVIDENCE in select.reads:
            marks[EVIDENCE] = lexicon.of_python(evidence_of(lexicon, table))
        return table.bind(marks)

    def _projected(self, select: Select, table: Table, lenient: bool = False) -> Table:
        table, evaluator = self._marked(select, table), replace(self._evaluator, strict=not lenient)
        for name, value in select.columns.items():
            table = (
                table
                if value == Variable(name)
                else table.bind({name: evaluator.terms(value, table)})
            )
        return table

    def _passing(self, select: Select, table: Table) -> Table:
        waiting = select.scored if select.groups is None else ()
        return self._meeting(waiting + select.having, table)

    def _meeting(self, conditions: tuple[Expression, ...], table: Table) -> Table:
        for condition in conditions:
            table = table.where(self._evaluator.truth(condition, table).true)
        return table

    def _keys(self, select: Select, table: Table, scored: bool = True) -> Ints:
        columns = select.columns.items()
        names = [n for n, value in columns if scored or mentioned([value]).isdisjoint(RESERVED)]
        return keys_of(self._run, [table[name] for name in names], len(table))

    def _guesses(self, select: Select, stored: Table, searcher: Searcher, top: int | None) -> Table:
        """The `top` of each anchor, best first."""
        anchored = Anchored.of(searcher, select, self._sample)
        guesses = anchored.search(searcher, self._wishes.top, partial(self._new, select, stored))
        if top is not None:
            order, first = guesses.grouped(guesses[ANCHOR])
            places = np.arange(len(order)) - np.flatnonzero(first)[first.cumsum() - 1]
            guesses = guesses.take(order[places < top])
        if len(anchored.anchors) > 1:
            guesses = guesses.best_by(self._keys(select, guesses, scored=False))
        return guesses.ranked()

    def _new(self, select: Select, stored: Table, guesses: Table) -> Table:
        """Each anchor's best row for each projection that no stored row has."""
        guesses = self._projected(select, guesses, lenient=True)
        both = Table.stack([part.keeping(select.columns) for part in (stored, guesses)])
        old, keys = np.split(self._keys(select, both, scored=False), [len(stored)])
        guesses = guesses.bind({_KEY: keys}).where(~contains(np.sort(old), keys))
        return self._passing(select, guesses.best([ANCHOR, _KEY]))

    def _finished(self, select: Select, table: Table) -> Table:
        run = self._run
        if select.order:
            keys = [
                ranks(run.lexicon, self._evaluator.values(ordering.value, table), run.language)
                * (-1 if ordering.descending else 1)
                for ordering in reversed(select.order)
            ]
            table = table.take(np.lexsort(keys))
        if select.distinct and len(table) > 1:
            table = table.best_by(self._keys(select, table))
        start = self._count(select.offset) or 0
        stop = None if (limit := self._count(select.limit)) is None else start + limit
        self.hidden.predicted += (
            0 if stop is None else int(table.take(slice(stop, None)).guessed().sum())
        )
        return table.take(slice(start, stop))

    def _count(self, count: Expression | None) -> int | None:
        if count is None:
            return None
        (value,) = self._run.lexicon.plain(self._evaluator.terms(count, UNIT))
        if type(value) is not int or value < 0:
            at = max(
                self._run.query.text.upper().rfind(word) for word in ("LIMIT", "SKIP", "OFFSET")
            )
            raise self._run.error(
                at, f"SKIP and LIMIT take a count from 0, not {value!r}. Give one."
            )
        return value
