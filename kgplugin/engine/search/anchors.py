"""Searches for each row of VALUES or UNWIND apart, so that batching changes no answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kgplugin.algebra.expressions import Names
from kgplugin.algebra.patterns import Bind, Data, Goal, Select, Unwind, bound_by
from kgplugin.engine.relational.joiner import Joiner
from kgplugin.engine.search.goals import flattened
from kgplugin.engine.search.searcher import Searcher
from kgplugin.engine.table import UNIT, Table
from kgplugin_connectors.errors import QueryError

MOST_ANCHORS = 10_000
ANCHOR = "\0anchor"
_SAMPLED = 50  # anchors, for an estimate
_WIDENINGS = 2


@dataclass(frozen=True)
class Anchored:
    anchors: Table
    goals: list[Goal]
    wanted: Names
    sample: bool

    @classmethod
    def of(cls, joiner: Joiner, select: Select, sample: bool) -> "Anchored":
        goals, given = flattened(select.goals), list[Goal]()
        for goal in goals:
            gives = isinstance(goal, Data | Unwind) or (isinstance(goal, Bind) and not goal.lenient)
            given += [goal] * (gives and goal.needs <= bound_by(given))
        names = bound_by(given)
        anchors = joiner.solve(tuple(given), UNIT, names, True).best(names)
        if len(anchors) > MOST_ANCHORS:
            raise QueryError(
                f"The query has {len(anchors):,} combinations of VALUES or UNWIND to predict for, "
                f"and the limit is {MOST_ANCHORS:,}. Split it, or use --top 0."
            )
        return cls(anchors, [goal for goal in goals if goal not in given], select.reads, sample)

    def search(self, searcher: Searcher, enough: int, sift: Callable[[Table], Table]) -> Table:
        """Guessed rows, numbered by ANCHOR. If too few of an anchor's last, it looks wider."""
        count, guesser = len(self.anchors), searcher.guesser
        stride = count // _SAMPLED + 1 if self.sample else 1
        waiting, done = np.arange(0, count, stride), []
        outer = guesser.truncated, guesser.lost, guesser.weight
        guesser.weight *= stride
        for left in reversed(range(1 if self.sample else _WIDENINGS + 1)):
            found, (again, lost) = [], np.zeros((2, count), bool)
            for anchor in waiting.tolist():
                guesser.truncated = guesser.lost = False
                found.append(self._one(searcher, anchor))
                again[anchor], lost[anchor] = guesser.truncated and left, guesser.lost
            new = sift(chosen := Table.stack(found))
            before, after = (np.bincount(t[ANCHOR], minlength=count) for t in (chosen, new))
            again &= (after < enough) & (lost | (after < before)) & (not searcher.reach.complete)
            done.append(new.where(~again[new[ANCHOR]]))
            if not len(waiting := np.flatnonzero(again)):
                break
            searcher = replace(searcher, reach=searcher.reach.wider())
        guesser.truncated, guesser.lost, guesser.weight = outer
        return Table.stack(done)

    def _one(self, searcher: Searcher, anchor: int) -> Table:
        rows = searcher.solve(self.goals, self.anchors.take(slice(anchor, anchor + 1)), self.wanted)
        rows = rows.where(rows.guessed()).ranked()
        if len(self.anchors) > 1 and not searcher.reach.complete:
            rows = rows.take(slice(8 * searcher.reach.width))
        return rows.bind({ANCHOR: np.full(len(rows), anchor)})
