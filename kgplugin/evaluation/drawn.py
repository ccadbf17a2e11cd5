"""Queries with an answer that needs a held-out link, to validate a model that embeds them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kgplugin.algebra.online import Drawn, OnlineSampler
from kgplugin.algebra.shapes import SHAPES
from kgplugin.algebra.trees import Tree, answers_of
from kgplugin.arrays import Doubles, Ints, chunks
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arcs import Arcs
from kgplugin.models.tree_answers import TreeScorer

VALIDATED_SHAPES = ("2p", "3p", "2i", "3i")
_DRAWN_FOR_EACH = 3  # since many have no such answer


@dataclass(frozen=True)
class HardQueries:
    tree: Tree
    hard: Ints  # one answer for each query
    answers: sparse.coo_array  # all of them

    def ranks(self, scorer: TreeScorer) -> Doubles:
        scores = scorer.tree_scores(self.tree)
        own = scores[np.arange(len(scores)), self.hard][:, None]
        scores[self.answers.coords] = -np.inf
        ranks: Doubles = 1 + ((scores > own).sum(axis=1) + (scores >= own).sum(axis=1)) / 2
        return ranks


def hard_queries(
    seen: Adjacency, whole: Adjacency, count: int, rng: np.random.Generator
) -> list[HardQueries]:
    """Up to `count` of each shape."""
    sampler, found = OnlineSampler(Arcs.of(whole.links, whole.entities, whole.relations)), []
    for name in VALIDATED_SHAPES:
        left = count
        for part in chunks(_DRAWN_FOR_EACH * count, whole.entities):
            if not left or not len(
                (drawn := sampler.draw(SHAPES[name], part.stop - part.start, rng)).answers
            ):
                break
            answers = answers_of(drawn.tree, whole)
            owners, hard = rng.permutation(np.argwhere(answers & ~answers_of(drawn.tree, seen))).T
            rows, firsts = (column[:left] for column in np.unique(owners, return_index=True))
            kept = Drawn(drawn.shape, drawn.anchors[rows], drawn.steps[rows], hard[firsts])
            found += [HardQueries(kept.tree, kept.answers, sparse.coo_array(answers[rows]))]
            left -= len(rows)
    return [queries for queries in found if len(queries.hard)]
