"""Probabilities for any predictor, from a link's share of its question's softmax."""

from dataclasses import dataclass

import numpy as np

from kgplugin.arrays import Bools, Doubles, Floats, Ints, chunks, top_columns
from kgplugin.graph.domains import Domains
from kgplugin.models.predictor import Predictor
from kgplugin.models.probability import Calibration, joined, possible, squashed

QUESTION_FEATURES = ("constant", "answers", "answered", "expectation", "unexplained")


@dataclass(frozen=True)
class Questions:
    """Scores for one directed relation, with -inf for the stored answers."""

    scores: Floats
    log_totals: Doubles  # of each row's softmax, stored answers included
    features: Doubles
    stored: tuple[Ints, Ints]


def ask(predictor: Predictor, domains: Domains, entities: Ints, directed: int) -> Questions:
    """Links that cannot be also get -inf."""
    scores = predictor.scores(entities, np.full(len(entities), directed))
    if predictor.entities.any() and not predictor.entities.all():
        scores[:, ~predictor.entities] = -np.inf
    peaks = scores.max(axis=1, keepdims=True)
    masses = scores - peaks
    totals = np.exp(masses, out=masses).sum(axis=1)
    stored = domains.adjacency.answers(entities, directed)
    counts = np.bincount(stored[0], minlength=len(entities))
    explained = np.bincount(stored[0], masses[stored], len(entities)) / totals

    features = np.ones((len(entities), len(QUESTION_FEATURES)))
    features[:, 1], features[:, 2] = np.log1p(counts), counts > 0
    features[:, 3] = np.log(domains.odds_of_another(entities, directed, counts))
    features[:, 4] = np.log(1.001 - explained)

    scores[stored] = -np.inf
    np.putmask(scores, ~possible(predictor, domains, entities[:, None], directed), -np.inf)
    return Questions(scores, np.log(totals, dtype=float) + peaks[:, 0], features, stored)


@dataclass(frozen=True)
class SoftmaxLinks:
    """A LinkModel."""

    predictor: Predictor
    domains: Domains
    calibration: Calibration

    def probabilities(self, entities: Ints, directed: int) -> Floats:
        questions = ask(self.predictor, self.domains, entities, directed)
        rows = self._chances(questions.scores, self._offsets(questions, directed)[:, None])
        rows[questions.stored] = 1
        return rows

    def of(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        asking, owners = np.unique(entities, return_inverse=True)
        order, chances = np.argsort(owners), np.empty(len(entities), np.float32)
        for chunk in chunks(len(asking), self.domains.adjacency.entities):
            rows = order[slice(*owners[order].searchsorted([chunk.start, chunk.stop]))]
            cells = owners[rows] - chunk.start, answers[rows]
            chances[rows] = self.probabilities(asking[chunk], directed)[cells]
        return chances

    def best(
        self,
        entities: Ints,
        directed: int,
        top: int,
        min_score: float = 0,
        among: Bools | None = None,
        quick: bool = False,
    ) -> tuple[Ints, Ints, Floats]:
        found, least = [], np.float64(min_score)
        for chunk in chunks(len(entities), self.domains.adjacency.entities):
            questions = ask(self.predictor, self.domains, entities[chunk], directed)
            scores, offsets = questions.scores, self._offsets(questions, directed)
            rows = np.arange(len(scores))
            if among is not None:
                scores[:, ~among] = -np.inf
            if min_score:  # most questions have no answer that good, and need no selection
                rows = rows[self._chances(scores.max(axis=1), offsets) >= least]
                scores = scores[rows]
            answers = top_columns(scores, top)
            chances = self._chances(
                scores[np.arange(len(rows))[:, None], answers], offsets[rows, None]
            )
            kept = np.nonzero((chances > 0) & (chances >= least))
            found.append((rows[kept[0]] + chunk.start, answers[kept], chances[kept]))
        return joined(found)

    def _offsets(self, questions: Questions, directed: int) -> Floats:
        fitted = self.calibration
        offsets: Doubles = questions.features @ fitted.weights - fitted.slope * questions.log_totals
        offsets += fitted.biases[directed]
        return offsets.astype(np.float32)

    def _chances(self, scores: Floats, offsets: Floats) -> Floats:
        return squashed(scores * self.calibration.slope + offsets)
