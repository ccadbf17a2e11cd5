"""Cypher's clauses."""

from dataclasses import replace
from typing import NamedTuple

from kgplugin.algebra.cypher.patterns import PatternReader
from kgplugin.algebra.cypher.terms import Binding, unquoted
from kgplugin.algebra.expressions import RESERVED, Expression, Variable, mentioned, ungrouped
from kgplugin.algebra.patterns import (
    Aggregate,
    Bind,
    Goals,
    Optional,
    Ordering,
    Query,
    Select,
    Union,
    Unwind,
    label_of,
    names_of,
)
from kgplugin.algebra.reader import Token, parted


class _Item(NamedTuple):
    heading: str
    value: Expression
    token: Token


class CypherReader(PatternReader):
    def query(self) -> Query:
        if self.sees_name() and not self.sees("MATCH", "OPTIONAL", "UNWIND", "WITH", "RETURN"):
            raise self.unexpected("MATCH or, for SPARQL, PREFIX or SELECT")
        parts, kinds = [self._single()], set()
        while self.sees("UNION"):
            token = self.next()
            kinds.add(self.take("ALL", "DISTINCT") == "ALL")
            parts.append(self._single())
            if parts[-1][1].keys() != parts[0][1].keys():
                raise self.error("the parts of a UNION must return the same names. Use AS.", token)
            if len(kinds) > 1:
                raise self.error("UNION and UNION ALL cannot be mixed. Use one of them.", token)
        self.take(";")
        if self.peek().kind != "end":
            raise self.unexpected("the end")
        if len(parts) == 1:
            return Query(self.text, self.language, *parts[0])
        headings = {heading: self.namer.fresh(heading) for heading in parts[0][1]}
        branches: list[Goals] = [
            (select, *(Bind(headings[heading], Variable(name)) for heading, name in own.items()))
            for select, own in parts
        ]
        columns = {name: Variable(name) for name in headings.values()}
        select = Select((Union(tuple(branches)),), columns=columns, distinct=not kinds.pop())
        return Query(self.text, self.language, select, headings)

    def _single(self) -> tuple[Select, dict[str, str]]:
        self.goals, self.scope = [], {}
        self.reading_clauses()
        while self.take("WITH"):
            self._with()
            self.reading_clauses()
        self.expect("RETURN", "MATCH, OPTIONAL MATCH, WHERE, UNWIND, WITH or RETURN")
        select, scope = self._projection(needs_aliases=False)
        return select, {heading: binding.name for heading, binding in scope.items()}

    def reading_clauses(self) -> None:
        while word := self.take("MATCH", "OPTIONAL", "UNWIND"):
            if word == "MATCH":
                self.patterns()
                self.where()
            elif word == "OPTIONAL":
                self._optional()
            else:
                items = self.expression()
                self.expect("AS")
                token, name = self.peek(), self.namer.fresh(self.name())
                self.declare(token, Binding(name, "value"))
                self.goals.append(Unwind(name, items))

    def _optional(self) -> None:
        self.expect("MATCH")
        with self.nested() as outer:
            self.patterns()
            self.where()
            goals, scope = tuple(self.goals), self.scope
        self.goals.append(Optional(goals, names_of(goals) & outer))
        for variable, (name, holds) in scope.items():
            self.scope.setdefault(
                variable, Binding(name, "node or null" if holds == "node" else holds)
            )

    def _with(self) -> None:
        select, scope = self._projection(needs_aliases=True)
        merges = select.distinct or select.groups is not None
        if merges or select.order or select.offset or select.limit or select.reads & {*RESERVED}:
            if not merges and self.sees("WHERE"):  # which still sees the earlier variables
                earlier = {binding.name: Variable(binding.name) for binding in self.scope.values()}
                select = replace(select, columns={**earlier, **select.columns})
            self.goals = [select]
        else:
            made = select.columns.items()
            self.goals += [Bind(name, value) for name, value in made if value != Variable(name)]
        self.scope = scope if merges else self.scope | scope
        self.where()
        self.scope = {variable: self.scope[variable] for variable in scope}

    def _projection(self, needs_aliases: bool) -> tuple[Select, dict[str, Binding]]:
        aggregates: list[Aggregate] = []
        distinct, before = bool(self.take("DISTINCT")), self.scope
        with self.aggregating(aggregates):
            items = self._items(needs_aliases)
        scope, columns = dict[str, Binding](), dict[str, Expression]()
        for heading, value, token in items:
            if heading in scope:
                raise self.error("two columns have this name. Rename one with AS.", token)
            same = (binding for binding in before.values() if Variable(binding.name) == value)
            scope[heading] = next(same, None) or Binding(self.namer.fresh(heading), "value")
            columns[scope[heading].name] = value
        groups = self._groups(items, aggregates) if aggregates else None
        self.scope = before | scope
        with self.aggregating(aggregates or None):
            order = self._order()
        self.scope = before
        offset, limit = (
            self.constant(self.expression(), self.peek(-1)) if self.take(*words) else None
            for words in (("SKIP", "OFFSET"), ("LIMIT",))
        )
        select = Select(
            *parted(self.goals),
            groups,
            tuple(aggregates),
            columns,
            order=order,
            distinct=distinct,
            offset=offset,
            limit=limit,
        )
        return select, scope

    def _items(self, needs_aliases: bool) -> list[_Item]:
        def item() -> _Item:
            first, value, last = self.peek(), self.expression(), self.peek(-1)
            if self.take("AS"):
                token = self.peek()
                return _Item(self.unreserved(self.name(), token), value, token)
            if first is last and first.kind in ("word", "quoted") and isinstance(value, Variable):
                return _Item(unquoted(first.text), value, first)
            if needs_aliases:
                raise self.error("an expression in WITH needs a name. Add AS.", first)
            return _Item(self.text[first.at : last.at + len(last.text)], value, first)

        items, star = [], self.peek()
        if self.take("*"):
            items = [_Item(v, Variable(self.scope[v].name), star) for v in sorted(self.scope)]
            if not items and not needs_aliases:
                raise self.error("there is no variable for * to return. Name one.", star)
        if star.key != "*" or self.take(","):
            items += self.listed(item)
        return [item for item in items if item.heading not in RESERVED]

    def _groups(self, items: list[_Item], aggregates: list[Aggregate]) -> tuple[Expression, ...]:
        results = {aggregate.name for aggregate in aggregates}
        keys = tuple(item.value for item in items if results.isdisjoint(mentioned([item.value])))
        for item in items:
            for loose in ungrouped(item.value, keys) - results:
                cause = (
                    f"{label_of(loose)} is mixed with an aggregate. Make it a column of its own."
                )
                raise self.error(cause, item.token)
        return keys

    def _order(self) -> tuple[Ordering, ...]:
        def ordering() -> Ordering:
            value = self.expression()
            return Ordering(
                value, "DESC" in self.take("ASC", "ASCENDING", "DESC", "DESCENDING")[:4]
            )

        if not self.take("ORDER"):
            return ()
        self.expect("BY")
        return tuple(self.listed(ordering))
