"""Turns any predictor's scores into probabilities that links which are not stored are true."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.arrays import Doubles, Floats, Ints, chunks, contains, top_columns
from kgplugin.graph.domains import Domains
from kgplugin.models.predictor import Predictor

HIGHEST = 0.9999  # only a stored link has probability 1
QUESTION_FEATURES = ("constant", "answers", "answered", "expectation", "unexplained")


@dataclass(frozen=True)
class Calibration:
    """logit = slope * log softmax + weights . question's features + the relation's bias."""

    slope: float
    weights: Doubles
    biases: Doubles


@dataclass(frozen=True)
class Questions:
    """Scores for one directed relation, with -inf wherever no new link may be proposed."""

    scores: Floats
    log_totals: Doubles  # of each row's softmax, stored answers included
    features: Doubles
    stored: tuple[Ints, Ints]


def ask(predictor: Predictor, domains: Domains, entities: Ints, directed: int) -> Questions:
    scores = predictor.scores(entities, np.full(len(entities), directed))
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
    if len(misfits := domains.misfits(directed ^ 1)):
        scores[:, misfits] = -np.inf
    if not predictor.entities.all():
        scores[:, ~predictor.entities] = -np.inf
    if not domains.adjacency.has_loops[directed]:
        scores[np.arange(len(entities)), entities] = -np.inf
    fitting = predictor.entities[entities] & ~contains(domains.misfits(directed), entities)
    if not (fitting.all() and predictor.relations[directed // 2]):
        scores[~(fitting & predictor.relations[directed // 2])] = -np.inf
    return Questions(scores, np.log(totals, dtype=float) + peaks[:, 0], features, stored)


@dataclass(frozen=True)
class LinkModel:
    """A calibrated predictor on a graph: what search, `predict` and `write` consult."""

    predictor: Predictor
    domains: Domains
    calibration: Calibration

    def probabilities(self, entities: Ints, directed: int) -> Floats:
        """[entities, all entities]: 1 for a stored link, 0 for one that cannot be."""
        questions = ask(self.predictor, self.domains, entities, directed)
        offsets = self._offsets(questions, directed).astype(np.float32)
        rows: Floats = self._squash(questions.scores, offsets[:, None])
        rows[questions.stored] = 1
        return rows

    def best(
        self, entities: Ints, directed: int, top: int, min_score: float = 0
    ) -> tuple[Ints, Ints, Doubles]:
        """Each entity's best new links, in no order: its position, the answer, the probability."""
        found = [] if len(entities) else [(entities, entities, np.empty(0))]
        for chunk in chunks(len(entities), self.domains.adjacency.entities):
            questions = ask(self.predictor, self.domains, entities[chunk], directed)
            scores, offsets = questions.scores, self._offsets(questions, directed)
            rows = np.arange(len(scores))
            if min_score:  # most questions have no answer that good, and need no selection
                rows = rows[self._squash(scores.max(axis=1), offsets) >= min_score]
                scores = scores[rows]
            answers = top_columns(scores, top)
            chances = self._squash(
                scores[np.arange(len(rows))[:, None], answers], offsets[rows, None]
            )
            kept = np.nonzero((chances > 0) & (chances >= min_score))
            found.append((rows[kept[0]] + chunk.start, answers[kept], chances[kept]))
        if len(found) == 1:
            return found[0]
        positions, answers, chances = map(np.concatenate, zip(*found, strict=True))
        return positions, answers, chances

    def _offsets(self, questions: Questions, directed: int) -> Doubles:
        fitted = self.calibration
        offsets: Doubles = questions.features @ fitted.weights - fitted.slope * questions.log_totals
        offsets += fitted.biases[directed]
        return offsets

    def _squash(self, scores: Floats, offsets: Floats | Doubles) -> Any:
        odds_against = scores * -self.calibration.slope - offsets
        with np.errstate(over="ignore"):
            np.exp(odds_against, out=odds_against)
        odds_against += 1
        return np.divide(HIGHEST, odds_against, out=odds_against)
