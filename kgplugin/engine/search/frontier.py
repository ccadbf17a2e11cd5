"""One conjunction's search. What is bound so far stands in tables that no goal joins yet.

Variables are bound one at a time, from the anchors outwards, so that a tree's branches stay apart
until they meet.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Protocol

import numpy as np

from kgplugin.algebra.expressions import Names
from kgplugin.algebra.patterns import (
    Data,
    Filter,
    Goal,
    HasValue,
    Is,
    Link,
    Optional,
    Select,
    Union,
    Unwind,
    label_of,
    names_of,
)
from kgplugin.arrays import Bools, Ints, distinct
from kgplugin.engine.relational.planning import by_what_is_bound, is_test, size_of
from kgplugin.engine.search.goals import domain, is_exact
from kgplugin.engine.search.steps import Arrival, Steps
from kgplugin.engine.table import NOTHING, UNIT, Table

_FEW = 8  # a value that more entities share filters, rather than anchors
_MOST_CROSSED = 1_000_000
_ROW = "\0row"


class Nested(Protocol):
    """Meets a goal that holds patterns of its own."""

    def __call__(self, goal: Goal, table: Table, live: Names, around: "Frontier") -> Table: ...


@dataclass
class Frontier:
    steps: Steps
    nested: Nested
    goals: list[Goal]
    parts: list[Table]
    wanted: Names
    outer: list[Goal]  # what waits beyond the unions being searched

    def __post_init__(self) -> None:
        self._joiner, self._run = self.steps.joiner, self.steps.joiner.run
        self._exact = [goal for goal in (*self.goals, *self.outer) if is_exact(self._run, goal)]

    def solve(self) -> Table:
        while self.goals and all(map(len, self.parts)):
            goal, table = self._move()
            table = table.best(self.wanted | names_of(self.goals))
            # The cut waits for the goals that only lower or remove rows.
            if not any(self._is_pending(g, table) for g in self.goals):
                table = self.steps.cut(table)
            self._run.note("predicted", goal, len(table))
            if isinstance(goal, Goal) and (split := by_what_is_bound(goal, table, self.goals)) != [
                table
            ]:
                rest = (replace(self, goals=self.goals[:], parts=[*self.parts, t]) for t in split)
                return Table.stack([frontier.solve() for frontier in rest]).best(self.wanted)
            self.parts.append(table)
        if not all(map(len, self.parts)):
            return NOTHING
        return self.steps.cut(self._crossed(self.parts).best(self.wanted))

    def _is_pending(self, goal: Goal, table: Table) -> bool:
        names = goal.ends if isinstance(goal, Link) else goal.needs | goal.binds
        return all(name in table.columns for name in names)

    def _holder(self, name: str) -> Table | None:
        return next((part for part in self.parts if name in part.columns), None)

    def _holders(self, names: Iterable[str]) -> list[Table]:
        return [part for part in self.parts if not part.columns.keys().isdisjoint(names)]

    def _crossed(self, parts: list[Table]) -> Table:
        if math.prod(map(len, parts)) > _MOST_CROSSED:
            narrow = replace(
                self.steps.reach, rows=max(self.steps.reach.width, self.steps.reach.beam)
            )
            parts = [replace(self.steps, reach=narrow).cut(part) for part in parts]
        return reduce(Table.join, parts or [UNIT])

    def _taken(self, names: Iterable[str]) -> Table:
        """Removes and joins the tables that have any of the names."""
        holders = self._holders(names)
        self.parts = [part for part in self.parts if part not in holders]
        return holders[0] if len(holders) == 1 else self._crossed(holders)

    def _meet(self, goal: Goal) -> tuple[Goal, Table]:
        self.goals.remove(goal)
        live = self.wanted | names_of(self.goals)
        table = self._taken(goal.needs | goal.binds)
        if goal in self._exact and not isinstance(goal, Select):
            met = self._joiner.apply(goal, table, live, True)
            self.steps.guesser.lost |= len(met) < len(table)
            return goal, met
        self.steps.guesser.lost |= isinstance(goal, Filter)
        return goal, self.nested(goal, table, live, self)

    def _move(self) -> tuple[Goal | str, Table]:
        bound = {name for part in self.parts for name in part.columns}
        ready = [goal for goal in self.goals if goal.needs <= bound]
        exact = [goal for goal in ready if goal in self._exact]
        links = [goal for goal in ready if isinstance(goal, Link) and goal not in exact]
        for goal in ready:
            if self._is_early(goal, goal in exact, bound):
                return self._meet(goal)
        if closed := [link for link in links if bound.issuperset(link.ends)]:
            return self._close(min(closed, key=self._fewest_rows))
        if name := self._next_variable(links, bound):
            return self._expand(name, [link for link in links if name in link.ends], bound)
        for goal in ready:
            if isinstance(goal, Union) and goal not in exact and self._is_anchored(goal, bound):
                return self._meet(goal)
        moves = {goal: self._size(goal) for goal in exact if not is_test(goal, bound.__contains__)}
        spreading = [goal for goal in moves if any(len(p) > 1 for p in self._holders(goal.binds))]
        if links and not spreading:
            return self._start(links)
        if moves:
            return self._meet(min(spreading or moves, key=moves.__getitem__))
        return self._meet(min(ready, key=lambda goal: isinstance(goal, Optional | Filter)))

    def _size(self, goal: Goal) -> tuple[bool, int]:
        holders = self._holders(goal.needs | goal.binds)
        return size_of(self._run, goal, max(holders, key=len, default=UNIT))

    def _is_early(self, goal: Goal, exact: bool, bound: set[str]) -> bool:
        """Whether it anchors the search, or is exact and cheap."""
        if isinstance(goal, Data | Select | Unwind):
            return True
        if not exact:
            return False
        holders = self._holders(goal.needs | goal.binds)
        if sum(len(part) > 1 for part in holders) > 1:
            return False
        if isinstance(goal, Is) or is_test(goal, bound.__contains__):
            return True
        if isinstance(goal, HasValue):
            return bool(goal.needs) or len(self._joiner.apply(goal, UNIT, goal.names, True)) <= _FEW
        rows = max(map(len, holders), default=0)
        return (
            isinstance(goal, Link)
            and bool(holders)
            and (bound.issuperset(goal.ends) or self._size(goal)[1] <= _FEW * rows)
        )

    def _is_anchored(self, union: Union, bound: set[str]) -> bool:
        return not union.binds.isdisjoint(bound) or not size_of(self._run, union, UNIT)[0]

    def _fewest_rows(self, link: Link) -> int:
        return min(map(len, self._holders(link.ends)))

    def _close(self, link: Link) -> tuple[Link, Table]:
        self.goals.remove(link)
        heads, tails = (self._holder(name) for name in link.ends)
        assert heads is not None
        assert tails is not None
        self.parts = [part for part in self.parts if part not in (heads, tails)]
        is_apart = heads is not tails
        table = self.steps.bridge(link, heads, tails) if is_apart else self.steps.check(link, heads)
        return link, self._used_once(link, table)

    def _used_once(self, link: Link, table: Table) -> Table:
        rivals = self._holders(link.apart)
        return self._joiner.apart(link, table.join(self._taken(link.apart)) if rivals else table)

    def _next_variable(self, links: list[Link], bound: set[str]) -> str | None:
        """A variable waits for its other neighbours, so that branches meet before a cut."""
        reachable = (n for link in links if not bound.isdisjoint(link.ends) for n in link.ends)

        def waits(name: str) -> float:
            unbound = (link for link in links if bound.isdisjoint(link.ends))
            return sum(name in link.ends for link in unbound) + (name in self.wanted) / 2

        return min((name for name in reachable if name not in bound), key=waits, default=None)

    def _domain(self, name: str) -> Ints | None:
        single = [part for part in self.parts if len(part) == 1]
        known = Table.of({n: terms for part in single for n, terms in part.columns.items()}, 1)
        others = frozenset(n for part in self.parts if len(part) > 1 for n in part.columns)
        return domain(self._joiner, name, [*self.goals, *self.outer], self._exact, known, others)

    def _expand(self, name: str, links: list[Link], bound: set[str]) -> tuple[Goal | str, Table]:
        arrivals = [
            Arrival(link, side, table)
            for link in links
            for side in (0, 1)
            if (table := self._holder(link.ends[side])) is not None
        ]
        allowed = self._domain(name)
        among: Bools | None = None if allowed is None else self._run.facts.marked(allowed)
        unions = [
            goal
            for goal in self.goals
            if isinstance(goal, Union) and name in goal.binds and goal.needs <= bound
            if goal not in self._exact and self._is_anchored(goal, bound)
        ]
        first, table = arrivals[0], arrivals[0].table
        if self.steps.reach.complete or len(arrivals) + len(unions) == 1:
            self.goals.remove(first.link)
            self.parts.remove(table)
            return first.link, self._used_once(first.link, self.steps.follow(first, among))
        step = f"candidates for {label_of(name)}"
        if not unions and all(a.table is table and not a.has_one_source for a in arrivals):
            self.parts.remove(table)  # a cycle: each link proposes, and then all are checked
            found = []
            for arrival in arrivals:
                rows = Table(table.columns | {_ROW: np.arange(len(table))}, table.scores)
                found.append(self.steps.cut(self.steps.follow(replace(arrival, table=rows), among)))
            pairs = Table.stack(found).best([_ROW, name])
            return step, table.take(pairs[_ROW]).bind({name: pairs[name]})
        others = [
            self.nested(union, self._crossed(self._holders(union.names)), frozenset([name]), self)
            for union in unions
        ]
        return step, Table.of({name: self.steps.candidates(arrivals, others, among)})

    def _start(self, links: list[Link]) -> tuple[str, Table]:
        """With no anchor, starts from the variable that its types and filters leave the fewest."""
        options = []
        domains = {name: self._domain(name) for name in {n for link in links for n in link.ends}}
        for link in links:
            for side, name in enumerate(link.ends):
                allowed = domains[name]
                entities = self._run.facts.entities if allowed is None else distinct(allowed)
                options.append((name, self.steps.guesser.fitting(link, side, entities)))
        name, entities = min(options, key=lambda option: len(option[1]))
        if len(entities) > self.steps.reach.sources:
            self.steps = replace(self.steps, reach=self.steps.reach.unanchored())
        return f"every fitting {label_of(name)}", Table.of({name: entities})
