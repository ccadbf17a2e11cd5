"""Grouping and aggregates."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.algebra.patterns import EDGE, Aggregate, Select
from kgplugin.arrays import Bools, Doubles, Ints, row_keys, run_starts
from kgplugin.engine.evidence import edges_in
from kgplugin.engine.relational.evaluator import Evaluator
from kgplugin.engine.run import Run
from kgplugin.engine.table import COUNTED, Table
from kgplugin.engine.values import columns as kinds
from kgplugin.engine.values.arithmetic import calculate, tidied
from kgplugin.engine.values.columns import NULL, Values, doubles, integers, numbers, strings
from kgplugin.engine.values.comparing import equivalents, ranks
from kgplugin.engine.values.edges import are_guesses


def keys_of(run: Run, columns: list[Ints], rows: int) -> Ints:
    """Equal for the rows that DISTINCT would merge."""
    keys = [equivalents(run.lexicon, terms, run.language) for terms in columns]
    return row_keys(keys) if keys else np.zeros(rows, np.int64)


def aggregated(evaluator: Evaluator, select: Select, table: Table) -> Table:
    """Each group's first row, with the aggregates. One that counts a guess has no score."""
    run, groups = evaluator.run, select.groups or ()
    keys = keys_of(run, [evaluator.terms(group, table) for group in groups], len(table))
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    which = np.argsort(np.argsort(firsts))[which]
    count = len(firsts) if groups else 1
    columns = {n: table[n][np.sort(firsts)] for n in select.reads} if len(table) else {}
    table, which = table.take(order := np.argsort(which, kind="stable")), which[order]
    for aggregate in select.aggregates:
        results = _Groups(run, which, count).of(aggregate, evaluator, table)
        columns[aggregate.name] = run.lexicon.numbered(results)
    guessed = np.bincount(which, table.guessed(), count) > 0
    held = [(name, terms) for name, terms in table.evidence.items() if name.startswith(EDGE)]
    if guessed.any() and held:
        found = (edges_in(run.lexicon, name, terms) for name, terms in held)
        rows, edges = map(np.concatenate, zip(*found, strict=True))
        places = np.flatnonzero(are_guesses(edges))
        places = places[np.argsort(rows[places], kind="stable")]
        lists = run.lexicon.containers(kinds.LIST, which[rows[places]], edges[places], count)
        columns[COUNTED + str(id(select))] = lists
    return Table(columns, np.where(guessed, np.nan, 1))


@dataclass(frozen=True)
class _Groups:
    run: Run
    which: Ints  # each row's group, sorted
    count: int

    def _sums(self, real: Doubles) -> Doubles:
        return np.bincount(self.which, real, self.count).astype(float)

    def _any(self, rows: Bools) -> Bools:
        return np.bincount(self.which, rows, self.count) > 0

    @property
    def _sizes(self) -> Ints:
        return np.bincount(self.which, minlength=self.count)

    def of(self, aggregate: Aggregate, evaluator: Evaluator, table: Table) -> Values:
        if not aggregate.arguments:
            return integers(self._sizes)
        run, values = self.run, evaluator.values(aggregate.arguments[0], table)
        rows = np.flatnonzero(~values.are(kinds.UNBOUND))
        if aggregate.distinct:
            keys = keys_of(run, [run.lexicon.numbered(values)[rows]], len(rows))
            rows = rows[
                np.sort(np.unique(row_keys([self.which[rows], keys]), return_index=True)[1])
            ]
        results = _Groups(run, self.which[rows], self.count)._reduce(aggregate, values.take(rows))
        if run.is_rdf and aggregate.function not in ("count", "sample"):  # an error spreads
            return results.only(~self._any(values.are(kinds.UNBOUND)))
        return results

    def _reduce(self, aggregate: Aggregate, values: Values) -> Values:
        lexicon, function = self.run.lexicon, aggregate.function
        if function == "count":
            return integers(self._sizes)
        if function == "collect":
            terms = lexicon.numbered(values)
            return lexicon.values(lexicon.containers(kinds.LIST, self.which, terms, self.count))
        if function == "group_concat":
            lists = pa.LargeListArray.from_arrays(np.append(0, self._sizes.cumsum()), values.text)
            joined = pc.binary_join(lists, pa.scalar(aggregate.separator, pa.large_string()))
            return strings(joined, ~self._any(values.are(kinds.BLANK)))
        if function in ("min", "max", "sample"):
            places = ranks(lexicon, values, self.run.language) * (-1 if function == "max" else 1)
            rows, found = np.lexsort((places, self.which)), np.full(self.count, NULL)
            rows = rows[run_starts(self.which[rows])]
            found[self.which[rows]] = lexicon.numbered(values.take(rows))
            return lexicon.values(found)
        if not self.run.is_rdf and not values.are(kinds.NUMBER).all():
            raise self.run.error(aggregate.at, f"{function}() takes numbers. Convert the values.")
        return self._statistic(function, values).only(~self._any(~values.are(kinds.NUMBER)))

    def _statistic(self, function: str, values: Values) -> Values:
        sizes, real = self._sizes, self._sums(values.real)
        kind, whole = np.full(self.count, kinds.INTEGER), np.zeros(self.count, np.int64)
        np.maximum.at(kind, self.which, values.kind)
        np.add.at(whole, self.which, values.whole)
        kind[(kind == kinds.INTEGER) & (np.abs(real - whole) > 2**62)] = kinds.DOUBLE
        scale = self._sums(np.abs(values.real))
        total = numbers(kind, whole, np.where(kind == kinds.DECIMAL, tidied(real, scale), real))
        if function == "sum":
            return total
        if self.run.is_rdf:
            mean = calculate("/", total, integers(sizes.clip(1)), truncating=False)
            return numbers(np.where(sizes > 0, mean.kind, kinds.INTEGER), whole, mean.real)
        means = real / sizes.clip(1)
        if function == "avg":
            return doubles(means, sizes > 0)
        squares = self._sums((values.real - means[self.which]) ** 2)
        return doubles(np.sqrt(squares / (sizes - (function == "stdev")).clip(1)), sizes > 0)
