"""Negatives shared by a batch."""

import numpy as np

from kgplugin.arrays import Doubles, Floats, Ints
from kgplugin.compiled import compiled

_DEGREE_POWER = 0.5


@compiled()
def places_in(ordered: Ints | Doubles, keys: Ints | Doubles) -> Ints:
    """`searchsorted`, with all keys descending together, so that none waits for a branch."""
    places, size = np.zeros(len(keys), np.int64), len(ordered)
    while size:
        half = size // 2
        for n in range(len(keys)):
            places[n] += (size - half) * (ordered[places[n] + half] < keys[n])
        size = half
    return places


class SharedNegatives:
    """Draws distinct entities, well-linked ones more often, with the bias that undoes that.

    Asked for as many as there are entities, it gives them all with no bias.
    """

    def __init__(self, degrees: Ints, count: int, rng: np.random.Generator) -> None:
        self._count = min(count, len(degrees))
        self._entities = rng.permutation(len(degrees))
        weights = (degrees[self._entities] + 1.0) ** _DEGREE_POWER
        # Entities whose chance would pass 1 are always drawn; the others share what is left.
        certain = np.zeros(len(weights), dtype=bool)
        chances = np.ones(len(weights))
        while not certain.all():
            share = (self._count - certain.sum()) / weights[~certain].sum()
            chances = np.where(certain, 1.0, weights * share)
            if (chances <= 1).all():
                break
            certain |= chances >= 1
            chances[certain] = 1.0
        self._ends = np.cumsum(chances)[:-1]
        self._bias = -np.log(chances).astype(np.float32)

    def draw(self, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Sorted entities, and minus the log of each one's chance."""
        marks = rng.uniform(1e-6, 1 - 1e-6) + np.arange(self._count, dtype=np.float64)
        positions = places_in(self._ends, marks)
        positions = positions[np.argsort(self._entities[positions])]
        return self._entities[positions], self._bias[positions]
