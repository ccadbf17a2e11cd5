"""Answers a plan from the stored facts alone: exactly, and with the store's multiplicities."""

import numpy as np

from kgplugin.arrays import Bools, Ints, contains, expand
from kgplugin.engine.bindings import Bindings, Edges, check_size
from kgplugin.engine.facts import NO_EDGE
from kgplugin.engine.plan import Atom, Conjunction, Restriction
from kgplugin.engine.terms import Terms
from kgplugin_connectors.errors import QueryError


class Joiner:
    def __init__(self, terms: Terms, atoms: list[Atom]) -> None:
        self.terms, self.atoms = terms, atoms

    def solve(self, plan: Conjunction, table: Bindings, wanted: set[str]) -> list[Bindings]:
        """Extends the table. A union's branches can bind different variables, hence a list."""
        plan = plan.copy()
        while len(table := self.settle(plan, table, wanted)):
            if not (plan.atoms or plan.restrictions or plan.unions):
                return [table]
            extended = self.advance(plan, table, wanted)
            if extended is None:
                tables = self.unite(
                    plan.unions.pop(self._next_union(plan, table)), plan, table, wanted
                )
                return [done for part in tables for done in self.solve(plan, part, wanted)]
            table = extended
        return []

    def settle(self, plan: Conjunction, table: Bindings, wanted: set[str]) -> Bindings:
        """Applies, and strikes from the plan, each condition whose variables are bound."""
        columns, passing = table.columns, self._uses_edges_once(table)
        for restriction in [r for r in plan.restrictions if r.name in columns]:
            plan.restrictions.remove(restriction)
            passing &= contains(restriction.terms, columns[restriction.name])
        for comparison in [c for c in plan.comparisons if set(c.names) <= columns.keys()]:
            plan.comparisons.remove(comparison)
            left, right = (columns[name] for name in comparison.names)
            if (np.minimum(left, right) >= self.terms.first_literal).any():
                raise QueryError(
                    "FILTER between two literals is not supported. Compare entities, or share "
                    "one variable between the patterns."
                )
            passing &= (left == right) != comparison.negated
        return table if passing.all() else table.take(passing)

    def _uses_edges_once(self, table: Bindings) -> Bools:
        passing = np.ones(len(table), dtype=bool)
        done = [
            a for a in self.atoms if a.match is not None and set(a.names) <= table.columns.keys()
        ]
        for position, atom in enumerate(done):
            for other in done[:position]:
                if other.match == atom.match:
                    one, two = table.evidence[:, atom.slot], table.evidence[:, other.slot]
                    passing &= (one["relation"] < 0) | ~self.same_edge(one, two)
        return passing

    def same_edge(self, one: Edges, two: Edges) -> Bools:
        same: Bools = (one["row"] == two["row"]) & (two["relation"] >= 0)
        return same

    def advance(self, plan: Conjunction, table: Bindings, wanted: set[str]) -> Bindings | None:
        """Takes the cheapest step, and strikes it from the plan. None asks for a union."""
        touching = [atom for atom in plan.atoms if table.columns.keys() & atom.names]
        moves: list[tuple[int, Atom | Restriction]]
        moves = [(self.size(atom, table), atom) for atom in touching or plan.atoms]
        moves += [
            (len(table) * len(r.terms), r)
            for r in plan.restrictions
            if not touching or len(r.terms) < 2
        ]
        size, move = min(moves, key=lambda pair: pair[0], default=(0, None))
        if move is None or (plan.unions and not touching and size > len(table)):
            return None
        if isinstance(move, Restriction):
            return self.enumerate(move.name, move.terms, table)
        plan.atoms.remove(move)
        return self.join(move, table)

    def _next_union(self, plan: Conjunction, table: Bindings) -> int:
        anchored = (i for i, union in enumerate(plan.unions) if is_anchored(union, table))
        return next(anchored, 0)

    def unite(
        self, union: list[Conjunction], rest: Conjunction, table: Bindings, wanted: set[str]
    ) -> list[Bindings]:
        alike: dict[frozenset[str], list[Bindings]] = {}
        needed = wanted | rest.names()
        for branch in union:
            for part in self.solve(branch, table, needed):
                alike.setdefault(frozenset(needed & part.columns.keys()), []).append(part)
        check_size(sum(len(part) for parts in alike.values() for part in parts))
        return [Bindings.stack(parts) for parts in alike.values()]

    def enumerate(self, name: str, terms: Ints, table: Bindings) -> Bindings:
        check_size(len(table) * len(terms))
        rows = np.repeat(np.arange(len(table)), len(terms))
        return table.take(rows).bind(name, np.tile(terms, len(table)))

    def _ranges(self, atom: Atom, table: Bindings) -> tuple[Ints, Ints, Ints]:
        ends = [table.columns.get(name) for name in atom.names]
        for side, near in enumerate(ends):
            if near is not None:
                return atom.pairs.ranges(side, near, ends[1 - side])
        count = len(atom.pairs.edges)
        return np.arange(count), np.zeros(len(table), np.int64), np.full(len(table), count)

    def size(self, atom: Atom, table: Bindings) -> int:
        _, starts, stops = self._ranges(atom, table)
        return int((stops - starts).sum())

    def join(self, atom: Atom, table: Bindings) -> Bindings:
        order, starts, stops = self._ranges(atom, table)
        check_size(int((stops - starts).sum()))
        rows, positions = expand(starts, stops)
        pairs = order[positions]
        if atom.names[0] == atom.names[1]:
            looped = atom.pairs.ends[0][pairs] == atom.pairs.ends[1][pairs]
            rows, pairs = rows[looped], pairs[looped]
        joined = table.take(rows)
        joined.columns.update(
            {n: end[pairs] for n, end in zip(atom.names, atom.pairs.ends, strict=True)}
        )
        edges, evidence = atom.pairs.edges[pairs], joined.evidence[:, atom.slot]
        for name in ("head", "relation", "tail"):
            evidence[name] = self.terms.graph.tables["edges"][name][edges]
        evidence["relation"][edges == NO_EDGE] = -1
        evidence["row"], evidence["score"] = edges, 1
        return joined


def is_anchored(union: list[Conjunction], table: Bindings) -> bool:
    """Whether every branch has a constant or a bound variable to start from."""
    return all(
        branch.names() & table.columns.keys()
        or any(restriction.anchors for restriction in branch.restrictions)
        or any(is_anchored(inner, table) for inner in branch.unions)
        for branch in union
    )
