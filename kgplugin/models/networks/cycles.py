"""Cycle bases from shortest-path trees, and the graph of their cycles.

A link that is in no tree closes one cycle in each: itself, and the tree's path between its ends.
Candidates close cycles in the same way, and change nothing here.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kgplugin.arrays import Codes, Floats, Ints, distinct, expand
from kgplugin.compiled import compiled
from kgplugin.graph.arcs import Arcs

APART, FAR = -1, -2  # lengths: in different parts of the graph; joined, but by too long a path
_DEGREES = np.array([2, 4, 10, 30, 100])  # at which an entity's order of degree goes up
_CYCLES_AN_EDGE = 16  # a hub's edge lies on thousands, of which the shortest are looked at


class Trees(NamedTuple):
    """Columns over (basis, entity), whose row also names the tree edge up from that entity."""

    parents: Ints  # -1 at a root
    steps: Ints  # the directed relation that leads up
    depths: Ints
    roots: Ints
    links: Ints  # the tree edge's row among the links


class Cycles(NamedTuple):
    relations: Ints  # of the link that closes each
    lengths: Ints  # of the path from its head to its tail
    # [cycles, longest]: that path's directed relations, then -1. Without a path, the first and
    # the last are the head's and the tail's step up their trees.
    steps: Codes
    edges: Codes  # the path's tree edges
    sizes: Codes  # one more: each entity's order of degree. Without a path, the ends' alone.

    def rows(self, rows: Ints) -> "Cycles":
        columns: Iterable[Any] = self
        return Cycles(*(column[rows] for column in columns))

    def before(self, others: "Cycles") -> "Cycles":
        pairs: Iterable[Any] = zip(self, others, strict=True)
        return Cycles(*map(np.concatenate, pairs))


@dataclass(frozen=True)
class Bases:
    arcs: Arcs
    orders: Ints  # in which each basis tries entities as roots
    longest: int  # path

    @cached_property
    def trees(self) -> Trees:
        arcs = self.arcs
        return Trees(*_grow(arcs.starts, arcs.targets, arcs.directed, arcs.origins, self.orders))

    @cached_property
    def _sizes(self) -> Ints:
        return np.tile(_DEGREES.searchsorted(self.arcs.degrees, "right"), len(self.orders))

    def closed_by(self, links: Ints) -> Cycles:
        """Each link's cycle in the first basis, then in the second, and so on."""
        offsets = self.arcs.entities * np.arange(len(self.orders))[:, None]
        heads, tails = ((offsets + links[:, end]).ravel() for end in (0, 2))
        relations = np.tile(links[:, 1], len(self.orders))
        return Cycles(relations, *_paths(self.trees, self._sizes, heads, tails, self.longest))

    def basis_cycles(self) -> tuple[Cycles, Ints]:
        """Those that are not too long, the shortest first; and for each, basis * links + link."""
        arcs, forward = self.arcs, self.arcs.directed % 2 == 0
        links = np.column_stack([arcs.sources, arcs.directed // 2, arcs.targets])[forward]
        cycles, rows = self.closed_by(links), np.tile(arcs.origins[forward], len(self.orders))
        in_tree = (cycles.lengths == 1) & (self.trees.links[cycles.edges[:, 0]] == rows)
        kept = np.flatnonzero((cycles.lengths >= 0) & ~in_tree)
        kept = kept[np.argsort(cycles.lengths[kept].astype(np.uint8), kind="stable")]
        return cycles.rows(kept), kept - kept % max(1, len(links)) + rows[kept]

    @cached_property
    def observed(self) -> Cycles:
        return self.basis_cycles()[0]

    @cached_property
    def _passing(self) -> tuple[Ints, Codes]:
        return _cycles_of_edges(self.observed.edges, len(self.trees.parents))

    def overlapping(self, cycles: Cycles) -> Ints:
        """For each cycle, the two observed ones with which it shares most links, or -1."""
        return _most_shared(*self._passing, cycles.edges, len(self.observed.lengths))

    @cached_property
    def _graph(self) -> tuple[Ints, Ints]:
        """Each cycle is joined to itself and to the best other, both ways."""
        best, count = self.overlapping(self.observed), max(1, len(self.observed.lengths))
        own = np.arange(len(best))
        other = np.where(best[:, 0] == own, best[:, 1], best[:, 0])
        other = np.where(other < 0, own, other)
        keys = distinct(
            np.concatenate([own * count + other, other * count + own, own * (count + 1)])
        )
        return keys.searchsorted(np.arange(len(own) + 1) * count), keys % count

    @cached_property
    def degrees(self) -> Floats:
        return np.diff(self._graph[0]).astype(np.float32)

    def neighbours(self, rows: Ints) -> tuple[Ints, Ints]:
        """Of some observed cycles, themselves included: the cycle's position, and the neighbour."""
        starts, others = self._graph
        owners, places = expand(starts[rows], starts[rows + 1])
        return owners, others[places]


@compiled()
def _grow(
    starts: Ints, targets: Ints, directed: Ints, origins: Ints, orders: Ints
) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    table = np.full((5, orders.size), -1, np.int64)
    parents, steps, depths, roots, links = table[0], table[1], table[2], table[3], table[4]
    queue = np.empty(orders.shape[1], np.int64)
    for basis, order in enumerate(orders):
        offset = basis * len(order)
        for root in order:
            if roots[offset + root] >= 0:
                continue
            roots[offset + root], depths[offset + root], queue[0], turn, end = root, 0, root, 0, 1
            while turn < end:
                entity, turn = queue[turn], turn + 1
                first, degree = starts[entity], starts[entity + 1] - starts[entity]
                shift = basis * degree // len(orders)  # so that the trees break ties differently
                for place in range(shift, shift + degree):
                    arc = first + place - degree * (place >= degree)
                    child = offset + targets[arc]
                    if roots[child] < 0:
                        parents[child], steps[child] = offset + entity, directed[arc] ^ 1
                        depths[child], roots[child] = depths[offset + entity] + 1, root
                        links[child], queue[end] = origins[arc], targets[arc]
                        end += 1
    return parents, steps, depths, roots, links


@compiled()
def _paths(
    trees: Trees, orders: Ints, heads: Ints, tails: Ints, longest: int
) -> tuple[Ints, Codes, Codes, Codes]:
    parents, up, depths, roots, _ = trees
    lengths, steps = np.full(len(heads), APART), np.full((len(heads), longest), -1, np.int32)
    edges, rising, falling = steps.copy(), np.empty(longest, np.int64), np.empty(longest, np.int64)
    sizes = np.zeros((len(heads), longest + 1), np.int32)
    for row in range(len(heads)):
        one, other, ups, downs = heads[row], tails[row], 0, 0
        steps[row, 0], steps[row, -1] = up[one], up[other]
        sizes[row, 0], sizes[row, -1] = orders[one], orders[other]
        if roots[one] != roots[other]:
            continue
        while one != other and ups + downs < longest:
            if depths[one] >= depths[other]:
                rising[ups], one, ups = one, parents[one], ups + 1
            else:
                falling[downs], other, downs = other, parents[other], downs + 1
        lengths[row] = ups + downs if one == other else FAR
        if one == other:
            steps[row, 0], steps[row, -1], sizes[row, -1] = -1, -1, 0
        for place in range(lengths[row]):
            edge = rising[place] if place < ups else falling[ups + downs - 1 - place]
            edges[row, place], steps[row, place] = edge, up[edge] ^ (place >= ups)
            sizes[row, place + 1] = orders[parents[edge] if place < ups else edge]
    return lengths, steps, edges, sizes


@compiled()
def _cycles_of_edges(edges: Codes, count: int) -> tuple[Ints, Codes]:
    """Where each tree edge's first cycles start, and those cycles."""
    sizes = np.zeros(count + 1, np.int64)
    for edge in edges.flat:
        sizes[edge + 1] += edge >= 0 and sizes[edge + 1] < _CYCLES_AN_EDGE
    starts = sizes.cumsum()
    cycles, ends = np.empty(starts[-1], np.int32), starts[:-1].copy()
    for cycle in range(len(edges)):
        for edge in edges[cycle]:
            if edge >= 0 and ends[edge] < starts[edge + 1]:
                cycles[ends[edge]] = cycle
                ends[edge] += 1
    return starts, cycles


@compiled()
def _most_shared(starts: Ints, passing: Codes, edges: Codes, count: int) -> Ints:
    """The shorter cycle wins a tie."""
    best, shared = np.full((len(edges), 2), -1), np.zeros(count, np.uint8)
    met = np.empty(edges.shape[1] * _CYCLES_AN_EDGE + 1, np.int64)
    for row in range(len(edges)):
        size = first = second = 0
        for edge in edges[row]:
            for place in range(starts[edge], starts[edge + 1] if edge >= 0 else 0):
                met[size] = passing[place]
                size += shared[passing[place]] == 0
                shared[passing[place]] += 1
        for place in range(size):
            merit = np.int64(shared[met[place]]) * (count + 1) - met[place]
            first, second, shared[met[place]] = max(first, merit), max(second, min(first, merit)), 0
        for place in range(min(2, size)):
            best[row, place] = -(second if place else first) % (count + 1)
    return best
