"""The predictor seam: all that evaluation, search and write-back know of a model."""

from typing import Protocol

from kgplugin.arrays import Bools, Floats, Ints


class Predictor(Protocol):
    """A model bound to one snapshot, whose codes it takes and gives."""

    @property
    def entities(self) -> Bools:
        """Which entities it can score."""

    @property
    def relations(self) -> Bools:
        """Which relations it can score."""

    def scores(self, entities: Ints, directed: Ints, candidates: Ints | None = None) -> Floats:
        """A new [questions, candidates] array; by default all entities are candidates.

        Higher is more plausible, and a row's softmax estimates how its answers are spread.
        """


def can_score(predictor: Predictor, links: Ints) -> Bools:
    ends = predictor.entities[links[:, 0]] & predictor.entities[links[:, 2]]
    scorable: Bools = ends & predictor.relations[links[:, 1]] & (links >= 0).all(axis=1)
    return scorable
