"""Fits the probability of a link that is not stored, by logistic regression on hidden links.

Hidden links stand for the missing ones. The questions are drawn from all that could be asked,
most of which have no missing answer.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from kgplugin.algebra.shapes import SHAPES
from kgplugin.algebra.trees import answers_of
from kgplugin.arrays import Bools, Doubles, Floats, Ints, chunks, stacked, top_columns
from kgplugin.evaluation.questions import Drawn, draw_questions
from kgplugin.graph.adjacency import links_of
from kgplugin.models.blend import calibration_terms
from kgplugin.models.probability import Calibration
from kgplugin.models.softmax_links import ask
from kgplugin.models.tree_answers import TreeScorer, shares_of
from kgplugin.training.budget import Budget
from kgplugin.training.examples import Examples
from kgplugin.training.trials import Trial

_MOST_QUESTIONS, _FEWEST_QUESTIONS, _MOST_SCORES = 5_000, 1_000, 1e9  # each scores every entity
_SLOW_PAIRS, _FEWEST_SLOW = 200_000, 50
_TREE_ROUNDS, _TREES_A_ROUND = 8, 128
_TOP, _OTHERS = 12, 6  # candidates taken from each question: its best, and a sample of the rest
_LEAST_SLOPE = 0.05
_NEGLIGIBLE_LOGIT, _THINNING = -6, 16


@dataclass(frozen=True)
class _Prior:
    means: Doubles  # of the slope, then the weights
    precisions: Doubles
    bias_precision: float


# With nothing held out, an answer's odds are a fifth of its share of the softmax, times the
# number of answers that the question is likely to have. A blend's ranker is nearly calibrated.
_SOFTMAX = _Prior(np.array([1.0, -1.6, 1, 0, 1, 0]), np.array([16.0, 1, 4, 1, 4, 4]), 2)
_TREES = _Prior(np.array([1.0, -2, 1, 0, 0, -1, 0]), np.array([16.0, 1, 4, 1, 1, 1, 1]), 1e9)
_BLEND = _Prior(np.array([1.0, 0, 0]), np.array([16.0, 1, 16]), 8)


@dataclass(frozen=True)
class _Cases:
    features: Doubles
    weights: Doubles  # how many candidates each stands for
    labels: Bools
    groups: Ints  # that share a bias
    visible: Doubles
    offsets: Doubles


def calibrate_softmax(
    trials: Sequence[Trial],
    focus: Sequence[int],
    slow: bool,
    rng: np.random.Generator,
    budget: Budget,
) -> Calibration:
    """A `slow` predictor is asked a few questions, of the commonest relations."""
    cases: list[_Cases] = []
    for trial in trials:
        room = max(_FEWEST_SLOW, _SLOW_PAIRS // trial.hidden.entities) if slow else math.inf
        affordable = max(_FEWEST_QUESTIONS, _MOST_SCORES / trial.hidden.entities)
        most = int(min(_MOST_QUESTIONS, affordable, room / 2))
        for drawn in draw_questions(trial.domains, trial.hidden, most, rng, focus):
            if room <= 0 or (cases and not budget.left):
                break
            cases += _softmax_cases(trial, drawn, rng)
            room -= len(drawn.entities)
    return _fit(cases, _SOFTMAX, 2 * trials[0].hidden.relations)


def _softmax_cases(trial: Trial, drawn: Drawn, rng: np.random.Generator) -> Iterator[_Cases]:
    predictor = trial.network or trial.embedding
    assert predictor
    directed, count = drawn.directed, trial.hidden.entities
    for chunk in chunks(len(drawn.entities), count):
        entities = drawn.entities[chunk]
        questions = ask(predictor, trial.domains, entities, directed)
        true = trial.hidden.answers(entities, directed)
        for owners, answers, values, stands_for, label in _picked(questions.scores, true, rng):
            kept = trial.tells_of(links_of(entities[owners], directed, answers))
            owners, same = owners[kept], np.ones(kept.sum(), np.int64)
            shares = values[kept] - questions.log_totals[owners]
            yield _Cases(
                np.column_stack([shares, questions.features[owners]]),
                drawn.weights[chunk][owners] * stands_for,
                np.full(len(owners), label),
                same * directed,
                same * trial.visible[directed // 2],
                same * trial.offsets[directed // 2],
            )


def _picked(
    scores: Floats, true: tuple[Any, ...], rng: np.random.Generator
) -> Iterator[tuple[Ints, Ints, Floats, float, bool]]:
    """The true cells, the best others, and a sample of the rest, as far as their scores are finite.

    Each part has rows, columns, scores, how many cells each stands for, and the label.
    """
    rows, count = np.arange(len(scores)), scores.shape[1]
    for stands_for, label in ((1, True), (1, False), (count / _OTHERS, False)):
        if label:
            owners, answers = true
        elif stands_for == 1:
            best = top_columns(scores, _TOP)
            owners, answers = rows.repeat(best.shape[1]), best.ravel()
        else:
            owners, answers = rows.repeat(_OTHERS), rng.integers(count, size=len(rows) * _OTHERS)
        values = scores[owners, answers]
        scores[owners, answers] = -np.inf
        kept = np.isfinite(values)
        yield owners[kept], answers[kept], values[kept], stands_for, label


def calibrate_trees(
    trials: Sequence[Trial], rng: np.random.Generator, budget: Budget
) -> Calibration:
    """On queries drawn from the links seen, so that most have no hidden answer."""
    cases: list[_Cases] = []
    for turn, trial in product(range(_TREE_ROUNDS), trials):
        if cases and not budget.left:
            break
        if len(trial.hidden.links):
            cases += _tree_cases(trial, bool(turn % 2), rng)
    return _fit(cases, _TREES, 1)


def _tree_cases(trial: Trial, shuffled: bool, rng: np.random.Generator) -> Iterator[_Cases]:
    scorer, seen = trial.network, trial.domains.adjacency
    assert isinstance(scorer, TreeScorer)
    for name in ("2p", "3p", "2i", "3i", *["2in", "pin"] * scorer.abilities.negates):
        count = next(chunks(_TREES_A_ROUND, seen.entities)).stop
        if not len((drawn := trial.sampler.draw(SHAPES[name], count, rng)).answers):
            continue
        tree = (trial.sampler.shuffled(drawn, rng) if shuffled else drawn).tree
        shares, true = shares_of(scorer, trial.domains, tree), answers_of(tree, trial.with_hidden)
        for owners, _, logs, stands_for, label in _picked(shares.logs, true.nonzero(), rng):
            same = np.ones(len(owners), np.int64)
            yield _Cases(
                np.column_stack([logs, shares.features[owners]]),
                same * float(stands_for),
                np.full(len(owners), label),
                same * 0,
                same * trial.visible.mean(),
                same * trial.offsets.mean(),
            )


def calibrate_blend(examples: Examples, scores: Floats, relations: int) -> Calibration:
    """`scores` come from rankers that were not fitted on the link that they score."""
    plenty = (scores < _NEGLIGIBLE_LOGIT) & ~examples.labels
    rows = np.flatnonzero(~plenty | (np.arange(len(scores)) % _THINNING == 0))
    owners, scores = examples.owners[rows], scores[rows]
    cases = _Cases(
        np.column_stack([scores, np.ones(len(rows)), *calibration_terms(scores)]),
        examples.weights[owners] * np.where(plenty[rows], _THINNING, 1),
        examples.labels[rows],
        examples.directed[owners] // 2,
        examples.visible[owners],
        examples.offsets[owners],
    )
    fitted = _fit([cases], _BLEND, relations)
    fitted.weights[1] = max(fitted.weights[1], _LEAST_SLOPE - fitted.slope)  # order is kept
    return Calibration(fitted.slope, fitted.weights, fitted.biases.repeat(2))


def _fit(parts: list[_Cases], prior: _Prior, count: int) -> Calibration:
    """Fisher scoring of P(label) = visible * sigmoid(logit + offset), under Gaussian priors."""
    shared, biases = prior.means.copy(), np.zeros(count)
    if not parts:
        return Calibration(shared[0], shared[1:], biases)
    features, weights, labels, groups, visible, offsets = vars(stacked(parts)).values()
    for _ in range(40):
        chances = 1 / (1 + np.exp(-(features @ shared + biases[groups] + offsets).clip(-40, 12)))
        expected = visible * chances
        factors = weights * (1 - chances) / (1 - expected)
        residuals, information = factors * (labels - expected), factors * expected * (1 - chances)
        # The biases' block of the Hessian is diagonal, so they are eliminated first.
        own = np.bincount(groups, information, count) + prior.bias_precision
        cross = np.stack([np.bincount(groups, information * x, count) for x in features.T])
        to_biases = np.bincount(groups, residuals, count) - prior.bias_precision * biases
        to_shared = features.T @ residuals - prior.precisions * (shared - prior.means)
        hessian = (features.T * information) @ features + np.diag(prior.precisions)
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
