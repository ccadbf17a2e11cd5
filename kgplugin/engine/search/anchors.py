"""Searches for each row of VALUES or UNWIND apart, so that batching changes no answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kgplugin.algebra.expressions import Names
from kgplugin.algebra.patterns import Bind, Data, Goal, Link, Select, Unwind, bound_by
from kgplugin.arrays import Ints, distinct
from kgplugin.engine.limits import NARROW
from kgplugin.engine.search.goals import domain, flattened, is_exact
from kgplugin.engine.search.searcher import Searcher
from kgplugin.engine.search.whole import needs_a_tree, solve_whole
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
    def of(cls, searcher: Searcher, select: Select, sample: bool) -> "Anchored":
        goals, given = flattened(select.goals), list[Goal]()
        for goal in goals:
            gives = isinstance(goal, Data | Unwind) or (isinstance(goal, Bind) and not goal.lenient)
            given += [goal] * (gives and goal.needs <= bound_by(given))
        names, rest = bound_by(given), [goal for goal in goals if goal not in given]
        anchors = searcher.joiner.solve(tuple(given), UNIT, names, True).best(names)
        _check_count(len(anchors))
        for name in (name for name in select.anchors if name not in names):
            values = _fitting(searcher, name, rest, frozenset(anchors.columns))
            _check_count(len(anchors) * len(values))
            anchors = anchors.join(Table.of({name: values}))
        return cls(anchors, rest, select.reads, sample)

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
        known, trees = self.anchors.take(slice(anchor, anchor + 1)), searcher.guesser.trees
        if trees and needs_a_tree(searcher, self.goals):
            rows = solve_whole(searcher, trees, self.goals, known, self.wanted)
        else:
            rows = searcher.solve(self.goals, known, self.wanted)
        rows = rows.where(rows.guessed()).ranked()
        if len(self.anchors) > 1 and not searcher.reach.complete:
            rows = rows.take(slice(8 * searcher.reach.width))
        return rows.bind({ANCHOR: np.full(len(rows), anchor)})


def _check_count(anchors: int) -> None:
    if anchors > MOST_ANCHORS:
        raise QueryError(
            f"The query has {anchors:,} anchors to predict for, and the limit is "
            f"{MOST_ANCHORS:,}. Split its VALUES or UNWIND, if it has any. {NARROW}"
        )


def _fitting(searcher: Searcher, name: str, goals: list[Goal], bound: Names) -> Ints:
    """The entities that could give a row, each as if a caller had written it in."""
    run = searcher.joiner.run
    exact = [goal for goal in goals if is_exact(run, goal)]
    allowed = domain(searcher.joiner, name, goals, exact, UNIT, bound)
    entities = run.facts.entities if allowed is None else distinct(allowed)
    for link in goals:
        if isinstance(link, Link) and link not in exact and name in link.ends:
            entities = searcher.guesser.fitting(link, link.ends.index(name), entities)
    return entities
