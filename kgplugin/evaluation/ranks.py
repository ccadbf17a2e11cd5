"""Filtered ranks of held-out links, in bounded memory."""

import numpy as np

from kgplugin.arrays import Doubles, Floats, Ints, chunks, run_starts
from kgplugin.compiled import compiled
from kgplugin.graph.adjacency import Adjacency, both_directions
from kgplugin.models.predictor import Predictor, can_score
from kgplugin_connectors.errors import Error


class NotFiniteError(Error):
    """A NaN would compare below nothing, and so rank first."""


@compiled()  # on one thread: more would contend with those of the matrix products
def _count_rivals(scores: Floats, rows: Ints, marks: Floats, counts: Doubles) -> None:
    """Rivals above each mark, and those that reach it."""
    for i in range(len(rows)):
        row, mark = scores[rows[i]], marks[i]
        above = reaching = faults = np.int32(0)
        for j in range(len(row)):
            above = np.int32(above + np.int32(row[j] > mark))
            reaching = np.int32(reaching + np.int32(row[j] >= mark))
            faults = np.int32(faults + np.int32(row[j] != row[j]))
        counts[0, i], counts[1, i] = np.nan if faults else above, reaching


def filtered_ranks(predictor: Predictor, links: Ints, known: Adjacency) -> Doubles:
    """Realistic ranks: a tie gets the mean of its best and its worst."""
    ranks: Doubles = best_and_worst_ranks(predictor, links, known).mean(axis=0)
    return ranks


def best_and_worst_ranks(predictor: Predictor, links: Ints, known: Adjacency) -> Doubles:
    """Two rows of ranks: of each link's tail, then of each link's head.

    `known` holds every true link, these among them. A link that the predictor cannot score
    ranks at infinity.
    """
    ranks = np.full((2, 2 * len(links)), np.inf)
    asked = np.flatnonzero(np.tile(can_score(predictor, links), 2))
    entities, directed, answers = both_directions(links)[asked].T
    # Links that share a question share its row of scores.
    keys = known.question_keys(entities, directed)
    order = np.argsort(keys)
    first = run_starts(keys[order])
    questions, rows = order[first], np.cumsum(first) - 1
    for chunk in chunks(len(questions), known.entities):
        question = entities[questions[chunk]], directed[questions[chunk]]
        scores = predictor.scores(*question)
        members = slice(*np.searchsorted(rows, [chunk.start, chunk.stop]))
        own_rows = rows[members] - chunk.start
        marks = scores[own_rows, answers[order[members]]]
        scores[known.answers(*question)] = -np.inf
        scores[:, ~predictor.entities] = -np.inf
        counts = np.empty((2, len(marks)))
        _count_rivals(scores, own_rows, marks, counts)
        if not np.isfinite(counts + marks).all():
            raise NotFiniteError(
                "The model gives scores that are not finite, so it has diverged. Train it again "
                "with another --seed or --model."
            )
        ranks[:, asked[order[members]]] = counts + 1
    return ranks
