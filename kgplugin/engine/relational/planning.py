"""Chooses the next goal of a conjunction, by the rows that it would give."""

from collections.abc import Callable, Sequence

import numpy as np

from kgplugin.algebra.patterns import (
    Bind,
    Data,
    Filter,
    Goal,
    HasValue,
    Is,
    IsNode,
    Link,
    Optional,
    Repeat,
    Select,
    Union,
    Unwind,
    bound_by,
)
from kgplugin.engine.relational.conditions import patterns_in
from kgplugin.engine.run import Run
from kgplugin.engine.table import Table
from kgplugin.engine.values.columns import NULL

_USUAL_FAN = 8  # rows for each input, of a goal whose size is not known beforehand


def useful(goals: Sequence[Goal], known: set[str]) -> list[Goal]:
    """Without the computing of values that nothing reads. `known` is what is bound or wanted."""
    kept = list(goals)
    for goal in reversed(goals):
        if isinstance(goal, Bind) and goal.name not in known:
            others = [other for other in kept if other is not goal]
            kept = kept if any(goal.name in other.names for other in others) else others
    return kept


def is_test(goal: Goal, bound: Callable[[str], bool]) -> bool:
    """Whether, once it is ready, it adds no row."""
    if isinstance(goal, Is | IsNode | HasValue):
        return bound(goal.name)
    return isinstance(goal, Filter | Bind)


def size_of(run: Run, goal: Goal, table: Table) -> tuple[bool, int]:
    """Whether it starts from nothing that is known, and about how many rows it gives."""
    columns, rows = table.columns, len(table)
    touches = not goal.binds.isdisjoint(columns)
    match goal:
        case Is() | IsNode():
            return len(run.among(goal)) > 1, rows * len(run.among(goal))
        case Link(head, tail) if head in columns or tail in columns:
            side = head not in columns
            near, far = columns[goal.ends[side]], columns.get(goal.ends[not side])
            return False, int(run.pairs(goal).sizes(side, near, far).sum())
        case Link():
            return not touches, len(run.pairs(goal).edges) * (1 if touches else rows)
        case Data():
            return not touches and rows > 1, rows * (1 if touches else len(goal.rows))
        case Select():
            return not touches and rows > 1, rows * (touches or (rows > 1 and run.terms.entities))
        case HasValue() | Unwind():
            return False, rows * 2
        case Union(branches) if not touches:
            starts = [
                min((size_of(run, g, table) for g in goals if _generates(g)), default=(False, rows))
                for goals in branches
            ]
            return any(loose for loose, _ in starts), _USUAL_FAN * sum(size for _, size in starts)
        case Repeat() | Union():
            return not touches, rows * _USUAL_FAN * (1 if touches else run.terms.count)
    return False, np.iinfo(np.int64).max  # an optional pattern waits for the joins


def _generates(goal: Goal) -> bool:
    return not (goal.needs or isinstance(goal, Filter | Bind | Optional))


def next_goal(run: Run, goals: list[Goal], table: Table) -> Goal:
    ready = [goal for goal in goals if goal.needs <= table.columns.keys()]
    if len(ready) == 1:
        return ready[0]
    if not table.columns and isinstance(ready[0], Select | Unwind):
        return ready[0]  # the order of its rows may matter
    for goal in ready:
        if isinstance(goal, Is) and len(run.among(goal)) == 1:
            return goal
    if tests := [goal for goal in ready if is_test(goal, table.columns.__contains__)]:
        return min(tests, key=_dearness)
    return min(ready, key=lambda goal: size_of(run, goal, table))


def _dearness(test: Goal) -> int:
    """A value is computed only for the rows that the conditions leave, since it may fail."""
    if isinstance(test, Filter):
        return 2 if any(patterns_in(test.condition)) else 1
    return 3 if isinstance(test, Bind) else 0


def by_what_is_bound(goal: Goal, table: Table, rest: Sequence[Goal]) -> list[Table]:
    """A name that a union left null is still to be bound, so its rows go on apart."""
    if not (isinstance(goal, Union) or (isinstance(goal, Bind) and goal.lenient)):
        return [table]
    tables = [table]
    for name in goal.binds & bound_by(rest) & table.columns.keys():
        if (table[name] == NULL).any():
            free = [part.where(part[name] == NULL) for part in tables]
            tables = [part.where(part[name] != NULL) for part in tables]
            tables += [part.without(name) for part in free]
            tables = [part for part in tables if len(part)]
    return tables
