"""Relations that repeat one another: inverses, duplicates, and those that are their own inverse."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kgplugin.arrays import Doubles, Ints, run_starts
from kgplugin.graph.adjacency import both_directions, links_of

_OVERLAP = 0.8
_FEWEST_SHARED = 3


def twins(links: Ints, relations: int) -> tuple[Ints, Ints, Doubles]:
    """Relations, the directed relations that join nearly the same pairs, and the overlap."""
    sources, directed, targets = both_directions(links[links[:, 0] != links[:, 2]]).T
    pairs = sources * (int(links.max()) + 1) + targets
    order = np.argsort(pairs)
    cells = run_starts(pairs[order]).cumsum() - 1, directed[order]
    joins = sparse.csr_array((np.ones(len(pairs)), cells), (len(pairs), 2 * relations))
    shared, sizes = (joins.T @ joins).tocoo(), np.bincount(directed, minlength=2 * relations)
    one, other = shared.row.astype(np.int64), shared.col.astype(np.int64)
    overlap = shared.data / np.maximum(sizes[one], sizes[other])
    found = (one % 2 == 0) & (one < other) & (overlap >= _OVERLAP) & (shared.data >= _FEWEST_SHARED)
    return one[found] // 2, other[found], overlap[found]


def families(links: Ints, relations: int) -> Ints:
    """For each relation, the first of those that a chain of twins joins it to."""
    one, other, overlap = twins(links, relations)
    joined = sparse.csr_array((overlap, (one, other // 2)), (relations, relations))
    _, firsts, labels = np.unique(
        connected_components(joined, directed=False)[1], return_index=True, return_inverse=True
    )
    return firsts[labels]


def kin_keys(links: Ints, family: Ints, entities: int) -> Ints:
    """A number that links share if they join the same two entities by relations of one family."""
    ends = np.sort(links[:, ::2], axis=1)
    keys: Ints = (family[links[:, 1]] * entities + ends[:, 0]) * entities + ends[:, 1]
    return keys


def implied(links: Ints, relations: int) -> Ints:
    """The copy that each link would have in each of its relation's twins."""
    copies = [links[:0]]
    for one, other in zip(*twins(links, relations)[:2], strict=True):
        for source, directed in ((one, other), (other // 2, 2 * one + other % 2)):
            heads, _, tails = links[links[:, 1] == source].T
            copies.append(links_of(heads, directed, tails))
    return np.concatenate(copies)
