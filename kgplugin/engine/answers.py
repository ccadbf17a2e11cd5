"""Answers a query: every stored row, then the best predicted ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kgplugin.algebra.nodes import Column, Query, Select
from kgplugin.arrays import Ints
from kgplugin.engine.bindings import Bindings
from kgplugin.engine.facts import Facts
from kgplugin.engine.joins import Joiner
from kgplugin.engine.plan import Atom, Conjunction, Planner
from kgplugin.engine.search import Searcher
from kgplugin.engine.terms import NULL
from kgplugin.models.probability import HIGHEST, LinkModel

BEAM = 64

_Key: TypeAlias = tuple[int | str, ...]


class _Row(NamedTuple):
    values: tuple[Any, ...]
    score: float
    evidence: list[tuple[int, int, int, int, float]]  # EDGE fields
    key: _Key  # equal for rows that DISTINCT would merge


@dataclass(frozen=True)
class Answers:
    rows: list[dict[str, Any]]
    hidden: int  # predicted rows that a LIMIT cut off


class Answerer:
    """Without a model, answers as the database would."""

    def __init__(self, facts: Facts, query: Query, strict: bool) -> None:
        self._terms, self._query = facts.terms, query
        self.names = [column.name for column in query.selects[0].columns]
        self._plans = []
        for select in query.selects:
            planner = Planner(facts, strict)
            plan = planner.plan(select.pattern)
            keys = {
                name: self._terms.names.lookup("properties", name)
                if name == "id"
                else planner.code("properties", name)
                for column in select.columns
                if (name := column.property)
            }
            self._plans.append(_Planned(select, plan, planner.atoms, keys))

    def answer(self, model: LinkModel | None, top: int, min_score: float) -> Answers:
        stored: list[_Row] = []
        guesses: dict[_Key, _Row] = {}
        certain: set[_Key] = set()
        hidden = 0
        for planned in self._plans:
            select = planned.select
            end = None if select.limit is None else select.offset + select.limit
            tables = planned.solve(Joiner(self._terms, planned.atoms))
            if model is None and not select.distinct:  # rows past the limit need no spelling
                tables = [table.take(np.arange(len(table))[:end]) for table in tables]
            rows = list(self._project(planned, tables))
            rows = _first_of_each(rows) if select.distinct else rows
            stored += rows[select.offset : end]
            if model is None:
                continue
            known = {row.key for row in rows}
            certain |= known
            # Rows that differ in the search can project alike, so it looks further than `top`.
            searcher = Searcher(self._terms, planned.atoms, model, max(BEAM, 2 * top))
            found = self._project(planned, [t.take(t.scores < 1) for t in planned.solve(searcher)])
            new = _first_of_each(sorted((r for r in found if r.key not in known), key=_rank))
            start = max(0, select.offset - len(rows))
            if end is not None or start:
                offered = [row for row in new if row.score >= min_score][:top]
                new = offered[start : None if end is None else max(0, end - len(rows))]
                hidden += len(offered[start:]) - len(new)
            for row in new:
                guesses[row.key] = _either(row, guesses[row.key]) if row.key in guesses else row
        offered = [
            row for key, row in guesses.items() if key not in certain and row.score >= min_score
        ]
        rows = _first_of_each(stored) if self._query.distinct else stored
        return Answers(self._spell([*rows, *sorted(offered, key=_rank)[:top]]), hidden)

    def _project(self, planned: "_Planned", tables: list[Bindings]) -> Iterator[_Row]:
        by_name = {column.name: column for column in planned.select.columns}
        for table in tables:
            cells: list[list[Any]] = []
            marks: list[Any] = []
            for column in map(by_name.__getitem__, self.names):
                terms = table.columns.get(column.variable.name, np.full(len(table), NULL))
                cells.append(self._values(column, planned, terms))
                # "a"@en and "a"@fr are two terms, and true is not 1.
                marks.append(map(repr, cells[-1]) if column.property else terms.tolist())
            values, keys = (
                zip(*parts, strict=True) if parts else [()] * len(table) for parts in (cells, marks)
            )
            yield from map(_Row, values, table.scores.tolist(), table.evidence.tolist(), keys)

    def _values(self, column: Column, planned: "_Planned", terms: Ints) -> list[Any]:
        if column.property and (key := planned.keys[column.property]) is not None:
            return self._terms.property_values(terms, key)
        return self._terms.plain(terms) if column.property in (None, "id") else [None] * len(terms)

    def _spell(self, rows: list[_Row]) -> list[dict[str, Any]]:
        graph = self._terms.graph
        ends = list({end for row in rows for edge in row.evidence for end in (edge[0], edge[2])})
        ids = dict(zip(ends, graph.entities.spell(np.array(ends, np.int64)), strict=True))
        relations = graph.relations.all
        return [
            dict(
                zip(self.names, row.values, strict=True),
                _score=row.score,
                _predicted=row.score < 1,
                _evidence=[
                    {
                        "head": ids[head],
                        "relation": relations[relation],
                        "tail": ids[tail],
                        "score": score,
                        "predicted": score < 1,
                    }
                    for head, relation, tail, _, score in row.evidence
                    if relation >= 0
                ],
            )
            for row in rows
        ]


@dataclass(frozen=True)
class _Planned:
    select: Select
    plan: Conjunction
    atoms: list[Atom]
    keys: dict[str, int | None]  # the codes of the properties returned

    def solve(self, solver: Joiner) -> list[Bindings]:
        wanted = {column.variable.name for column in self.select.columns}
        return solver.solve(self.plan, Bindings.unit(len(self.atoms)), wanted)


def _rank(row: _Row) -> tuple[float, str]:
    return -row.score, repr(row.key)


def _first_of_each(rows: list[_Row]) -> list[_Row]:
    firsts: dict[_Key, _Row] = {}
    for row in rows:
        firsts.setdefault(row.key, row)
    return list(firsts.values())


def _either(one: _Row, other: _Row) -> _Row:
    score = min(HIGHEST, one.score + other.score - one.score * other.score)
    return max(one, other, key=lambda row: row.score)._replace(score=score)
