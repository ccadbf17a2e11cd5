"""The predictor seam: all that evaluation, search and write-back know of a model."""

from typing import Protocol

from kgplugin.arrays import Bools, Floats, Ints


class Scope(Protocol):
    @property
    def entities(self) -> Bools:
        """Which entities it can score."""

    @property
    def relations(self) -> Bools:
        """Which relations it can score."""


class Predictor(Scope, Protocol):
    """A model bound to one snapshot, whose codes it takes and gives."""

    def scores(self, entities: Ints, directed: Ints) -> Floats:
        """A new [questions, all entities] array.

        Higher is more plausible, and a row's softmax estimates how its answers are spread.
        """

    def paired(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        """The score of each entity with its own answer."""


def can_score(predictor: Predictor, links: Ints) -> Bools:
    ends = predictor.entities[links[:, 0]] & predictor.entities[links[:, 2]]
    scorable: Bools = ends & predictor.relations[links[:, 1]] & (links >= 0).all(axis=1)
    return scorable


def scanned_by(predictor: Predictor) -> int:
    """The entities that one question looks at: all, unless the predictor has an index."""
    return int(getattr(predictor, "scanned", len(predictor.entities)))
