"""Checks scores against the test links: of the links that score p, is a share p true?"""

from typing import Any

import numpy as np

from kgplugin.evaluation.questions import draw_questions
from kgplugin.evaluation.report import Exam
from kgplugin.graph.adjacency import links_of
from kgplugin.models.probability import LinkModel, odds_factor

_EDGES = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9])
_QUESTIONS, _IDLE, _TOP = 15_000, 4, 10


def reliability(exam: Exam, model: LinkModel) -> list[dict[str, Any]]:
    """For each band of scores, the share that is true, were MISSING of all true links held out."""
    graph, relations = exam.graph, np.unique(exam.test[:, 1])
    test, aside = graph.index(exam.test), graph.index(exam.valid, exam.untestable)
    sums = np.zeros((4, len(_EDGES)))
    for drawn in draw_questions(
        model.domains, test, _QUESTIONS, np.random.default_rng(0), (), _IDLE
    ):
        if drawn.directed % 2 or drawn.directed // 2 not in relations:
            continue
        positions, tails, scores = model.best(drawn.entities, drawn.directed, _TOP, _EDGES[0])
        links = links_of(drawn.entities[positions], drawn.directed, tails)
        weights = drawn.weights[positions] * ~aside.holds(links)
        bands = _EDGES.searchsorted(scores, side="right") - 1
        columns = weights > 0, weights, weights * scores, weights * test.holds(links)
        sums += [np.bincount(bands, column, len(_EDGES)) for column in columns]
    seen, validating = (np.isin(part[:, 1], relations).sum() for part in (exam.seen, exam.valid))
    missing = validating + len(exam.test)
    # A link that is not a validation link is a test link with these odds, for each odds of 1.
    thinning = odds_factor(missing, max(1, seen)) * len(exam.test) / missing
    return [
        {
            "from": edge,
            "sampled": int(sampled),
            "links": round(weight),
            "score": score / weight,
            "true": float(found / (found + thinning * (weight - found))),
        }
        for edge, (sampled, weight, score, found) in zip(
            _EDGES.tolist(), sums.T.tolist(), strict=True
        )
        if sampled
    ]
