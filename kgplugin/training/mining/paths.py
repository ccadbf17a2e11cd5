"""Mines one relation's path rules: finds bodies, counts how often they are right, weighs them."""

import numpy as np

from kgplugin.arrays import Doubles, Floats, Ints, distinct
from kgplugin.compiled import compiled
from kgplugin.graph.neighbours import Neighbours
from kgplugin.models.rules.constants import DOUBT, LEAST_SUPPORT
from kgplugin.models.rules.paths import (
    STRENGTHS,
    PathRules,
    Trie,
    Walk,
    answers_of,
    fire_paths,
    new_walk,
    trie_of,
)
from kgplugin.training.mining.discovery import discover

# At an effort of 1. The samples are in multiples of the root of the relation's size.
_PAIRS, _ASKED_TO_WEIGH = 20, 15
PLENTY = 200_000  # links; a larger relation gets no larger samples
_BODIES, _RULES = 1500, 1000
_WORK, _MOST_WORK = 7_000, 25_000  # steps that the rules may take for an average question
# Ever more questions are put to ever fewer rules: the sample, and the room left beyond the limits.
_STAGES = ((0.05, 4), (0.4, 1.5), (4, 1))
_FEWEST_ASKED, _PASSES = 4, 2
_RATE, _DECAY = 0.1, 0.01


@compiled()
def _count(graph: Neighbours, trie: Trie, walk: Walk, questions: Ints, counts: Doubles) -> None:
    """Adds to counts[rule, side] the answers given, and the right ones."""
    stored, fired = walk.stored, walk.fired
    for entity, directed in questions:
        answers, side = answers_of(graph, entity, directed), directed % 2
        stored[answers] = True
        for n in range(fire_paths(graph, trie, walk, entity, directed, np.empty(0, np.int64))):
            counts[fired[n, 0], side, 0] += 1
            counts[fired[n, 0], side, 1] += stored[fired[n, 1]]
        stored[answers] = False


@compiled()
def _weigh(graph: Neighbours, trie: Trie, walk: Walk, questions: Ints, rules: int) -> Floats:
    """Adagrad on the cross entropy of each stored answer against all that are not stored."""
    stored, _, _, _, fired, strengths, _, _ = walk
    weights, mean = (
        np.zeros((rules, STRENGTHS), np.float32),
        np.zeros((rules, STRENGTHS), np.float32),
    )
    squares = np.full((rules, STRENGTHS), 0.1, np.float32)
    gradients = np.zeros((rules, STRENGTHS), np.float32)
    scores, reached = np.zeros(len(stored)), np.zeros(len(stored), np.bool_)
    met = np.empty(len(stored) + 1, np.int64)
    for number, (entity, directed) in enumerate(questions):
        answers = answers_of(graph, entity, directed)
        stored[answers] = True
        count, found = fire_paths(graph, trie, walk, entity, directed, np.empty(0, np.int64)), 0
        for n in range(count):
            answer, total = fired[n, 1], np.float32(0)
            for k in range(STRENGTHS):
                total += weights[fired[n, 0], k] * strengths[n, k]
            scores[answer] += total
            met[found] = answer
            found += not reached[answer]
            reached[answer] = True
        wrong = float(max(1, graph.entities - found))
        for answer in met[:found]:
            scores[answer] = np.exp(min(scores[answer], 200))
            wrong += 0 if stored[answer] else scores[answer]
        pull = 0.0
        for answer in answers:
            pull += 1 / (wrong + (scores[answer] if reached[answer] else 1))
        for answer in met[:found]:
            odds = scores[answer]
            scores[answer] = -wrong / (wrong + odds) if stored[answer] else odds * pull
        for n in range(count):
            for k in range(STRENGTHS):
                gradients[fired[n, 0], k] += scores[fired[n, 1]] * strengths[n, k]
        scale = np.float32(1 / np.sqrt(len(answers)))
        for rule in range(rules):
            for k in range(STRENGTHS):
                if gradients[rule, k]:
                    gradient = scale * gradients[rule, k] + _DECAY * weights[rule, k]
                    squares[rule, k] += gradient * gradient
                    weights[rule, k] -= _RATE * gradient / np.sqrt(squares[rule, k])
                    gradients[rule, k] = 0
                mean[rule, k] += (weights[rule, k] - mean[rule, k]) * 3 / (number + 3)
        scores[met[:found]], reached[met[:found]], stored[answers] = 0, False, False
    return mean


def _shared_out(trie: Trie, work: Ints, rules: int) -> Doubles:
    """Each rule's work, where the rules that share a step share its cost."""
    ends = trie.rules >= 0
    before = np.append(0, ends.cumsum())
    shares = work / (before[trie.skips] - before[:-1])
    along = (shares - np.bincount(trie.skips, shares, len(shares) + 1)[:-1]).cumsum()
    return np.bincount(trie.rules[ends], along[ends], rules).astype(float)


def mine_paths(
    graph: Neighbours, pairs: Ints, relation: int, relations: int, effort: float, seed: int
) -> PathRules:
    """The rules for a relation with these (head, tail) pairs. Time grows with `effort`."""
    rng, walk, scale = np.random.default_rng([seed, relation]), new_walk(graph), np.sqrt(effort)
    root, askers = scale * np.sqrt(min(len(pairs), PLENTY)), [distinct(ends) for ends in pairs.T]
    sample = rng.permutation(pairs)[: int(_PAIRS * scale * root) + LEAST_SUPPORT]
    bodies, seen = discover(graph, sample, relations, int(rng.integers(2**31)))
    seen[(bodies[:, 0] == 2 * relation) & (bodies[:, 1] < 0)] = 0  # the link itself
    best = np.argsort(-seen, kind="stable")[: int(_BODIES * scale)]
    bodies = bodies[best[seen[best] >= LEAST_SUPPORT]]

    def questions(share: float, passes: int = 1) -> Ints:
        most = _FEWEST_ASKED + int(share * root)
        sides = [rng.permutation(np.tile(entities, passes))[:most] for entities in askers]
        directed = np.repeat(2 * relation + np.arange(2), [*map(len, sides)])
        return rng.permutation(np.column_stack([np.concatenate(sides), directed]))

    def trie() -> Trie:
        return trie_of(np.full(len(bodies), relation), bodies, relation + 1)

    for share, room in _STAGES:
        counts, asked, tree = np.zeros((len(bodies), 2, 2)), questions(share), trie()
        work = np.zeros(len(tree.steps), np.int64)
        _count(graph, tree, walk._replace(work=work), asked, counts)
        given, right = counts.transpose(2, 0, 1)
        right = right + (room > 1)  # a small sample misses rare rules
        support = right.sum(axis=1) / (np.bincount(asked[:, 1] % 2) / [*map(len, askers)]).sum()
        confidences = right / (given + DOUBT)
        cost = 2 + _shared_out(tree, work, len(bodies)) / len(asked)
        worth = support * np.sqrt(confidences.mean(axis=1) / cost)
        affordable = room * min(_MOST_WORK, _WORK * scale)
        best = np.argsort(-worth, kind="stable")[: int(room * _RULES * scale)]
        best = best[(worth[best] > 0) & (cost[best] <= affordable / 2)]
        best = best[cost[best].cumsum() <= affordable]
        bodies, support, confidences = bodies[best], support[best], confidences[best]
    return PathRules(
        np.full(len(bodies), relation),
        bodies,
        np.ceil(support).astype(np.int64),
        confidences.astype(np.float32),
        _weigh(graph, trie(), walk, questions(_ASKED_TO_WEIGH, _PASSES), len(bodies)),
    )
