"""Paths of any length over the stored facts."""

from collections.abc import Iterator

import numpy as np

from kgplugin.algebra.patterns import Link, Repeat
from kgplugin.arrays import Ints, contains, distinct, expand
from kgplugin.engine.limits import check_rows
from kgplugin.engine.relational.evaluator import Solve
from kgplugin.engine.run import Run
from kgplugin.engine.table import Table
from kgplugin.engine.values.columns import NULL

_FROM, _TO, _BY = "\0from", "\0to", "\0by"


def repeated(run: Run, solve: Solve, goal: Repeat, table: Table, by_pairs: bool) -> Table:
    """With `by_pairs`, one path is enough for each pair of ends."""
    options = [(distinct(table[n]), side) for side, n in enumerate(goal.ends) if n in table.columns]
    nodes = run.facts.nodes if run.is_rdf else run.facts.entities
    starts, side = min(options, key=lambda option: len(option[0]), default=(nodes, 0))
    if run.constant_names.isdisjoint(goal.ends):  # a constant reaches itself, stored or not
        starts = starts[contains(nodes, starts)]
    trails = goal.trail and not (by_pairs and _reach_is_enough(goal))
    parts, rows = [], 0
    for length, part in enumerate(_walk(run, solve, goal, starts, side, trails)):
        check_rows(rows := rows + len(part))
        parts += [part] * (length >= goal.least)
        if length == goal.most:
            break
    found = Table.stack(parts if goal.most is None or goal.least <= goal.most else [])
    names = goal.ends[side], goal.ends[1 - side], goal.edge
    columns = zip(names, (found[_FROM], found[_TO], found[_BY]), strict=True)
    return table.join(Table.of({}, len(found)).unify(columns))


def _reach_is_enough(goal: Repeat) -> bool:
    """A shortest walk uses no edge twice, unless it may turn back along one."""
    ways = {step.inverse for link in goal.body if isinstance(link, Link) for step in link.steps}
    return goal.least <= 1 and len(ways) == 1 and not goal.apart


def _walk(
    run: Run, solve: Solve, goal: Repeat, starts: Ints, side: int, trails: bool
) -> Iterator[Table]:
    """The paths of each length: all `trails`, or else one for each pair not met before."""
    book, span = run.lexicon.edges, max(run.terms.count, int(starts.max(initial=0)) + 1)
    paths = Table.of({_FROM: starts, _TO: starts, _BY: np.full(len(starts), NULL)})
    seen, used = starts[: len(starts) * (goal.least == 0)] * (span + 1), list[Ints]()
    near, far = (goal.end, goal.start) if side else (goal.start, goal.end)
    while True:
        yield paths
        if not len(paths):
            return
        seed = Table.of({near: distinct(paths[_TO])})
        steps = solve(goal.body, seed, frozenset([near, far]), not trails)
        steps = steps.take(np.argsort(steps[near], kind="stable"))
        first, last = (
            steps[near].searchsorted(paths[_TO]),
            steps[near].searchsorted(paths[_TO], "right"),
        )
        check_rows(int((last - first).sum()) * (1 + len(used) // 8))
        rows, places = expand(first, last)
        edges = [terms for _, terms in sorted(steps.evidence.items())] or [steps[_BY]]
        if trails:
            kept = np.flatnonzero(
                np.all([edges[0][places] != u[rows] for u in used] or [rows >= 0], 0)
            )
            used = [*(column[rows[kept]] for column in used), edges[0][places[kept]]]
        else:
            keys, kept = np.unique(
                paths[_FROM][rows] * span + steps[far][places], return_index=True
            )
            new = ~contains(seen, keys)
            kept, seen = kept[new], np.insert(seen, seen.searchsorted(keys[new]), keys[new])
        rows, places = rows[kept], places[kept]
        chains = paths[_BY][rows]
        for column in edges[::-1] if side else edges:
            chains = book.chained(*(column[places], chains) if side else (chains, column[places]))
        paths = Table.of({_FROM: paths[_FROM][rows], _TO: steps[far][places], _BY: chains})
