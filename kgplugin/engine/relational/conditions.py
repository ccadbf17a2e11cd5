"""How probable a condition is, given how probable the patterns in it are."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from kgplugin.algebra.expressions import Call, Exists, Expression
from kgplugin.arrays import Doubles, Ints
from kgplugin.engine.relational.evaluator import Evaluator
from kgplugin.engine.table import AGAINST, Table
from kgplugin.engine.values.columns import NULL

Witness: TypeAlias = Callable[[Exists, Table, bool], Table]  # is told whether it is negated


class Odds(NamedTuple):
    """What is neither true nor false is null."""

    true: Doubles
    false: Doubles
    evidence: dict[str, Ints]


def patterns_in(condition: Expression, negated: bool = False) -> Iterator[tuple[Exists, bool]]:
    """Those that only AND, OR and NOT stand above, and whether each is negated."""
    if isinstance(condition, Exists):
        yield condition, negated
    elif isinstance(condition, Call) and condition.function in ("and", "or", "not"):
        for operand in condition.arguments:
            yield from patterns_in(operand, negated != (condition.function == "not"))


def odds_of(
    condition: Expression, table: Table, exact: Evaluator, witness: Witness, negated: bool = False
) -> Odds:
    if isinstance(condition, Exists):
        found = witness(condition, table, negated)
        evidence = {AGAINST * negated + name: edges for name, edges in found.columns.items()}
        return Odds(found.scores, 1 - found.scores, evidence)
    if not (isinstance(condition, Call) and any(patterns_in(condition))):
        truth = exact.truth(condition, table)
        return Odds(truth.true.astype(float), truth.false.astype(float), {})
    inverts = condition.function == "not"
    parts = [odds_of(c, table, exact, witness, negated != inverts) for c in condition.arguments]
    if inverts:
        return Odds(parts[0].false, parts[0].true, parts[0].evidence)
    trues, falses = np.array([p.true for p in parts]), np.array([p.false for p in parts])
    if (condition.function == "or") != negated:  # one operand is enough, so the best is shown
        best = (falses if negated else trues).argmax(axis=0)
        evidence = {
            name: np.where(best == place, edges, NULL)
            for place, part in enumerate(parts)
            for name, edges in part.evidence.items()
        }
    else:
        evidence = {name: edges for part in parts for name, edges in part.evidence.items()}
    if condition.function == "or":
        return Odds(1 - (1 - trues).prod(axis=0), falses.prod(axis=0), evidence)
    return Odds(trues.prod(axis=0), 1 - (1 - falses).prod(axis=0), evidence)


def filtered(condition: Expression, table: Table, exact: Evaluator, witness: Witness) -> Table:
    odds = odds_of(condition, table, exact, witness)
    return table.bind(odds.evidence, odds.true).where(odds.true > 0)
