"""A model that answers at once, so that a search with it shows what the real one would ask."""

from dataclasses import dataclass

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints
from kgplugin.graph.domains import Domains
from kgplugin.models.predictor import Predictor
from kgplugin.models.probability import LinkModel

_CHANCE, _MOST_ANSWERING = 0.5, 64


@dataclass(frozen=True)
class StandIn:
    """A LinkModel that guesses the commonest answers."""

    real: LinkModel

    @property
    def predictor(self) -> Predictor:
        return self.real.predictor

    @property
    def domains(self) -> Domains:
        return self.real.domains

    def probabilities(self, entities: Ints, directed: int) -> Floats:
        row = self.domains.fits(directed ^ 1) * np.float32(_CHANCE)
        rows: Floats = np.tile(row, (len(entities), 1))
        rows[self.domains.adjacency.answers(entities, directed)] = 1
        return rows

    def of(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        return np.full(len(entities), _CHANCE, np.float32)

    def best(
        self,
        entities: Ints,
        directed: int,
        top: int,
        min_score: float = 0,
        among: Bools | None = None,
        quick: bool = False,
    ) -> tuple[Ints, Ints, Floats]:
        fitting = np.flatnonzero(
            self.domains.fits(directed ^ 1) & (True if among is None else among)
        )
        common = np.argsort(-self.domains.adjacency.popularity(directed)[fitting], kind="stable")
        answers = fitting[common[: top - 1]]
        owners = np.arange(min(len(entities), _MOST_ANSWERING)).repeat(len(answers))
        return owners, np.resize(answers, len(owners)), self.of(owners, directed, owners)
