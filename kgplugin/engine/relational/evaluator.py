"""Evaluates expressions over a table, a column at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kgplugin.algebra.expressions import (
    Call,
    Collect,
    Exists,
    Expression,
    Names,
    Variable,
    mentioned,
)
from kgplugin.algebra.patterns import Goals
from kgplugin.arrays import Ints
from kgplugin.engine.run import Run
from kgplugin.engine.table import ORIGIN, Seed, Table
from kgplugin.engine.values.columns import LIST, NULL, Values, booleans
from kgplugin.engine.values.functions import Context
from kgplugin_connectors.errors import QueryError

# Of goals, the table that they extend, the names wanted, and whether one row for each will do.
Solve: TypeAlias = Callable[[Goals, Table, Names, bool], Table]


@dataclass(frozen=True)
class Evaluator:
    run: Run
    solve: Solve
    strict: bool

    def terms(self, expression: Expression, table: Table) -> Ints:
        match expression:
            case Variable(name):
                return table[name]
            case Call("coalesce" | "case"):
                return self._chosen(expression, table)
            case Collect():
                return self._collected(expression, table)
            case Call() | Exists():
                return self.run.lexicon.numbered(self.values(expression, table))
        return np.full(len(table), self.run.constant(expression))

    def values(self, expression: Expression, table: Table) -> Values:
        if isinstance(expression, Exists):
            return booleans(self.witnesses(expression, table).scores > 0)
        if not len(table):
            return self.run.lexicon.values(np.empty(0, np.int64))
        if len(table) > 1 and _is_constant(expression):
            return self.values(expression, table.take(slice(1))).take(
                np.zeros(len(table), np.int64)
            )
        if not isinstance(expression, Call) or expression.function in ("coalesce", "case"):
            return self.run.lexicon.values(self.terms(expression, table))
        if expression.function in ("and", "or") and self.strict and not self.run.is_rdf:
            return self._guarded(expression, table)
        return self._apply(expression, [self.values(a, table) for a in expression.arguments], table)

    def _apply(self, call: Call, arguments: list[Values], table: Table) -> Values:
        self.run.limits.check_time()
        context = Context(self.run.lexicon, len(table), self.strict)
        try:
            return self.run.functions[call.function](context, *arguments)
        except QueryError as error:
            raise self.run.error(call.at, str(error)) from None

    def truth(self, condition: Expression, table: Table) -> Values:
        return self._apply(Call("truth"), [self.values(condition, table)], table)

    def _guarded(self, call: Call, table: Table) -> Values:
        """An operand cannot fail on the rows that those before it have decided."""
        rows, arguments = np.arange(len(table)), []
        for operand in call.arguments:
            truth, places = self.truth(operand, table.take(rows)), np.zeros(len(table), np.int64)
            places[rows] = np.arange(len(rows))
            arguments.append(truth.take(places))
            if not len(rows := rows[~(truth.true if call.function == "or" else truth.false)]):
                break
        return self._apply(call, arguments, table)

    def _chosen(self, call: Call, table: Table) -> Ints:
        """Each option is evaluated only for the rows that come to it."""
        found, rows, options = np.full(len(table), NULL), np.arange(len(table)), call.arguments
        if call.function == "case":
            for condition, value in zip(options[:-1:2], options[1::2], strict=True):
                truth = self.truth(condition, table.take(rows))
                found[rows[truth.true]] = self.terms(value, table.take(rows[truth.true]))
                rows = rows[truth.false if self.run.is_rdf else ~truth.true]
            options = options[-1:]
        for option in options:
            found[rows] = self.terms(option, table.take(rows))
            rows = rows[found[rows] == NULL]
        return found

    def witnesses(self, exists: Exists, table: Table) -> Table:
        """For each row, the evidence of one stored match, and a score of 1 or 0."""
        seed = Seed(table, exists.inputs)
        found = self.solve(exists.goals, seed.table, frozenset([ORIGIN]), True)
        return seed.witnesses(Table.of(found.columns, len(found)))

    def _collected(self, collect: Collect, table: Table) -> Ints:
        seed = Seed(table, collect.inputs)
        found = self.solve(collect.goals, seed.table, mentioned([collect.value]) | {ORIGIN}, False)
        found = found.take(np.argsort(found[ORIGIN], kind="stable"))
        items = self.terms(collect.value, found)
        return self.run.lexicon.containers(LIST, found[ORIGIN], items, len(seed.table))[seed.which]


def _is_constant(expression: Expression) -> bool:
    if isinstance(expression, Call):
        return expression.function != "bnode" and all(map(_is_constant, expression.arguments))
    return not isinstance(expression, Variable) and not getattr(expression, "inputs", ())
