"""Meets goals from the stored facts alone: exactly, and with the store's multiplicities."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kgplugin.algebra.expressions import Exists, Names
from kgplugin.algebra.patterns import (
    Bind,
    Data,
    Filter,
    Goal,
    Goals,
    HasValue,
    Is,
    IsNode,
    Link,
    Optional,
    Repeat,
    Select,
    Span,
    Union,
    Unwind,
    names_of,
)
from kgplugin.arrays import contains, expand, row_keys
from kgplugin.engine.limits import check_rows
from kgplugin.engine.relational.conditions import filtered
from kgplugin.engine.relational.evaluator import Evaluator
from kgplugin.engine.relational.lookups import having
from kgplugin.engine.relational.planning import by_what_is_bound, next_goal, useful
from kgplugin.engine.relational.repeats import repeated
from kgplugin.engine.run import Run
from kgplugin.engine.table import NOTHING, ORIGIN, Seed, Table
from kgplugin.engine.values.columns import LIST, NULL, UNBOUND

_VALUE = "\0value"


@dataclass(frozen=True)
class Joiner:
    run: Run
    subquery: Callable[[Select], Table]
    stage: str = "stored"
    strict: bool = True  # whether a fault in an expression stops the query
    doubt: Callable[[Filter, Table], Table] | None = None  # rescores the rows that pass a filter

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.run, replace(self, doubt=None).solve, self.strict)

    def solve(self, goals: Goals, table: Table, wanted: Names, distinct: bool = False) -> Table:
        """With `distinct`, one row is enough for each combination of the names wanted."""
        rest = useful(goals, {*wanted, *table.columns})
        while rest and len(table):
            rest.remove(goal := next_goal(self.run, rest, table))
            live = wanted | names_of(rest)
            table = self.apply(goal, table, live, distinct)
            self.run.note(self.stage, goal, len(table))
            if distinct and not goal.names <= live:
                table = table.best(live)
            if (parts := by_what_is_bound(goal, table, rest)) != [table]:
                return Table.stack([self.solve(tuple(rest), p, wanted, distinct) for p in parts])
        return NOTHING if rest else table

    def apply(self, goal: Goal, table: Table, live: Names, distinct: bool) -> Table:
        match goal:
            case Link():
                return self.apart(goal, self.scan(goal, table))
            case Is() | IsNode():
                terms = self.run.among(goal)
                if goal.name in table.columns:
                    return table.where(contains(terms, table[goal.name]))
                return table.join(Table.of({goal.name: terms}))
            case Filter(condition):
                table = filtered(condition, table, self.evaluator, self._witnesses)
                return self.doubt(goal, table) if self.doubt and len(table) else table
            case Bind(name, value, lenient):
                terms = self.evaluator.terms(value, table)
                return table.unify(
                    [(name, np.where(terms == NULL, table[name], terms) if lenient else terms)]
                )
            case HasValue():
                return self._having(goal, table)
            case Unwind():
                return self._unwound(goal, table)
            case Data(names, rows):
                terms = self.run.lexicon.constants([cell for row in rows for cell in row])
                columns = {name: terms[n :: len(names)] for n, name in enumerate(names)}
                return table.join(Table.of(columns, len(rows)))
            case Select():
                return table.join(self.subquery(goal))
            case Repeat():
                by_pairs = distinct and goal.edge not in live
                return self.apart(goal, repeated(self.run, self.solve, goal, table, by_pairs))
            case Union(branches):
                seed = Seed(table, goal.names)
                found = [self.solve(b, seed.table, live | {ORIGIN}, distinct) for b in branches]
                return seed.extended(Table.stack(found))
        assert isinstance(goal, Optional)
        seed = Seed(table, goal.inputs)
        matched = self.solve(goal.goals, seed.table, live | {ORIGIN}, distinct)
        return optionally(goal, seed, matched, matched)

    def _witnesses(self, exists: Exists, table: Table, _: bool) -> Table:
        return self.evaluator.witnesses(exists, table)

    def scan(self, link: Link, table: Table) -> Table:
        pairs, ends = self.run.pairs(link), [table.columns.get(name) for name in link.ends]
        columns = [*zip(link.ends, pairs.ends, strict=True), (link.edge, pairs.edges)]
        columns += [(link.predicate, pairs.predicates)] if link.predicate else []
        for side, near in enumerate(ends):
            if near is not None:
                order, starts, stops = pairs.ranges(side, near, ends[1 - side])
                check_rows(int((stops - starts).sum()))
                rows, places = expand(starts, stops)
                places = order[places]
                new = (pair for n, pair in enumerate(columns) if n > 1 or ends[n] is None)
                return table.take(rows).unify((name, terms[places]) for name, terms in new)
        return table.join(Table.of({}, len(pairs.edges)).unify(columns))

    def apart(self, span: Span, table: Table) -> Table:
        """Drops the rows that use an edge twice where Cypher forbids it."""
        book = self.run.lexicon.edges
        for rival in span.apart & table.columns.keys():
            ours, theirs = (book.unchained(table[name]) for name in (span.edge, rival))
            owners, edges = map(np.concatenate, zip(ours, theirs, strict=True))
            keys = row_keys([owners, np.unique(book.identities(edges), return_inverse=True)[1]])
            count = len(ours[0])
            twice = ours[0][contains(np.sort(keys[count:]), keys[:count])]
            table = table.where(np.bincount(twice, minlength=len(table)) == 0)
        return table

    def _having(self, goal: HasValue, table: Table) -> Table:
        unique, which = np.unique(self.evaluator.terms(goal.value, table), return_inverse=True)
        owners, entities = having(self.run, goal.key.id, self.run.lexicon.values(unique))
        joined = table.bind({_VALUE: which}).join(Table.of({_VALUE: owners, goal.name: entities}))
        return joined.without(_VALUE)

    def _unwound(self, goal: Unwind, table: Table) -> Table:
        lexicon, lists = self.run.lexicon, self.evaluator.values(goal.value, table)
        owners, items = lexicon.items(lists)
        single = np.flatnonzero(~lists.are(LIST | UNBOUND))
        owners, items = np.append(owners, single), np.append(items, lexicon.numbered(lists)[single])
        order = np.argsort(owners, kind="stable")
        return table.take(owners[order]).bind({goal.name: items[order]})


def optionally(goal: Optional, seed: Seed, found: Table, stored: Table) -> Table:
    """A row stays, with nulls, unless something is stored for it."""
    table = seed.extended(Table.stack([found, seed.unmatched(stored)]))
    return table.bind({name: table[name] for name in goal.binds})
