"""Fits the probability of a link that is not stored, by logistic regression on held-out links.

Held-out links stand for the missing ones. The questions are drawn from all that could be
asked, most of which have no missing answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic

import numpy as np

from kgplugin.arrays import Doubles, Ints, chunks, contains, top_columns
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.domains import Domains
from kgplugin.models.predictor import Predictor
from kgplugin.models.probability import Calibration, ask

_QUESTIONS_A_STRATUM = 5_000
_TOP, _OTHERS = 12, 6  # candidates taken from each question: its best, and a sample of the rest
# The slope, then QUESTION_FEATURES. With nothing held out, an answer's odds are a fifth of its
# share of the softmax, times the number of answers that the question is likely to have.
_PRIOR = np.array([1.0, -1.6, 1.0, 0.0, 1.0, 0.0])
_PRIOR_PRECISION = np.array([16.0, 1.0, 4.0, 1.0, 4.0, 4.0])
_BIAS_PRECISION = 2.0
_LEAST_SLOPE = 0.05


@dataclass(frozen=True)
class _Examples:
    features: Doubles
    weights: Doubles  # how many candidates each stands for
    labels: Doubles
    directed: Ints


def calibrate(
    predictor: Predictor,
    domains: Domains,
    valid: Adjacency,
    visible_share: float,
    rng: np.random.Generator,
    deadline: float,
) -> Calibration:
    """`valid` holds `visible_share` of the held-out links; the rest hide among the negatives."""
    count = 2 * valid.relations
    answered, askers = valid.answered
    share = min(1, _QUESTIONS_A_STRATUM / max(1, len(askers)))
    examples: list[_Examples] = []
    for directed in np.argsort(-np.bincount(answered, minlength=count), kind="stable").tolist():
        if not len(askers) or (examples and monotonic() > deadline):
            break
        # Three strata: questions with a held-out answer, likely ones, and all the others.
        positive = askers[answered == directed]
        likely = domains.askable(directed, likely=True)
        others = rng.choice(valid.entities, min(valid.entities, 4), replace=False)
        strata = [
            _sample(positive, share * len(positive), rng),
            _sample(likely[~contains(positive, likely)], 4 + share * len(positive), rng),
            (
                (others := others[~contains(positive, others) & ~contains(likely, others)]),
                np.full(len(others), valid.entities / min(valid.entities, 4)),
            ),
        ]
        entities, weights = map(np.concatenate, zip(*strata, strict=True))
        examples += _examples(predictor, domains, valid, entities, weights, directed, rng)
    return _fit(examples, visible_share, count)


def _sample(entities: Ints, count: float, rng: np.random.Generator) -> tuple[Ints, Doubles]:
    chosen = rng.choice(entities, min(len(entities), int(np.ceil(count))), replace=False)
    return chosen, np.full(len(chosen), len(entities) / max(1, len(chosen)))


def _examples(
    predictor: Predictor,
    domains: Domains,
    valid: Adjacency,
    entities: Ints,
    weights: Doubles,
    directed: int,
    rng: np.random.Generator,
) -> Iterator[_Examples]:
    for chunk in chunks(len(entities), valid.entities):
        questions = ask(predictor, domains, entities[chunk], directed)
        scores, rows = questions.scores, np.arange(len(questions.scores))[:, None]
        missing = valid.answers(entities[chunk], directed)
        groups = [(missing[0], scores[missing], 1.0, 1.0)]
        scores[missing] = -np.inf
        best = top_columns(scores, _TOP)
        groups.append((rows.repeat(best.shape[1]), scores[rows, best].ravel(), 1.0, 0.0))
        scores[rows, best] = -np.inf
        drawn = rng.integers(valid.entities, size=(len(rows), _OTHERS))
        groups.append(
            (rows.repeat(_OTHERS), scores[rows, drawn].ravel(), valid.entities / _OTHERS, 0.0)
        )
        for owners, values, stands_for, label in groups:
            owners, values = owners[np.isfinite(values)], values[np.isfinite(values)]
            yield _Examples(
                np.column_stack(
                    [values - questions.log_totals[owners], questions.features[owners]]
                ),
                weights[chunk][owners] * stands_for,
                np.full(len(owners), label),
                np.full(len(owners), directed),
            )


def _fit(examples: list[_Examples], visible_share: float, relations: int) -> Calibration:
    """Fisher scoring of P(label) = visible_share * sigmoid(logit), under Gaussian priors."""
    shared, biases = _PRIOR, np.zeros(relations)
    if not examples:
        return Calibration(shared[0], shared[1:], biases)
    features, weights, labels, directed = (
        np.concatenate([getattr(part, name) for part in examples])
        for name in ("features", "weights", "labels", "directed")
    )
    for _ in range(40):
        chances = 1 / (1 + np.exp(-(features @ shared + biases[directed]).clip(-40, 12)))
        expected = visible_share * chances
        factors = weights * (1 - chances) / (1 - expected)
        residuals, information = factors * (labels - expected), factors * expected * (1 - chances)
        # The biases' block of the Hessian is diagonal, so they are eliminated first.
        own = np.bincount(directed, information, relations) + _BIAS_PRECISION
        cross = np.stack([np.bincount(directed, information * x, relations) for x in features.T])
        to_biases = np.bincount(directed, residuals, relations) - _BIAS_PRECISION * biases
        to_shared = features.T @ residuals - _PRIOR_PRECISION * (shared - _PRIOR)
        hessian = (features.T * information) @ features + np.diag(_PRIOR_PRECISION)
        step = np.linalg.solve(
            hessian - (cross / own) @ cross.T, to_shared - cross @ (to_biases / own)
        )
        bias_step = (to_biases - cross.T @ step) / own
        size = max(np.abs(step).max() * 2, np.abs(bias_step).max())
        shared, biases = shared + step / max(1, size), biases + bias_step / max(1, size)
        shared[0] = max(shared[0], _LEAST_SLOPE)
        if size < 1e-3:
            break
    return Calibration(float(shared[0]), shared[1:], biases)
