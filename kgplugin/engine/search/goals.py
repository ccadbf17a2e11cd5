"""Which goals can be predicted, and what the exact ones leave for a variable."""

from collections.abc import Iterator, Sequence

from kgplugin.algebra.expressions import RESERVED, Exists, Names, Variable
from kgplugin.algebra.patterns import (
    Bind,
    Filter,
    Goal,
    Goals,
    HasValue,
    Is,
    IsNode,
    Link,
    Optional,
    Select,
    Union,
    bound_by,
    everything_in,
)
from kgplugin.arrays import Ints
from kgplugin.engine.relational.conditions import patterns_in
from kgplugin.engine.relational.joiner import Joiner
from kgplugin.engine.run import Run
from kgplugin.engine.table import Table


def flattened(goals: Sequence[Goal]) -> list[Goal]:
    """A search wants each row once, so EXISTS and plain subqueries are just more goals."""
    flat: list[Goal] = []
    for goal in goals:
        if isinstance(goal, Filter) and isinstance(goal.condition, Exists):
            flat += flattened(goal.condition.goals)
        elif isinstance(goal, Select) and _is_plain(goal):
            flat += flattened(goal.goals)
            flat += [Bind(n, value) for n, value in goal.columns.items() if value != Variable(n)]
        else:
            flat.append(goal)
    return flat


def _is_plain(select: Select) -> bool:
    cuts = select.offset or select.limit or select.having
    return select.groups is None and not cuts and select.reads.isdisjoint(RESERVED)


def is_closed(exists: Exists) -> bool:
    """Whether the ends of its links are all bound outside it, or are constants."""
    parts = list(everything_in(exists.goals))
    given = exists.inputs | {p.name for p in parts if isinstance(p, Is | HasValue | Bind)}
    return all(given.issuperset(part.ends) for part in parts if isinstance(part, Link))


def predicted_patterns(goal: Filter) -> Iterator[tuple[Exists, bool]]:
    return (
        (e, negated) for e, negated in patterns_in(goal.condition) if not negated or is_closed(e)
    )


def negates(goal: Goal) -> bool:
    """Whether a guess can lower the score of a row that meets it."""
    if isinstance(goal, Filter):
        return any(n or any(map(negates, e.goals)) for e, n in predicted_patterns(goal))
    return any(negates(part) for goals in goal.inner for part in goals)


def is_exact(run: Run, goal: Goal) -> bool:
    match goal:
        case Link():
            return not run.pairs(goal).directed
        case Filter():
            return all(is_exact(run, g) for e, _ in predicted_patterns(goal) for g in e.goals)
        case Union() | Optional() | Select():
            return all(is_exact(run, part) for goals in goal.inner for part in goals)
    return True


def _only_narrows(goal: Goal) -> bool:
    """Whether no guess can let through a row that the stored facts stop."""
    return isinstance(goal, Filter) and all(negated for _, negated in patterns_in(goal.condition))


def domain(
    joiner: Joiner,
    name: str,
    goals: Sequence[Goal],
    exact: Sequence[Goal],
    known: Table,
    open_: Names,
) -> Ints | None:
    """The entities that types, filters and other exact goals leave for a variable, if any do.

    `known` is one row of what is bound. `open_` is what is bound to several values.
    """
    guessed = bound_by([goal for goal in goals if goal not in exact])
    blocked = (open_ | guessed) - {name} - known.columns.keys()
    usable = [g for g in goals if g in exact or _only_narrows(g)]
    usable = [
        g for g in usable if blocked.isdisjoint(g.needs | g.binds) and not isinstance(g, Select)
    ]
    chosen, reached = list[Goal](), {name}
    while near := [
        g for g in usable if g not in chosen and not reached.isdisjoint(g.needs | g.binds)
    ]:
        chosen += near
        reached |= {n for goal in near for n in goal.needs | goal.binds} - known.columns.keys()
    while unmet := [g for g in chosen if not g.needs <= {name, *known.columns, *bound_by(chosen)}]:
        chosen = [goal for goal in chosen if goal not in unmet]
    if all(isinstance(goal, Bind) and goal.name != name for goal in chosen):
        return None
    limits: Goals = (*chosen, IsNode(name))
    return joiner.solve(limits, known, frozenset([name]), True)[name]
