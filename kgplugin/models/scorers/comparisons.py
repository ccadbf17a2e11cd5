"""How query vectors meet entities.

Each takes [..., batch, width] and [..., n, width], and gives [..., batch, n]. Higher is more
plausible.
"""

from collections.abc import Callable
from typing import TypeAlias

from kgplugin.models.scorers.vectors import Array as Array

Comparison: TypeAlias = Callable[[Array, Array], Array]

SMALLEST_SQUARED_DISTANCE = 1e-12  # keeps the root's gradient finite


def dot(queries: Array, entities: Array) -> Array:
    return queries @ entities.mT


def squared(queries: Array, entities: Array) -> Array:
    """Minus the squared distance, by way of one matrix product."""
    scores = dot(2 * queries, entities)
    scores -= _squared_lengths(queries)
    scores -= _squared_lengths(entities).mT
    return scores


def euclidean(queries: Array, entities: Array) -> Array:
    return -((-squared(queries, entities)).clip(min=SMALLEST_SQUARED_DISTANCE) ** 0.5)


def manhattan(queries: Array, entities: Array) -> Array:
    queries, entities = each_pair(queries, entities)
    return -abs(queries - entities).sum(-1)


def each_pair(queries: Array, entities: Array) -> tuple[Array, Array]:
    """Shaped so that arithmetic on the two gives [..., batch, n, width]."""
    return queries[..., None, :], entities[..., None, :, :]


def _squared_lengths(rows: Array) -> Array:
    return (rows * rows).sum(-1)[..., None]


BY_PRODUCTS = (dot, squared, euclidean)
