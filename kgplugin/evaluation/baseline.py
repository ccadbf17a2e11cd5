"""The ranks that popularity alone would give: the figure that a model has to beat."""

import numpy as np

from kgplugin.arrays import Doubles, Ints
from kgplugin.graph.adjacency import Adjacency, both_directions


def popularity_ranks(seen: Adjacency, links: Ints, known: Adjacency) -> Doubles:
    """As `filtered_ranks`, if an answer scored the times that it has in `seen` for the relation."""
    entities, directed, answers = both_directions(links).T
    ranks = np.full(len(answers), np.inf)
    asked = np.flatnonzero(np.tile((links >= 0).all(axis=1), 2))
    asked = asked[np.argsort(directed[asked], kind="stable")]
    codes, starts = np.unique(directed[asked], return_index=True)
    for code, rows in zip(codes.tolist(), np.split(asked, starts[1:]), strict=False):
        counts = seen.popularity(code)
        askers, questions = np.unique(entities[rows], return_inverse=True)
        owners, others = known.answers(askers, code)
        span, marks = counts.max() + 1, counts[answers[rows]]
        filtered = np.sort(owners * span + counts[others])
        everyone = _above(np.sort(counts), marks, span)
        ranks[rows] = (
            1 + everyone - _above(filtered, questions * span + marks, (questions + 1) * span)
        )
    return ranks


def _above(ordered: Ints, marks: Ints, ceilings: Ints) -> Doubles:
    """How many values lie between each mark and its ceiling, with half of those that tie."""
    below = ordered.searchsorted(marks) + ordered.searchsorted(marks, side="right")
    return np.asarray(ordered.searchsorted(ceilings) - below / 2, dtype=float)
