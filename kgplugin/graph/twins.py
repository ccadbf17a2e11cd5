"""Relations that repeat one another: inverses, duplicates, and those that are their own inverse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kgplugin.arrays import Doubles, Ints, run_starts
from kgplugin.graph.adjacency import links_of

_OVERLAP = 0.8
_FEWEST_SHARED = 3


class Twins(NamedTuple):
    relations: Ints
    others: Ints  # the directed relations that join nearly the same pairs
    overlaps: Doubles

    def families(self, relations: int) -> Ints:
        """For each relation, the first of those that a chain of twins joins it to."""
        from scipy.sparse.csgraph import connected_components

        cells = self.relations, self.others // 2
        joined = sparse.csr_array((self.overlaps, cells), (relations, relations))
        _, firsts, labels = np.unique(
            connected_components(joined, directed=False)[1], return_index=True, return_inverse=True
        )
        return firsts[labels]

    def implied(self, links: Ints) -> Ints:
        """The copy that each link would have in each of its relation's twins."""
        copies = [links[:0]]
        for one, other in zip(self.relations, self.others, strict=True):
            for source, directed in ((one, other), (other // 2, 2 * one + other % 2)):
                heads, _, tails = links[links[:, 1] == source].T
                copies.append(links_of(heads, directed, tails))
        return np.concatenate(copies)


def twins(links: Ints, relations: int) -> Twins:
    heads, codes, tails = links.T
    sizes, width = np.bincount(codes[heads != tails], minlength=relations).repeat(2), 2 * relations
    pairs = np.minimum(heads, tails) * (int(links.max(initial=0)) + 1) + np.maximum(heads, tails)
    pairs, directed = np.divmod(
        np.sort((pairs * width + 2 * codes + (heads > tails))[heads != tails]), width
    )
    firsts = run_starts(pairs)
    repeated = ~(firsts & np.roll(firsts, -1))  # a pair with one link shares nothing
    rows, directed = firsts[repeated].cumsum() - 1, directed[repeated]
    cells = np.append(2 * rows, 2 * rows + 1), np.append(directed, directed ^ 1)
    joins = sparse.csr_array((np.ones(2 * len(rows)), cells), (2 * len(rows), width))
    shared = (joins.T @ joins).tocoo()
    one, other = shared.row.astype(np.int64), shared.col.astype(np.int64)
    overlap = shared.data / np.maximum(sizes[one], sizes[other])
    found = (one % 2 == 0) & (one < other) & (overlap >= _OVERLAP) & (shared.data >= _FEWEST_SHARED)
    return Twins(one[found] // 2, other[found], overlap[found])


def kin_keys(links: Ints, family: Ints, entities: int) -> Ints:
    """A number that links share if they join the same two entities by relations of one family."""
    heads, relations, tails = links.T
    keys: Ints = (family[relations] * entities + np.minimum(heads, tails)) * entities
    keys += np.maximum(heads, tails)
    return keys
