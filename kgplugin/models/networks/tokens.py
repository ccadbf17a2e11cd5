"""NodePiece's tokens: each entity's nearest anchors, and its relations. -1 pads a short list."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kgplugin.arrays import Doubles, Floats, Ints, chunks
from kgplugin.compiled import compiled
from kgplugin.graph.arcs import Arcs

_MIXTURE = {"degree": 0.4, "pagerank": 0.4, "random": 0.2}
_DAMPING, _PAGERANK_STEPS = 0.85, 30
_WALK_DAMPING, _WALK_STEPS, _ANCHORS_A_PASS = 0.5, 4, 64


def relation_tokens(arcs: Arcs, count: int) -> Ints:
    """An entity's most used directed relations, so that its tokens are the same in any graph."""
    starts, directed, uses = arcs.roles
    owners = np.arange(arcs.entities).repeat(np.diff(starts))
    order = np.argsort(owners * (uses.max(initial=0) + 1) - uses, kind="stable")
    places = np.arange(len(order)) - starts[owners]
    tokens, kept = np.full((arcs.entities, count), -1), places < count
    tokens[owners[kept], places[kept]] = directed[order[kept]]
    return tokens


def _walks(arcs: Arcs) -> Any:
    """[from, to]: the chances of one step of a random walk."""
    chances = (1 / arcs.degrees[arcs.sources]).astype(np.float32)
    return sparse.csr_array((chances, arcs.targets, arcs.starts), (arcs.entities,) * 2)


def pagerank(arcs: Arcs) -> Doubles:
    arrivals, ranks = _walks(arcs).T, np.ones(arcs.entities, np.float32)
    for _ in range(_PAGERANK_STEPS):
        ranks = 1 - _DAMPING + _DAMPING * (arrivals @ ranks)
    return np.asarray(ranks, float)


def choose_anchors(arcs: Arcs, count: int, selection: str, rng: np.random.Generator) -> Ints:
    """A mixture's ways take turns, and none repeats an anchor."""
    ways: dict[str, Callable[[], Any]] = {
        "degree": lambda: arcs.degrees,
        "pagerank": lambda: pagerank(arcs),
        "random": lambda: rng.random(arcs.entities) * (arcs.degrees > 0),
    }
    anchors, filled = np.empty(0, np.int64), 0.0
    for way, share in (_MIXTURE if selection == "mixture" else {selection: 1.0}).items():
        order, filled = np.argsort(-ways[way](), kind="stable"), filled + share
        fresh = order[~np.isin(order, anchors)]
        anchors = np.append(anchors, fresh[: round(filled * count) - len(anchors)])
    return anchors


def anchor_tokens(arcs: Arcs, anchors: Ints, count: int, searcher: str) -> Ints:
    """Places among the anchors, the nearest first. An anchor of -1 is not in this graph."""
    places = np.flatnonzero(anchors >= 0)
    places = places[np.argsort(arcs.degrees[anchors[places]], kind="stable")]
    tokens = _breadth_first(arcs.starts, arcs.targets, anchors[places], count)
    if searcher == "ppr":
        _reorder_by_walks(arcs, anchors[places], tokens)
    return np.append(places, -1)[tokens]


@compiled()
def _breadth_first(starts: Ints, targets: Ints, anchors: Ints, count: int) -> Ints:
    """All anchors spread at once, and an entity passes on only those that it keeps.

    That is exact: an anchor that is not among a neighbour's nearest is not among this one's.
    """
    tokens, sizes = np.full((len(starts) - 1, count), -1), np.zeros(len(starts) - 1, np.int32)
    queue, end = np.empty(tokens.size, np.int64), len(anchors)
    for place, anchor in enumerate(anchors):
        tokens[anchor, 0], sizes[anchor], queue[place] = place, 1, anchor * count
    turn = 0
    while turn < end:
        entity, token = queue[turn] // count, tokens.flat[queue[turn]]
        turn += 1
        for target in targets[starts[entity] : starts[entity + 1]]:
            size = sizes[target]
            # An anchor's arrivals at one distance follow each other, but it may have come before.
            if size == count or (size and tokens[target, size - 1] == token):
                continue
            seen = False
            for slot in range(size):
                seen |= tokens[target, slot] == token
            if not seen:
                tokens[target, size], sizes[target] = token, size + 1
                queue[end] = target * count + size
                end += 1
    return tokens


def _reorder_by_walks(arcs: Arcs, anchors: Ints, tokens: Ints) -> None:
    """The anchors with most personalised PageRank come first. The nearest others fill up."""
    walks, best = _walks(arcs), np.full_like(tokens, -1)
    masses = np.zeros(tokens.shape, np.float32)
    for part in chunks(len(anchors), arcs.entities, _ANCHORS_A_PASS):
        reached = np.zeros((arcs.entities, len(anchors[part])), np.float32)
        cells = anchors[part], np.arange(reached.shape[1])
        reached[cells] = 1
        for _ in range(_WALK_STEPS):
            reached = walks @ reached
            reached *= _WALK_DAMPING
            reached[cells] += 1
        _keep_heaviest(reached, part.start, best, masses)
    _fill_up(best, tokens)


@compiled()
def _keep_heaviest(reached: Floats, first: int, best: Ints, masses: Floats) -> None:
    for entity in range(len(best)):
        for column in range(reached.shape[1]):
            mass, slot = reached[entity, column], best.shape[1] - 1
            if mass <= masses[entity, slot]:
                continue
            while slot and masses[entity, slot - 1] < mass:
                masses[entity, slot] = masses[entity, slot - 1]
                best[entity, slot] = best[entity, slot - 1]
                slot -= 1
            masses[entity, slot], best[entity, slot] = mass, first + column


@compiled()
def _fill_up(best: Ints, tokens: Ints) -> None:
    for entity in range(len(best)):
        size = (best[entity] >= 0).sum()
        for token in tokens[entity]:
            if size < best.shape[1] and token not in best[entity]:
                best[entity, size] = token
                size += 1
        tokens[entity] = best[entity]
