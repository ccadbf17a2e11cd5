"""Rows of terms, each with a score. Evidence is in columns too, whose names start with EDGE."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from kgplugin.algebra.patterns import EDGE
from kgplugin.arrays import Bools, Doubles, Ints, expand, matches, row_keys, run_starts
from kgplugin.engine.limits import check_rows
from kgplugin.engine.values.columns import NULL
from kgplugin.engine.values.edges import are_guesses

ORIGIN = "\0origin"  # the row of a seed that a row came from
AGAINST = "\0against "  # starts the name of a column of guesses that a negation wants to be false
COUNTED = EDGE + "counted "  # starts that of the lists of guesses that an aggregate counted


@dataclass(frozen=True, eq=False)
class Table:
    columns: dict[str, Ints]
    scores: Doubles  # NaN for a group that counts guesses

    @classmethod
    def of(cls, columns: dict[str, Ints], rows: int | None = None) -> "Table":
        return cls(columns, np.ones(len(next(iter(columns.values()))) if rows is None else rows))

    @classmethod
    def stack(cls, tables: Sequence["Table"]) -> "Table":
        """A column is null in the rows of a table that lacks it."""
        tables = [table for table in tables if len(table)] or [*tables[:1]] or [NOTHING]
        if len(tables) == 1:
            return tables[0]
        check_rows(sum(map(len, tables)))
        names = dict.fromkeys(name for table in tables for name in table.columns)
        columns = {name: np.concatenate([table[name] for table in tables]) for name in names}
        return cls(columns, np.concatenate([table.scores for table in tables]))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, name: str) -> Ints:
        column = self.columns.get(name)
        return np.full(len(self), NULL) if column is None else column

    def take(self, rows: Ints | slice) -> "Table":
        return Table({name: terms[rows] for name, terms in self.columns.items()}, self.scores[rows])

    def where(self, kept: Bools) -> "Table":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def bind(self, columns: dict[str, Ints], factors: Doubles | None = None) -> "Table":
        return Table(
            self.columns | columns, self.scores if factors is None else self.scores * factors
        )

    def unify(self, columns: Iterable[tuple[str, Ints]]) -> "Table":
        """Binds the names that are new, and keeps the rows that agree in the others."""
        bound = dict(self.columns)
        agreeing = [bound[n] == t for n, t in columns if bound.setdefault(n, t) is not t]
        table = Table(bound, self.scores)
        return table.where(reduce(np.logical_and, agreeing)) if agreeing else table

    @property
    def evidence(self) -> dict[str, Ints]:
        return {n: terms for n, terms in self.columns.items() if n.startswith((EDGE, AGAINST))}

    def keeping(self, names: Collection[str]) -> "Table":
        """With these columns, and the evidence."""
        return Table({name: self[name] for name in names} | self.evidence, self.scores)

    def without(self, name: str) -> "Table":
        return Table({n: terms for n, terms in self.columns.items() if n != name}, self.scores)

    def guessed(self) -> Bools:
        found = np.isnan(self.scores)
        for name, terms in self.columns.items():
            if name.startswith(EDGE):
                found |= are_guesses(terms)
        return found

    def keys(self, names: Collection[str]) -> Ints:
        shared = [terms + 1 for name, terms in self.columns.items() if name in names]
        if len(shared) == 1:
            return shared[0]
        return row_keys(shared) if shared else np.zeros(len(self), np.int64)

    def grouped(self, keys: Ints) -> tuple[Ints, Bools]:
        """An order that groups the rows by key, best first; and where each group starts."""
        order = np.lexsort((-self.scores, keys))
        return order, run_starts(keys[order])

    def best_by(self, keys: Ints) -> "Table":
        """The best row for each key, in the rows' order."""
        order, first = self.grouped(keys)
        return self if first.all() else self.take(np.sort(order[first]))

    def best(self, names: Collection[str]) -> "Table":
        return self.best_by(self.keys(names)) if len(self) > 1 else self

    def ranked(self) -> "Table":
        return self.take(np.argsort(-self.scores, kind="stable"))

    def join(self, other: "Table") -> "Table":
        """On the columns that they share, in this table's order."""
        for one, rest in ((self, other), (other, self)):
            if len(one) == 1 and one.columns.keys().isdisjoint(rest.columns):
                return rest.bind(
                    {n: t.repeat(len(rest)) for n, t in one.columns.items()}, one.scores
                )
        names = [name for name in self.columns if name in other.columns]
        if len(names) == 1:
            ours, theirs = self.columns[names[0]], other.columns[names[0]]
        else:
            both = {name: np.append(self[name], other[name]) for name in names}
            keys = Table.of(both, len(self) + len(other)).keys(names)
            ours, theirs = keys[: len(self)], keys[len(self) :]
        order = np.argsort(theirs, kind="stable")
        starts, stops = theirs[order].searchsorted(ours), theirs[order].searchsorted(ours, "right")
        check_rows(int((stops - starts).sum()))
        rows, places = expand(starts, stops)
        matched = other.take(order[places])
        return self.take(rows).bind(matched.columns, matched.scores)


UNIT, NOTHING = Table.of({}, 1), Table.of({}, 0)


class Seed:
    """The distinct inputs that a table gives a dependent pattern, each with its best score."""

    def __init__(self, table: Table, inputs: Collection[str], scored: bool = False) -> None:
        self._outer = table
        order, first = table.grouped(table.keys(inputs))
        self.which = np.empty(len(table), np.int64)
        self.which[order] = first.cumsum() - 1
        rows = order[first]
        columns = {name: terms[rows] for name, terms in table.columns.items() if name in inputs}
        scores = table.scores[rows] if scored else np.ones(len(rows))
        self.table = Table(columns | {ORIGIN: np.arange(len(rows))}, scores)

    def own(self, found: Table) -> Table:
        """What the pattern found, without the inputs' scores."""
        return Table(found.columns, found.scores / self.table.scores[found[ORIGIN]])

    def unmatched(self, found: Table) -> Table:
        missing = np.flatnonzero(np.bincount(found[ORIGIN], minlength=len(self.table)) == 0)
        return Table.of({ORIGIN: missing})

    def extended(self, found: Table) -> Table:
        """The table's rows, in their order, each with all that was found for it."""
        order = np.argsort(found[ORIGIN], kind="stable")
        counts = np.bincount(found[ORIGIN], minlength=len(self.table))
        check_rows(int(counts[self.which].sum()))
        rows, places = matches(found[ORIGIN][order], self.which)
        places, known = order[places], {ORIGIN, *self._outer.columns}
        new = {name: terms[places] for name, terms in found.columns.items() if name not in known}
        return self._outer.take(rows).bind(new, found.scores[places])

    def witnesses(self, found: Table) -> Table:
        """For each of the table's rows, the best that was found, or else a score of 0."""
        missing = self.unmatched(found)
        each = Table.stack([found.best([ORIGIN]), Table(missing.columns, missing.scores * 0)])
        each = each.take(np.argsort(each[ORIGIN])[self.which])
        new = each.evidence.keys() - self.table.columns.keys()
        return Table({name: each[name] for name in new}, each.scores)
