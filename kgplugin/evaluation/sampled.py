"""The measures of the inductive literature, against a sample of false links."""

import numpy as np

from kgplugin.arrays import Doubles, Floats, Ints, distinct
from kgplugin.graph.adjacency import Adjacency, both_directions, links_of
from kgplugin.models.predictor import Predictor, can_score

_RIVALS = 49
_REDRAWS = 8


def sampled_scores(
    predictor: Predictor, links: Ints, known: Adjacency, rivals: int, rng: np.random.Generator
) -> Floats:
    """A row for each link's tail, then for each link's head: its score, then those of rivals.

    A rival is no known answer and no self-link. It is NaN if none was found, and a link that the
    predictor cannot score has -inf throughout.
    """
    asked = np.flatnonzero(np.tile(can_score(predictor, links), 2))
    scores = np.full((2 * len(links), 1 + rivals), -np.inf, np.float32)
    entities, directed, answers = (
        column.repeat(1 + rivals) for column in both_directions(links)[asked].T
    )
    wanting, pool = np.flatnonzero(np.arange(len(answers)) % (1 + rivals)), predictor.entities
    for _ in range(_REDRAWS if len(asked) else 0):
        answers[wanting] = rng.choice(np.flatnonzero(pool), len(wanting))
        drawn = links_of(entities[wanting], directed[wanting], answers[wanting])
        wanting = wanting[known.holds(drawn) | (drawn[:, 0] == drawn[:, 2])]
    found = np.empty(len(answers), np.float32)
    if mixed := getattr(predictor, "paired_across_relations", None):  # far cheaper in one call
        found = mixed(entities, directed, answers)
    for code in () if mixed else distinct(directed).tolist():
        rows = directed == code
        found[rows] = predictor.paired(entities[rows], code, answers[rows])
    found[wanting] = np.nan
    scores[asked] = found.reshape(-1, 1 + rivals)
    return scores


def ranks_among(scores: Floats) -> Doubles:
    """Of each row's first score. A tie gets the mean of its best and worst rank."""
    own, rivals = scores[:, :1], scores[:, 1:]
    ranks: Doubles = 1 + (rivals > own).sum(axis=1) + (rivals == own).sum(axis=1) / 2
    return ranks


def average_precision(true: Floats, false: Floats) -> float:
    """The area under the precision-recall curve, as a sum of steps. Equal scores are one step."""
    right = len(true) - np.sort(true).searchsorted(true)
    wrong = len(false) - np.sort(false).searchsorted(true)
    return float((np.isfinite(true) * right / (right + wrong)).mean())


def sampled_metrics(predictor: Predictor, links: Ints, known: Adjacency) -> dict[str, float]:
    scores = sampled_scores(predictor, links, known, _RIVALS, np.random.default_rng(0))
    # One false link for each true one, and the mean over the draws.
    areas = [average_precision(scores[:, 0], false[~np.isnan(false)]) for false in scores.T[1:]]
    hits = ranks_among(scores) <= 10
    return {"auc_pr": float(np.mean(areas)), "hits_at_10_of_50": float(hits.mean())}
