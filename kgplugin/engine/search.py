"""Beam search for predicted answers: the stored joins, widened by a link model.

AND multiplies, a hidden variable takes its best value, and OR is 1 - (1 - a)(1 - b).
Variables are bound one at a time, from the anchors outwards. All links into a variable are
scored against every entity and multiplied before the best are kept; stored rows are never cut.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np

from kgplugin.arrays import Bools, Doubles, Floats, Ints, chunks, contains, row_keys, top_columns
from kgplugin.engine.bindings import MOST_ROWS, Bindings, Edges
from kgplugin.engine.joins import Joiner, is_anchored
from kgplugin.engine.plan import Atom, Conjunction
from kgplugin.engine.terms import Terms
from kgplugin.models.probability import HIGHEST, LinkModel
from kgplugin_connectors.errors import QueryError

MOST_SCORES = 2_000_000_000  # links scored for one query
_MOST_ANCHORS = 8  # a property that more entities share filters, rather than anchors
_MOST_CANDIDATES = 200_000  # of one step, before the rows are built


class Searcher(Joiner):
    def __init__(self, terms: Terms, atoms: list[Atom], model: LinkModel, beam: int) -> None:
        super().__init__(terms, atoms)
        self._model, self._beam = model, beam
        self._scored = 0
        self._unions = count()
        self._outer: list[Conjunction] = []  # what waits beyond the unions being searched

    def same_edge(self, one: Edges, two: Edges) -> Bools:
        same: Bools = one[["head", "relation", "tail"]] == two[["head", "relation", "tail"]]
        return same

    def settle(self, plan: Conjunction, table: Bindings, wanted: set[str]) -> Bindings:
        table = super().settle(plan, table, wanted)
        # The beam waits for checks on bound variables, which can only lower a row.
        checking = any(set(atom.names) <= table.columns.keys() for atom in plan.atoms)
        beam = None if checking else self._beam
        return table.best(wanted | plan.names(), beam) if len(table) > 1 else table

    def advance(self, plan: Conjunction, table: Bindings, wanted: set[str]) -> Bindings | None:
        bound = table.columns.keys()
        for restriction in plan.restrictions:
            if restriction.anchors and len(restriction.terms) <= _MOST_ANCHORS:
                return self.enumerate(restriction.name, restriction.terms, table)
        exact = [atom for atom in plan.atoms if not atom.pairs.directed and bound & atom.names]
        for atom in exact:
            if self._joins_early(atom, table):
                plan.atoms.remove(atom)
                return self.join(atom, table)
        reachable: dict[str, list[Atom]] = {}
        for atom in plan.atoms:
            if atom.pairs.directed and set(atom.names) <= bound:
                plan.atoms.remove(atom)
                return self._check(atom, table)
            if atom.pairs.directed and bound & atom.names:
                reachable.setdefault(atom.names[atom.names[0] in bound], []).append(atom)
        if reachable:
            # A variable waits for its other neighbours, so that branches meet before a cut.
            name = min(reachable, key=lambda n: _open_links(n, plan, table) + (n in wanted) / 2)
            plan.atoms = [atom for atom in plan.atoms if atom not in reachable[name]]
            return self._expand(name, reachable[name], self._allowed(name, plan, table), table)
        if any(is_anchored(union, table) for union in plan.unions):
            return None
        if exact:
            plan.atoms.remove(atom := min(exact, key=lambda atom: self.size(atom, table)))
            return self.join(atom, table)
        return self._start(plan, table, wanted)

    def _joins_early(self, atom: Atom, table: Bindings) -> bool:
        """A type or a common value is better kept as a filter than spelt out as rows."""
        return set(atom.names) <= table.columns.keys() or self.size(
            atom, table
        ) <= _MOST_ANCHORS * len(table)

    def _start(self, plan: Conjunction, table: Bindings, wanted: set[str]) -> Bindings | None:
        """With no anchor, starts from the variable that its types leave the fewest entities."""
        options = []
        for atom in plan.atoms:
            for side, name in enumerate(atom.names if atom.pairs.directed else ()):
                fitting = np.zeros(self.terms.entities, dtype=bool)
                for directed in atom.pairs.directed:
                    fitting[self._model.domains.askable(directed ^ side, likely=False)] = True
                stored = atom.pairs.ends[side]
                fitting[stored[stored < len(fitting)]] = True
                options.append((name, np.flatnonzero(fitting & self._allowed(name, plan, table))))
        if not options:
            return super().advance(plan, table, wanted)
        return self.enumerate(*min(options, key=lambda option: len(option[1])), table)

    def _allowed(self, name: str, plan: Conjunction, table: Bindings) -> Bools:
        """The entities that the exact conditions leave for a variable."""
        allowed = np.ones(self.terms.entities, dtype=bool)

        def keep(terms: Ints) -> None:
            marked = np.zeros(len(allowed), dtype=bool)
            marked[terms[terms < len(allowed)]] = True
            np.logical_and(allowed, marked, out=allowed)

        for part in (plan, *self._outer):
            for restriction in part.restrictions:
                if restriction.name == name:
                    keep(restriction.terms)
            for atom in part.atoms:
                if name in atom.names and not atom.pairs.directed:
                    side = atom.names.index(name)
                    near, far = atom.pairs.ends[side], atom.pairs.ends[1 - side]
                    others = table.columns.get(atom.names[1 - side])
                    keep(near if others is None else near[contains(np.sort(others), far)])
        return allowed

    def _spend(self, questions: int) -> None:
        self._scored += questions * self.terms.entities
        if self._scored > MOST_SCORES:
            raise QueryError(
                f"The query needs at least {self._scored:,} links scored, and the limit is "
                f"{MOST_SCORES:,}. Narrow it with a constant or a type, or use --top 0."
            )

    def _rows(self, atom: Atom, side: int, sources: Ints) -> list[Floats]:
        """For each of the atom's relations, [sources, entities] probabilities from one end."""
        unique, inverse = np.unique(sources, return_inverse=True)
        rows = [self._model.probabilities(unique, d ^ side) for d in atom.pairs.directed]
        for position in _mirrored(atom):
            rows[position][np.arange(len(unique)), unique] = 0
        return rows if np.array_equal(unique, sources) else [part[inverse] for part in rows]

    def _questions(
        self, atoms: list[Atom], sides: list[int], table: Bindings
    ) -> tuple[list[Ints], Ints]:
        """The distinct combinations of sources, and each row's combination (-1 for a literal)."""
        ends = [table.columns[atom.names[side]] for atom, side in zip(atoms, sides, strict=True)]
        rows = np.flatnonzero(np.max(ends, axis=0) < self.terms.entities)
        keys = row_keys([end[rows] for end in ends])
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        self._spend(len(firsts) * sum(len(atom.pairs.directed) for atom in atoms))
        combinations = np.full(len(table), -1)
        combinations[rows] = inverse
        return [end[rows[firsts]] for end in ends], combinations

    def _expand(self, name: str, atoms: list[Atom], allowed: Bools, table: Bindings) -> Bindings:
        stored = table
        for atom in atoms:
            stored = self.join(atom, stored)
        sides = [1 - atom.names.index(name) for atom in atoms]
        sources, combinations = self._questions(atoms, sides, table)
        # Room is left for the candidates that an inequality or a reused edge will remove.
        width = min(self._beam + len(table.columns), len(allowed))
        targets = np.empty((len(sources[0]), width), np.int64)
        products = np.empty(targets.shape)
        picked = [np.empty((len(a.pairs.directed), *targets.shape), np.float32) for a in atoms]
        for chunk in chunks(len(targets), len(allowed)):
            rows = [
                self._rows(atom, side, ends[chunk])
                for atom, side, ends in zip(atoms, sides, sources, strict=True)
            ]
            product = _either(rows[0]) * allowed
            for others in rows[1:]:
                product *= _either(others)
            product[product == 1] = 0  # the join above has those
            targets[chunk] = top_columns(product, width)
            products[chunk] = np.take_along_axis(product, targets[chunk], 1)
            for chances, options in zip(picked, rows, strict=True):
                chances[:, chunk] = [np.take_along_axis(row, targets[chunk], 1) for row in options]

        asking = np.flatnonzero(combinations >= 0)
        if len(asking) * width > 10 * MOST_ROWS:
            asking = asking[
                np.argsort(-table.scores[asking] * products.max(1)[combinations[asking]])
            ]
            asking = asking[: 10 * MOST_ROWS // width]
        totals = (table.scores[asking, None] * products[combinations[asking]]).reshape(1, -1)
        best = top_columns(totals, max(_MOST_CANDIDATES, width))[0]
        owners, places = np.divmod(best[totals[0, best] > 0], width)
        cells = combinations[asking[owners]], places
        predicted = table.take(asking[owners]).bind(name, targets[cells])
        for atom, side, chances in zip(atoms, sides, picked, strict=True):
            estimates = chances[:, cells[0], cells[1]]
            _record(atom, self._chances(atom, side, predicted, estimates), predicted)
        return Bindings.stack([stored, predicted.take(predicted.scores > 0)])

    def _chances(
        self, atom: Atom, side: int, table: Bindings, estimates: Floats | None = None
    ) -> Floats:
        """[relations, rows] probabilities of an atom whose ends are bound."""
        if estimates is not None and self._model.rows_are_exact:
            return estimates
        sources, targets = (table.columns[atom.names[end]] for end in (side, 1 - side))
        chances = np.stack(
            [self._model.of(sources, d ^ side, targets) for d in atom.pairs.directed]
        )
        for row in _mirrored(atom):
            chances[row, sources == targets] = 0
        return chances

    def _check(self, atom: Atom, table: Bindings) -> Bindings:
        """Scores a link whose ends are both bound, asking from the end with fewer values."""
        ends = [table.columns[name] for name in atom.names]
        side = int(len(np.unique(ends[1])) < len(np.unique(ends[0])))
        _, starts, stops = atom.pairs.ranges(0, *ends)
        unstored = table.take((starts == stops) & (np.maximum(*ends) < self.terms.entities))
        self._spend(len(np.unique(unstored.columns[atom.names[side]])) * len(atom.pairs.directed))
        _record(atom, self._chances(atom, side, unstored), unstored)
        return Bindings.stack([self.join(atom, table), unstored.take(unstored.scores > 0)])

    def unite(
        self, union: list[Conjunction], rest: Conjunction, table: Bindings, wanted: set[str]
    ) -> list[Bindings]:
        origin = f"\0union {next(self._unions)}"
        self._outer.append(rest)
        tables = super().unite(
            union, rest, table.bind(origin, np.arange(len(table))), wanted | {origin}
        )
        self._outer.pop()
        needed = wanted | rest.names() | {origin}
        return [_any_of(part, needed, table.scores[part.columns[origin]]) for part in tables]


def _open_links(name: str, plan: Conjunction, table: Bindings) -> int:
    unbound = (atom for atom in plan.atoms if not table.columns.keys() & atom.names)
    return sum(name in atom.names for atom in unbound if atom.pairs.directed)


def _mirrored(atom: Atom) -> list[int]:
    """Where an atom repeats a relation backwards. A loop is one link, and counts forwards alone."""
    directed = list(atom.pairs.directed)
    return [position for position, d in enumerate(directed) if d & 1 and d ^ 1 in directed]


def _either(chances: Sequence[Floats] | Floats) -> Floats:
    """OR, where only a stored link gives exactly 1."""
    result: Floats = chances[0]
    for other in chances[1:]:
        certain = (result == 1) | (other == 1)
        result = np.where(certain, 1, np.minimum(result + other - result * other, HIGHEST))
    return result


def _record(atom: Atom, chances: Floats, table: Bindings) -> None:
    """Multiplies in an atom's [relations, rows] chances, and notes its likeliest edge."""
    np.multiply(table.scores, _either(chances), out=table.scores)
    directed = np.array(atom.pairs.directed)[chances.argmax(axis=0)]
    first, second = (table.columns[name] for name in atom.names)
    evidence = table.evidence[:, atom.slot]
    evidence["head"] = np.where(directed & 1, second, first)
    evidence["tail"] = np.where(directed & 1, first, second)
    evidence["relation"], evidence["score"] = directed >> 1, chances.max(axis=0)


def _any_of(table: Bindings, names: set[str], before: Doubles) -> Bindings:
    """Merges the branches' rows for one answer. `before` is each row's score outside the union."""
    order, first = table.groups(names)
    starts = np.flatnonzero(first)
    factors = (table.scores / before)[order]
    with np.errstate(divide="ignore"):
        either = -np.expm1(np.add.reduceat(np.log1p(-factors), starts))
    merged = table.take(order[starts])
    merged.scores[:] = before[order[starts]] * np.where(
        factors[starts] == 1, 1, either.clip(max=HIGHEST)
    )
    return merged
