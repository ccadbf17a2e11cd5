"""The evidence for a same-as link between the two sides of a graph.

Its main rule is the path same(x, y) <- r(x, a), same(a, b), r'(y, b), where r' is what the other
side calls r. A shared literal value is evidence of the same kind.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from kgplugin.arrays import Bools, Doubles, Floats, Ints, chunks, distinct, run_starts
from kgplugin.compiled import compiled
from kgplugin.graph.adjacency import both_directions
from kgplugin.graph.snapshot import Snapshot
from kgplugin.threads import in_threads

_CANDIDATES = 24  # of each entity on the left
_PAIRS_AN_ENTITY = 2_000  # the commonest traits propose no candidates, but count for them
_ENTITIES_A_PASS, _PAIRS_A_PASS = 4_096, 1 << 16
_MARKS, _MUCH_LONGER = 4_096, 8


@dataclass(frozen=True)
class Evidence:
    left: Ints
    right: Ints
    features: Floats  # [pairs, n]; the first is a likeness between 0 and 1


class Sides:
    def __init__(self, graph: Snapshot, links: Ints, left: Bools, right: Bools) -> None:
        """An entity that is on neither side, or on both, is only a neighbour."""
        self.graph, self.left, self.right = graph, left & ~right, right & ~left
        self.common = left & right
        self.size, self._directions = len(left), 2 * len(graph.relations)
        arcs = both_directions(links)
        self._arcs = arcs[np.argsort(arcs[:, 0], kind="stable")]  # or each round would scatter

    @cached_property
    def _right_relations(self) -> Ints:
        return distinct(self._arcs[self.right[self._arcs[:, 0]], 1])

    @cached_property
    def _values(self) -> Any:
        literals, texts = self.graph.tables["literals"], self.graph.texts.texts
        plain = pc.utf8_lower(pc.utf8_trim_whitespace(texts.take(literals["value"])))
        values = np.asarray(plain.dictionary_encode().indices, np.int64)
        return self._traits(literals["entity"].astype(np.int64), values)

    def _traits(self, entities: Ints, keys: Ints) -> Any:
        """[entities, traits], of those that both sides have; a rare one weighs more."""
        if keys.max(initial=0) > self.size:
            keys = np.unique(keys, return_inverse=True)[1]
        cells = entities.astype(np.int32), keys.astype(np.int32)
        held = sparse.csr_array((np.ones(len(keys)), cells), (self.size, keys.max(initial=0) + 1))
        held.data[:] = 1
        fans = np.maximum(held.T @ self.left, held.T @ self.right).clip(1)
        held.data[:] = np.sqrt(np.log1p(self.size / fans))[held.indices]
        return held

    def _translation(self, partner: Ints) -> Ints:
        """For each of the left side's directed relations, the right side's."""
        is_matched = partner >= 0
        matched = is_matched[self._arcs[:, 0]] & is_matched[self._arcs[:, 2]]
        (heads, directed, tails), ways = self._arcs[matched].T, []
        pairs, rows = np.unique(partner[heads] * self.size + partner[tails], return_inverse=True)
        for chosen in (self.left[heads], self.right[heads]):
            cells = np.ones(chosen.sum()), (rows[chosen], directed[chosen])
            ways.append(sparse.csr_array(cells, (len(pairs), self._directions)))
        together = (ways[0].T @ ways[1]).tocoo()
        totals = ways[0].sum(axis=0)[together.row] + ways[1].sum(axis=0)[together.col]
        order = np.lexsort((-together.data / (totals + 2), together.row))
        firsts = order[run_starts(together.row[order])]
        translation, theirs = np.arange(self._directions), self._right_relations
        translation[together.row[firsts]] = together.col[firsts]
        translation[theirs] = theirs  # a relation that both sides have means the same on both
        return translation

    def evidence(self, pairs: Ints, open_: Bools, barred: Ints) -> Evidence:
        """Given the `pairs` taken to be the same, of the entities still `open_`."""
        partner = np.where(self.left | self.right, -1, np.arange(self.size))
        partner[pairs[:, 0]] = partner[pairs[:, 1]] = pairs[:, 1]
        heads, directed, tails = self._arcs.T
        directed = np.where(self.left[heads], self._translation(partner)[directed], directed)
        near = (partner[tails] >= 0) & (heads != tails)
        ends = partner[tails[near]]
        held = [
            (heads[near], ends * self._directions + directed[near]),
            (heads[near], ends),
            (heads, directed),
        ]
        typed, *others = in_threads(lambda both: self._traits(*both), held, has_products=False)
        del held
        kinds = [typed, self._values, *others]
        lengths = np.column_stack([each.power(2).sum(axis=1) for each in kinds])
        # Side by side, all of an entity's traits are one read from memory.
        traits = sparse.hstack(kinds, "csr", np.float32)
        limits = np.cumsum([each.shape[1] for each in kinds])
        del kinds, typed, others
        traits.sort_indices()
        left, right = self._candidates(traits[:, : limits[2]], open_)
        allowed = ~np.isin(left * self.size + right, barred[:, 0] * self.size + barred[:, 1])
        left, right = left[allowed], right[allowed]
        return Evidence(left, right, _features(traits, limits, lengths, left, right))

    def _candidates(self, traits: Any, open_: Bools) -> tuple[Ints, Ints]:
        lefts, rights = np.flatnonzero(self.left & open_), np.flatnonzero(self.right & open_)
        scaled = (sparse.diags_array((traits.power(2).sum(axis=1) + 1) ** -0.5) @ traits).tocsr()
        ours, theirs = scaled[lefts], scaled[rights]
        costs = (ours > 0).sum(axis=0) * (theirs > 0).sum(axis=0)
        order = np.argsort(costs, kind="stable")
        kept = order[costs[order].cumsum() <= _PAIRS_AN_ENTITY * len(lefts)]
        ours, theirs = ours[:, kept], theirs[:, kept].T.tocsr()

        def best(part: slice) -> Ints:
            rows, columns = _best_products(_parts(ours[part]), _parts(theirs), len(rights))
            return np.stack([lefts[part][rows], rights[columns]])

        found = in_threads(best, list(chunks(len(lefts), 1, _ENTITIES_A_PASS)), has_products=False)
        left, right = np.concatenate([np.empty((2, 0), np.int64), *found], axis=1)
        return left, right


def _parts(matrix: Any) -> tuple[Any, Any, Floats]:
    return matrix.indptr, matrix.indices, matrix.data


def _features(traits: Any, limits: Ints, lengths: Doubles, left: Ints, right: Ints) -> Floats:
    """The likeness, its lead and that one's sign on each side, and three for each kind of trait."""
    columns = np.empty((5 + 3 * len(limits), len(left)), np.float32)

    def fill(part: slice) -> None:
        both = _shared(_parts(traits), limits, left[part], right[part])
        one, other = (lengths.take(side[part], axis=0).T for side in (left, right))
        telling = [each[0] + each[1] + each[2] for each in (both, one, other)]
        columns[0, part] = telling[0] / np.sqrt(telling[1] * telling[2] + 1)
        columns[5::3, part] = both / np.sqrt(one * other + 1)
        columns[6::3, part] = np.log1p(both)
        columns[7::3, part] = np.log1p((one + other - 2 * both).clip(0))

    list(in_threads(fill, list(chunks(len(left), 1, _PAIRS_A_PASS)), has_products=False))
    columns[1], columns[2] = lead(left, columns[0]), lead(right, columns[0])
    columns[3:5] = np.tanh(30 * columns[1:3])
    return columns.T


@compiled()
def lead(owners: Ints, values: Floats) -> Floats:
    """How far each value is above its owner's best other one, or 0. None is negative."""
    best, second = np.zeros((2, owners.max() + 1 if len(owners) else 0), np.float32)
    for n, owner in enumerate(owners):
        second[owner] = max(second[owner], min(best[owner], values[n]))
        best[owner] = max(best[owner], values[n])
    rivals: Floats = np.where(values == best[owners], second[owners], best[owners])
    return values - rivals


@compiled()
def _best_products(ours: Any, theirs: Any, width: int) -> tuple[Ints, Ints]:
    """The highest cells of each row of two sparse matrices' product, which is never built."""
    (starts, traits, weights), (firsts, holders, shares) = ours, theirs
    rows, columns = np.empty((2, _CANDIDATES * len(starts)), np.int64)
    sums, best, size = np.zeros(width, np.float32), np.empty(_CANDIDATES + 1, np.float32), 0
    for row in range(len(starts) - 1):
        for place in range(starts[row], starts[row + 1]):
            first, last, weight = firsts[traits[place]], firsts[traits[place] + 1], weights[place]
            for column, share in zip(holders[first:last], shares[first:last]):  # noqa: B905
                sums[np.uint32(column)] += weight * share
        # Walking twice beats listing the columns met, where each read waits for the one before.
        kept, best[:] = 0, 0
        for trait in traits[starts[row] : starts[row + 1]]:
            for column in holders[firsts[trait] : firsts[trait + 1]]:
                value, sums[np.uint32(column)] = sums[np.uint32(column)], 0
                if value > best[_CANDIDATES - 1]:
                    rank, kept = kept, min(kept + 1, _CANDIDATES)
                    while rank and best[rank - 1] < value:
                        best[rank], columns[size + rank] = best[rank - 1], columns[size + rank - 1]
                        rank -= 1
                    best[rank], columns[size + rank] = value, column
        rows[size : size + kept] = row
        size += kept
    return rows[:size], columns[:size]


@compiled()
def _shared(traits: Any, limits: Ints, left: Ints, right: Ints) -> Doubles:
    """[kinds, pairs]: the product of two rows. The pairs of one left row come together, and
    the marks of its columns spare most searches. A much longer right row is searched instead."""
    (starts, columns, weights), products = traits, np.zeros((len(limits), len(left)))
    marks, firsts, lasts = np.full(_MARKS, -1, np.int32), starts[right], starts[right + 1]
    for pair, row in enumerate(left):
        first, last, found, end, kind = firsts[pair], lasts[pair], starts[row], starts[row + 1], 0
        if not pair or row != left[pair - 1]:
            marks[columns[found:end] % _MARKS] = row
        walks_left = last - first > _MUCH_LONGER * (end - found)
        if walks_left:
            first, last, found, end = found, end, first, last
        for place, column in enumerate(columns[first:last]):
            if marks[np.uint32(column) % _MARKS] == row:
                found += np.searchsorted(columns[found:end], column)
                if found < end and columns[found] == column:
                    while column >= limits[kind]:
                        kind += 1
                    products[kind, pair] += weights[first + place if walks_left else found] ** 2
    return products
