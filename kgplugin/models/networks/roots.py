"""The roots of CBGNN's trees: spread over each connected part by spectral clustering."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2, vq
from scipy.sparse.csgraph import connected_components

from kgplugin.arrays import Doubles, Ints
from kgplugin.graph.arcs import Arcs

_ITERATIONS, _STEPS_AN_ITERATION, _SPARE_VECTORS = 8, 8, 4
_MOST_CLUSTERED = 20_000


def root_orders(arcs: Arcs, bases: int, spectral: bool, seed: int) -> Ints:
    """For each basis, all entities. Each connected part's root is the first of its entities.

    A part's roots depend on that part alone, so a change elsewhere moves none of its scores.
    """
    joins = np.ones(len(arcs.targets)), arcs.targets, arcs.starts
    joined = sparse.csr_array(joins, (arcs.entities,) * 2)
    parts = connected_components(joined, directed=False)[1]
    order, lots = np.argsort(parts, kind="stable"), np.empty((bases, arcs.entities))
    ranks = np.arange(len(order)) - parts[order].searchsorted(parts[order])
    lots[:, order] = np.random.default_rng(seed).random((ranks.max() + 1, bases))[ranks].T
    for part in np.flatnonzero(np.bincount(parts) > bases) if spectral else ():
        members, rng = np.flatnonzero(parts == part), np.random.default_rng(seed)
        places = spectral_embedding(joined[members][:, members], bases, rng)
        lots[np.arange(bases), members[_central(places, bases, rng)]] = -1
    return np.argsort(lots, axis=1)


def spectral_embedding(joined: Any, count: int, rng: np.random.Generator) -> Doubles:
    """The leading eigenvectors of the lazy random walk, roughly, by subspace iteration."""
    scales = sparse.diags_array(joined.sum(axis=1) ** -0.5)
    lazy = (scales @ joined @ scales + sparse.eye_array(joined.shape[0])) / 2
    vectors = rng.standard_normal((joined.shape[0], count + _SPARE_VECTORS))
    for _ in range(_ITERATIONS):
        for _ in range(_STEPS_AN_ITERATION):
            vectors = lazy @ vectors
        vectors = np.linalg.qr(vectors)[0]
    leading = np.linalg.eigh(vectors.T @ (lazy @ vectors))[1][:, -count:]
    places: Doubles = scales @ vectors @ leading
    return places


def _central(places: Doubles, count: int, rng: np.random.Generator) -> Ints:
    """The row nearest to each of `count` centres of k-means."""
    places = places / places.std()
    sample = places[rng.permutation(len(places))[:_MOST_CLUSTERED]]
    with warnings.catch_warnings(action="ignore"):  # an empty cluster keeps its centre
        centres = kmeans2(sample, _far_apart(sample, count, rng), minit="matrix")[0]
    return np.asarray(vq(centres, places)[0], np.int64)


def _far_apart(places: Doubles, count: int, rng: np.random.Generator) -> Doubles:
    """k-means++. SciPy's own takes the square of the time, and fails on rows that coincide."""
    chosen, gaps = [0], np.full(len(places), np.inf)
    for _ in range(count - 1):
        gaps = np.minimum(gaps, ((places - places[chosen[-1]]) ** 2).sum(axis=1) + 1e-12)
        chosen.append(int(rng.choice(len(places), p=gaps / gaps.sum())))
    return places[chosen]
