"""Meets goals with stored and guessed edges, giving each row once with its best score.

AND multiplies, a hidden variable takes its best value, OR is 1 - (1 - a)(1 - b), NOT is 1 - a.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kgplugin.algebra.expressions import Exists, Names
from kgplugin.algebra.patterns import Filter, Goal, Optional, Select, Union, bound_by
from kgplugin.arrays import contains
from kgplugin.engine.relational.conditions import filtered, odds_of
from kgplugin.engine.relational.joiner import Joiner, optionally
from kgplugin.engine.relational.planning import useful
from kgplugin.engine.search.frontier import Frontier
from kgplugin.engine.search.goals import flattened, is_closed, negates
from kgplugin.engine.search.guesser import Guesser
from kgplugin.engine.search.reach import Reach
from kgplugin.engine.search.steps import Steps
from kgplugin.engine.table import AGAINST, ORIGIN, Seed, Table
from kgplugin.engine.values.columns import NULL
from kgplugin.models.probability import HIGHEST

_ANSWER = "\0answer"


@dataclass(frozen=True)
class Searcher:
    joiner: Joiner
    guesser: Guesser
    subquery: Callable[[Select, Reach], Table]  # with its guesses
    reach: Reach

    def solve(
        self, goals: Sequence[Goal], table: Table, wanted: Names, outer: Sequence[Goal] = ()
    ) -> Table:
        steps = Steps(self.joiner, self.guesser, self.reach, wanted.union(table.columns))
        rest = useful(flattened(goals), {*wanted, *table.columns})
        return Frontier(steps, self._nested, rest, [table], wanted, list(outer)).solve()

    def doubt(self, goal: Filter, table: Table) -> Table:
        """Lowers the scores of stored rows by the chance that a negated link is only missing."""
        if not negates(goal):
            return table
        searcher = replace(self, reach=replace(self.reach, floor=0))
        odds = odds_of(goal.condition, table, self.joiner.evaluator, searcher._witnesses)
        against = {name: edges for name, edges in odds.evidence.items() if name.startswith(AGAINST)}
        return table.bind(against, odds.true.clip(min=1 - HIGHEST))

    def _nested(self, goal: Goal, table: Table, live: Names, around: Frontier) -> Table:
        searcher = replace(self, reach=around.steps.reach)
        match goal:
            case Filter(condition):
                searcher = replace(self, reach=replace(searcher.reach, floor=0))
                return filtered(condition, table, self.joiner.evaluator, searcher._witnesses)
            case Select():
                rows = self.subquery(goal, searcher.reach)
                return table.join(Table(rows.columns, np.nan_to_num(rows.scores, nan=1)))
            case Optional(goals, inputs):
                seed = Seed(table, inputs, scored=True)
                stored = self.joiner.solve(goals, seed.table, frozenset([ORIGIN]), True)
                found = seed.own(searcher.solve(goals, seed.table, live | {ORIGIN}))
                return optionally(goal, seed, found, stored)
        assert isinstance(goal, Union)
        outer = [other for other in (*around.goals, *around.outer) if other is not goal]
        return searcher._any_branch(goal, Seed(table, goal.names, scored=True), live, outer)

    def _witnesses(self, exists: Exists, table: Table, negated: bool) -> Table:
        if negated and not is_closed(exists):
            return self.joiner.evaluator.witnesses(exists, table)
        seed = Seed(table, exists.inputs, scored=not negated)
        searcher = replace(self, reach=Reach.everything_above(0)) if negated else self
        found = searcher.solve(exists.goals, seed.table, frozenset([ORIGIN]))
        return seed.witnesses(seed.own(found))

    def _any_branch(self, union: Union, seed: Seed, live: Names, outer: list[Goal]) -> Table:
        """Each branch proposes, and then scores the best of what only the others proposed."""
        reach, names = self.reach, (live & union.binds) | {ORIGIN}
        inner = replace(self, reach=replace(reach, floor=reach.floor / len(union.branches)))
        self.guesser.truncated, was_truncated = False, self.guesser.truncated
        found = [inner.solve(branch, seed.table, names, outer) for branch in union.branches]
        if self.guesser.truncated or reach.floor:
            found += self._completed(union, seed, names, found)
        self.guesser.truncated |= was_truncated
        table = seed.own(Table.stack(found))
        order, first = table.grouped(table.keys(names))
        starts = np.flatnonzero(first)
        missed = np.multiply.reduceat(1 - table.scores[order], starts) if len(starts) else starts
        scores = np.where(missed <= 0, 1, np.minimum(1 - missed, HIGHEST))
        merged = table.take(order[starts])
        # A sum of tiny chances would be lost in 1 - missed.
        return seed.extended(Table(merged.columns, np.maximum(scores, merged.scores)))

    def _completed(self, union: Union, seed: Seed, names: Names, found: list[Table]) -> list[Table]:
        every = Table.stack(found)
        keys = every.keys(names)
        best = every.bind({_ANSWER: keys}).best([_ANSWER])
        best = best.where(best.scores < seed.table.scores[best[ORIGIN]]).ranked()
        best = best.take(slice(None if self.reach.complete else 2 * self.reach.width))
        searcher, more = replace(self, reach=replace(self.reach, floor=0)), []
        for branch, own in zip(
            union.branches, np.split(keys, np.cumsum([*map(len, found)])), strict=False
        ):
            bound = bound_by(branch) & names
            missing = ~contains(np.sort(own), best[_ANSWER])
            for name in names - bound - seed.table.columns.keys():
                missing &= best[name] == NULL
            for name in bound:
                missing &= best[name] != NULL
            if missing.any():
                asked = best.where(missing)
                rows = seed.table.take(asked[ORIGIN]).bind({name: asked[name] for name in bound})
                more.append(searcher.solve(branch, rows, names))
        return more
