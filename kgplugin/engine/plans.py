"""Describes the steps that a run took."""

from typing import Any

from kgplugin.algebra import patterns
from kgplugin.algebra.patterns import Goal, Step, label_of
from kgplugin.engine.limits import cost_of
from kgplugin.engine.run import Run
from kgplugin.graph.names import local_name

COLUMNS = ["stage", "step", "rows", "questions", "cost"]


def _steps(steps: tuple[Step, ...]) -> tuple[str, str, str]:
    names = dict.fromkeys(local_name(step.relation or "any") for step in steps)
    ways = {step.inverse for step in steps}
    return "<" * (ways == {True}), "|".join(names), ">" * (ways == {False})


def _describe(goal: Goal | str) -> str:
    match goal:
        case str():
            return goal
        case patterns.Link(head, tail, steps=steps):
            left, names, right = _steps(steps)
            return f"{label_of(head)} {left}-[{names}]-{right} {label_of(tail)}"
        case patterns.Repeat(head, tail, least=least, most=most):
            lengths = f"{least} or more" if most is None else f"{least} to {most}"
            return f"{label_of(head)} to {label_of(tail)} in {lengths} stored steps"
        case patterns.IsNode(name, kind):
            return f"{label_of(name)} is a {kind.id if kind else 'node'}"
        case patterns.HasValue(name, key=key):
            return f"{label_of(name)} by its {key.id}"
    names = ", ".join(sorted({label_of(n) for n in goal.needs | goal.binds} - {""}))
    word = {patterns.Data: "values", patterns.Select: "subquery"}.get(type(goal))
    return f"{word or type(goal).__name__.lower()} {names}".rstrip()


def plan_of(run: Run, scanned: int) -> list[dict[str, Any]]:
    """A question looks at `scanned` entities."""
    rows = [
        (stage, _describe(step), e.rows, e.questions, cost_of(e.questions, scanned))
        for (stage, step), e in run.log.items()
        if not isinstance(step, patterns.Is)
    ]
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]
