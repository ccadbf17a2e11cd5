"""The table of every rank-based metric, for each side."""

import numpy as np

from kgplugin.arrays import Doubles, Ints, row_keys
from kgplugin.evaluation.metrics import rank_metrics
from kgplugin.evaluation.report import Exam
from kgplugin.evaluation.sampled import sampled_scores
from kgplugin.graph.adjacency import both_directions
from kgplugin.models.predictor import Predictor
from kgplugin.options import EvaluateOptions
from kgplugin.results import Rows

_WORST_SHARE = {"optimistic": 0, "realistic": 0.5, "pessimistic": 1}
_LINKS_A_PASS = 256


def _among_sampled(exam: Exam, predictor: Predictor, rivals: int) -> tuple[Doubles, Ints]:
    rng, parts = np.random.default_rng(0), []
    for start in range(0, len(exam.asked), _LINKS_A_PASS):
        links = exam.asked[start : start + _LINKS_A_PASS]
        scores = sampled_scores(predictor, links, exam.known, rivals, rng)
        own, others = scores[:, :1], scores[:, 1:]
        above = (others > own) | np.isinf(own)
        counts = above, others >= own, ~np.isnan(others)
        parts.append(1 + np.sum(counts, axis=2).reshape(3, 2, -1))
    found = np.concatenate(parts, axis=2).reshape(3, -1)
    return found[:2].astype(float), found[2]


def metric_table(exam: Exam, predictor: Predictor, bounds: Doubles, asked: EvaluateOptions) -> Rows:
    """`bounds` are the best and the worst ranks. A link that cannot be scored comes last."""
    entities, directed, _ = both_directions(exam.asked).T
    if asked.rivals:
        bounds, candidates = _among_sampled(exam, predictor, asked.rivals)
    else:
        filtered = np.where(
            (entities >= 0) & (directed >= 0), exam.known.counts(entities, directed), 0
        )
        candidates = exam.known.entities + 1 - filtered
    best, worst = np.minimum(bounds, candidates)
    ranks, weights = best + _WORST_SHARE[asked.ties] * (worst - best), np.ones(len(best))
    if asked.average == "macro":  # each question counts once, however many test links it has
        keys = row_keys([entities + 1, directed + 2])
        _, questions, counts = np.unique(keys, return_inverse=True, return_counts=True)
        weights = np.where(entities < 0, 1, 1 / counts[questions])
    half = len(exam.asked)
    sides = {"both": slice(None), "head": slice(half, None), "tail": slice(half)}
    found = {
        side: rank_metrics(ranks[rows], candidates[rows], weights[rows], asked.hits)
        for side, rows in sides.items()
    }
    rows = [
        {"metric": name, **{side: found[side][name] for side in sides}} for name in found["both"]
    ]
    return Rows(rows, ["metric", *sides])
