"""Predicts the same-as relation in rounds: the surest pairs of one are evidence in the next."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from kgplugin.alignment.assignment import heaviest_matching
from kgplugin.alignment.evidence import Evidence, Sides
from kgplugin.arrays import Bools, Doubles, Ints
from kgplugin.progress import OnProgress, Progress

FEWEST_PAIRS = 90  # known ones, for scores to be calibrated
_ROUNDS, _TRUSTED = 6, 0.5
_HELD_OUT, _ORPHANED = 1 / 3, 1 / 3  # of the known pairs; and of those
_MOST_HELD_OUT = 10_000
_RIDGE, _NEWTON_STEPS = 0.3, 25


@dataclass(frozen=True)
class Scored:
    left: Ints
    right: Ints
    scores: Doubles

    def where(self, kept: Ints | Bools) -> "Scored":
        return Scored(self.left[kept], self.right[kept], self.scores[kept])

    @property
    def pairs(self) -> Ints:
        return np.column_stack([self.left, self.right])

    def one_to_one(self) -> "Scored":
        """The matching with the highest sum of scores."""
        if not len(self.scores):
            return self
        order = np.argsort(self.left, kind="stable")
        starts = np.append(0, np.bincount(self.left).cumsum())
        edges = heaviest_matching(starts, self.right[order], self.scores[order])
        return self.where(order[edges[edges >= 0]])

    @property
    def places(self) -> Ints:
        """Of each pair among its left entity's, from 0."""
        order, places = np.lexsort((-self.scores, self.left)), np.empty_like(self.left)
        places[order] = np.arange(len(order)) - self.left[order].searchsorted(self.left[order])
        return places


@dataclass(frozen=True)
class Alignment:
    candidates: Scored
    calibrated: bool
    held_out: dict[str, float]  # how it did on known pairs that it was not shown


def align(sides: Sides, known: Ints, seed: int, on_progress: OnProgress) -> Alignment:
    """Some known pairs are hidden, to fit the scores. Some of those are even kept from matching,
    since a model that has seen only entities with a counterpart finds one for all."""
    known = np.random.default_rng(seed).permutation(known)
    spared = min(_MOST_HELD_OUT, int(_HELD_OUT * len(known)))
    hidden = known[:spared] if len(known) >= FEWEST_PAIRS else known[:0]
    shown, orphans = known[len(hidden) :], hidden[: int(_ORPHANED * len(hidden))]
    found, weights, scored = known[:0], None, None
    for turn in range(_ROUNDS):
        on_progress(Progress("Aligning", turn, _ROUNDS + 1))
        evidence = sides.evidence(np.concatenate([shown, found]), _but(sides, shown), orphans)
        weights = _fitted(evidence, hidden, sides.size)
        scored = _scored(evidence, weights)
        del evidence  # or two would be held at once
        found = scored.where(scored.scores >= _TRUSTED).one_to_one().pairs
    assert scored
    open_, held_out = _but(sides, known), {}
    if len(measured := hidden[len(orphans) :]):
        scored = scored.where(np.isin(scored.left, measured[:, 0]))
        places = scored.places[_among(scored.pairs, measured, sides.size)]
        held_out = {f"hits_at_{k}": float((places < k).sum() / len(measured)) for k in (1, 10)}
    evidence = sides.evidence(
        np.concatenate([known, found[open_[found].all(axis=1)]]), open_, known[:0]
    )
    return Alignment(_scored(evidence, weights), weights is not None, held_out)


def _but(sides: Sides, pairs: Ints) -> Bools:
    return ~np.isin(np.arange(sides.size), pairs)


def _among(pairs: Ints, others: Ints, size: int) -> Bools:
    return np.isin(pairs @ [size, 1], others @ [size, 1])


def _scored(evidence: Evidence, weights: Doubles | None) -> Scored:
    features = evidence.features
    if weights is None:  # the likeness, halved unless each is the other's best
        scores = features[:, 0] * np.where(features[:, 1:3].min(axis=1) > 0, 1, 0.49)
    else:
        scores = expit((features @ weights[1:].astype(np.float32)).astype(float) + weights[0])
    return Scored(evidence.left, evidence.right, scores.clip(1e-9, 0.9999))


def _fitted(evidence: Evidence, hidden: Ints, size: int) -> Doubles | None:
    """Logistic regression on the candidates of the hidden pairs' left entities."""
    rows = np.isin(evidence.left, hidden[:, 0])
    true = _among(np.column_stack([evidence.left[rows], evidence.right[rows]]), hidden, size)
    if true.sum() < 5 or true.all():
        return None
    features = evidence.features[rows].astype(float)
    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-6
    inputs = np.column_stack([np.ones(len(true)), (features - centre) / spread])
    weights, ridge = np.zeros(inputs.shape[1]), _RIDGE * np.eye(inputs.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = expit(inputs @ weights)
        curvature = (inputs.T * (chances * (1 - chances))) @ inputs + ridge
        step = np.linalg.solve(curvature, inputs.T @ (chances - true) + _RIDGE * weights)
        weights -= step / max(1, largest := abs(step).max())
        if largest < 1e-4:
            break
    return np.append(weights[0] - (weights[1:] / spread) @ centre, weights[1:] / spread)
