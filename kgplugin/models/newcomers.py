"""Lets the rules answer for new entities, in a blend that otherwise uses its embedding alone."""

from dataclasses import dataclass

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints
from kgplugin.graph.domains import Domains
from kgplugin.models.predictor import Predictor
from kgplugin.models.probability import LinkModel, joined

_LEAST = 1e-30


@dataclass(frozen=True)
class WithNewcomers:
    """A LinkModel, and its own Predictor. A link is `usual`'s if that knows both of its ends."""

    usual: LinkModel
    rules: LinkModel

    @property
    def predictor(self) -> Predictor:
        return self

    @property
    def domains(self) -> Domains:
        return self.usual.domains

    @property
    def entities(self) -> Bools:
        return self._met | self.rules.predictor.entities

    @property
    def relations(self) -> Bools:
        return self.usual.predictor.relations

    @property
    def _met(self) -> Bools:
        return self.usual.predictor.entities

    def probabilities(self, entities: Ints, directed: int) -> Floats:
        rows = (model.probabilities(entities, directed) for model in (self.usual, self.rules))
        return np.where(self._met[entities, None] & self._met, next(rows), next(rows))

    def of(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        chances = (model.of(entities, directed, answers) for model in (self.usual, self.rules))
        return np.where(self._met[entities] & self._met[answers], next(chances), next(chances))

    def best(
        self,
        entities: Ints,
        directed: int,
        top: int,
        min_score: float = 0,
        among: Bools | None = None,
        quick: bool = False,
    ) -> tuple[Ints, Ints, Floats]:
        old, new = np.flatnonzero(self._met[entities]), np.flatnonzero(~self._met[entities])
        unmet, parts = ~self._met if among is None else ~self._met & among, []
        for model, rows, allowed in (
            (self.usual, old, among),
            (self.rules, old, unmet),
            (self.rules, new, among),
        ):
            places, answers, chances = model.best(
                entities[rows], directed, top, min_score, allowed, quick
            )
            parts.append((rows[places], answers, chances))
        places, answers, chances = joined(parts)
        order = np.lexsort((-chances, places))
        order = order[np.arange(len(order)) - places[order].searchsorted(places[order]) < top]
        return places[order], answers[order], chances[order]

    def scores(self, entities: Ints, directed: Ints) -> Floats:
        rows = np.empty((len(entities), len(self._met)), np.float32)
        for code in np.unique(directed).tolist():
            rows[directed == code] = self.probabilities(entities[directed == code], code)
        return _logarithms(rows)

    def paired(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        return _logarithms(self.of(entities, directed, answers))


def _logarithms(chances: Floats) -> Floats:
    np.log(chances.clip(_LEAST), out=chances)
    return chances
