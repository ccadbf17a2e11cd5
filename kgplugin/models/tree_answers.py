"""Scores for whole queries: from a query embedding, calibrated, or by CQD's beam search."""

from dataclasses import dataclass
from functools import reduce
from typing import Protocol, assert_never, runtime_checkable

import numpy as np

from kgplugin.algebra import trees
from kgplugin.algebra.trees import Abilities, Anchor, And, Hop, Not, Or, Tree
from kgplugin.arrays import Bools, Doubles, Floats, Ints, top_columns
from kgplugin.graph.domains import Domains
from kgplugin.models.predictor import Scope
from kgplugin.models.probability import HIGHEST, Calibration, LinkModel, squashed

TREE_FEATURES = ("constant", "answers", "answered", "depth", "branches", "negation")
_CQD_BEAM, _FILLERS = 16, 4


@runtime_checkable
class TreeScorer(Scope, Protocol):
    @property
    def abilities(self) -> Abilities: ...

    def tree_scores(self, tree: Tree) -> Floats:
        """A new [queries, all entities] array of logits, for a tree without a union."""


@dataclass(frozen=True)
class Shares:
    logs: Floats  # of each entity's share of the answers not stored; -inf if it has none
    features: Doubles  # of each query
    stored: Bools


def _fitting(tree: Tree, domains: Domains) -> Bools:
    """Which entities the types allow as answers."""
    match tree:
        case Hop(source, directed):
            fits = np.stack([domains.fits(code ^ 1) for code in directed.tolist()])
            if isinstance(source, Anchor):
                rows = np.arange(len(fits))
                fits[rows, source.entities] &= domains.adjacency.has_loops[directed]
            return fits
        case And(branches):
            return reduce(np.logical_and, (_fitting(branch, domains) for branch in branches))
    return np.ones((1, domains.adjacency.entities), bool)


def shares_of(scorer: TreeScorer, domains: Domains, tree: Tree) -> Shares:
    logs, stored = scorer.tree_scores(tree), trees.answers_of(tree, domains.adjacency)
    barred = stored | ~(_fitting(tree, domains) & scorer.entities)
    anchors = 0
    for node in trees.nodes_of(tree):
        if isinstance(node, Anchor):
            barred[~scorer.entities[node.entities]], anchors = True, anchors + 1
        elif isinstance(node, Hop):
            barred[~scorer.relations[node.directed // 2]] = True
    for branch in tree.branches if isinstance(tree, And) else ():
        if isinstance(branch, Not):  # what is stored can only be added to
            barred |= trees.answers_of(branch.source, domains.adjacency)
    np.putmask(logs, barred, -np.inf)
    logs -= logs.max(axis=1, keepdims=True, initial=-1e30)
    logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True).clip(min=1))
    counts, features = stored.sum(axis=1), np.ones((len(logs), len(TREE_FEATURES)))
    features[:, 1], features[:, 2] = np.log1p(counts), counts > 0
    features[:, 3:] = min(trees.depth_of(tree), 3) - 1, min(anchors, 3) - 1, trees.negates(tree)
    return Shares(logs, features, stored)


@dataclass(frozen=True)
class EmbeddedAnswers:
    """A TreeModel."""

    scorer: TreeScorer
    links: LinkModel
    calibration: Calibration

    @property
    def abilities(self) -> Abilities:
        return self.scorer.abilities

    def fillers(self, tree: Tree, answers: Ints) -> dict[Tree, Ints]:
        if not (self.abilities.fills_in and len(answers)) or trees.count_conjunctions(tree) > 1:
            return {}
        return {
            node: top_columns(self.scorer.tree_scores(asking), _FILLERS)
            for node, asking in trees.rerooted(tree, Anchor(answers))
        }

    def probabilities(self, tree: Tree) -> Doubles:
        chances = [self._of(part).astype(float) for part in trees.conjunctions(tree)]
        return reduce(lambda one, other: one + other - one * other, chances)

    def _of(self, tree: Tree) -> Floats:
        if isinstance(tree, Hop) and isinstance(tree.source, Anchor):  # as `predict` scores it
            return self.links.probabilities(tree.source.entities, int(tree.directed[0])).ravel()
        shares, fitted = shares_of(self.scorer, self.links.domains, tree), self.calibration
        chances = squashed(fitted.slope * shares.logs[0] + shares.features[0] @ fitted.weights)
        chances[shares.stored[0]] = 1
        return chances


@dataclass(frozen=True)
class Cqd:
    """A TreeModel (Arakelyan et al., 2021). Each hop goes on from the best `beam` entities."""

    links: LinkModel
    tnorm: str
    beam: int | None
    abilities = Abilities(negates=True)

    def fillers(self, tree: Tree, answers: Ints) -> dict[Tree, Ints]:
        return {}

    def probabilities(self, tree: Tree) -> Doubles:
        both = np.minimum if self.tnorm == "min" else np.multiply
        match tree:
            case Anchor():
                return trees.answers_of(tree, self.links.domains.adjacency).ravel().astype(float)
            case Hop(source, directed):
                truths = self.probabilities(source)
                best = top_columns(truths[None], self.beam or _CQD_BEAM)[0]
                if not len(best := best[truths[best] > 0]):
                    return truths
                rows = self.links.probabilities(best, int(directed[0]))
                return np.asarray(both(truths[best, None], rows).max(axis=0))
            case And(branches):
                return reduce(both, map(self.probabilities, branches))
            case Or(branches):
                parts = np.array([*map(self.probabilities, branches)])
                either = np.minimum(1 - both.reduce(1 - parts), HIGHEST)
                return np.asarray(np.maximum(either, parts.max(axis=0)))
            case Not(source):
                return 1 - self.probabilities(source)
        assert_never(tree)
