"""Path rules, such as r(X, Y) <- s(X, A), t(A, Y), and the walk that applies them.

A path never meets a node twice, so a link is no evidence for itself. It counts only if a random
walk from one of its ends would take it at least once in `RAREST` tries, which keeps hubs cheap.
Both conditions read the same from either end, and so a link has the same evidence from both.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kgplugin.arrays import Bools, Codes, Floats, Ints
from kgplugin.compiled import compiled
from kgplugin.graph.neighbours import Neighbours, group_of

LONGEST = 6
RAREST = np.float32(500)
STRENGTHS = 4  # that a path exists, how many do, and a walk's chance from the head and the tail
_MOST_PATHS, _MOST_FIRINGS = 1 << 20, 1 << 21  # for one question
_ANSWER = -1 << 63


@dataclass(frozen=True)
class PathRules:
    relations: Ints
    bodies: Ints  # [rules, LONGEST] directed relations from head to tail, then -1
    support: Ints  # stored links that the rule gives, estimated from a sample
    confidences: Floats  # [rules, 2]: among the heads that have the relation, and among the tails
    weights: Floats  # [rules, STRENGTHS]

    @property
    def confidence(self) -> Floats:
        means: Floats = np.sqrt(self.confidences[:, 0] * self.confidences[:, 1])
        return means


class Trie(NamedTuple):
    """The bodies of each directed relation's rules, sharing prefixes, in depth-first order."""

    roots: Ints
    steps: Codes
    depths: Codes
    rules: Codes  # the rule that ends here, or -1
    skips: Codes  # the next place that is not below this one


class Walk(NamedTuple):
    """One thread's working memory. `stored` and `slots` are left as they were found."""

    stored: Bools  # the answers that the question has
    slots: Codes
    paths: Codes  # node and parent
    odds: Floats  # against a random walk taking the path: from its start, and from its end
    fired: Codes  # rule and answer
    strengths: Floats
    bounds: Ints  # where the paths of each length start
    work: Ints  # if not empty, sums the work done at each place of the trie


def new_walk(graph: Neighbours) -> Walk:
    nodes = len(graph.groups) - 1
    return Walk(
        np.zeros(nodes, np.bool_),
        np.full(nodes, -1, np.int32),
        np.empty((_MOST_PATHS, 2), np.int32),
        np.empty((_MOST_PATHS, 2), np.float32),
        np.empty((_MOST_FIRINGS, 2), np.int32),
        np.empty((_MOST_FIRINGS, STRENGTHS), np.float32),
        np.empty(LONGEST + 2, np.int64),
        np.empty(0, np.int64),
    )


def turned(bodies: Ints) -> Ints:
    """The same paths, from their other ends."""
    places = (bodies >= 0).sum(axis=1, keepdims=True) - 1 - np.arange(LONGEST)
    return np.where(places >= 0, np.take_along_axis(bodies, places, axis=1) ^ 1, -1)


def trie_of(relations: Ints, bodies: Ints, count: int) -> Trie:
    """For `count` relations."""
    rows = np.column_stack(
        [np.append(2 * relations, 2 * relations + 1), np.concatenate([bodies, turned(bodies)])]
    )
    order = np.lexsort(rows.T[::-1])
    rows = rows[order]
    differs = np.logical_or.accumulate(np.diff(rows, axis=0, prepend=-2) != 0, axis=1)
    owners, depths = np.nonzero(differs[:, 1:] & (rows[:, 1:] >= 0))
    last = (rows[owners, 1:] >= 0).sum(axis=1) == depths + 1
    skips = np.empty(len(depths), np.int32)
    for depth in range(LONGEST):
        bounds = np.append(np.flatnonzero(depths <= depth), len(depths))
        here = depths[bounds[:-1]] == depth
        skips[bounds[:-1][here]] = bounds[1:][here]
    return Trie(
        rows[owners, 0].searchsorted(np.arange(2 * count + 1)),
        rows[owners, depths + 1].astype(np.int32),
        depths.astype(np.int32),
        np.where(last, order[owners] % max(1, len(bodies)), -1).astype(np.int32),
        skips,
    )


@compiled()
def answers_of(graph: Neighbours, entity: int, directed: int) -> Codes:
    group = group_of(graph.groups, graph.directed, entity, directed)
    return graph.members[graph.starts[group] : graph.starts[group + 1] if group >= 0 else 0]


@compiled(inline="always")
def visits(paths: Codes, path: int, node: int) -> bool:
    while path >= 0 and paths[path, 0] != node:
        path = paths[path, 1]
    return path >= 0


@compiled()
def targets(graph: Neighbours, answers: Ints) -> Ints:
    """For each node: `_ANSWER` if it is an answer, and `_bit(step)` if a step leads to one."""
    groups, directed, starts, members = graph.groups, graph.directed, graph.starts, graph.members
    marks = np.zeros(len(groups) - 1, np.int64)
    for answer in answers:
        marks[answer] |= _ANSWER
        for group in range(groups[answer], groups[answer + 1]):
            bit = _bit(directed[group] ^ 1)
            for place in range(starts[group], starts[group + 1]):
                marks[members[place]] |= bit
    return marks


@compiled(inline="always")
def _bit(step: int) -> int:
    return 1 << (step % 63)


@compiled(inline="always")
def _telling_marks(trie: Trie, place: int) -> int:
    """Those of `targets` without which a path to here is of no use; 0 if it may go further."""
    marks = _ANSWER
    for below in range(place + 1, trie.skips[place]):
        if trie.skips[below] > below + 1:
            return 0
        marks |= _bit(trie.steps[below])
    return marks


@compiled(_nrt=False)  # counting references to the graph's arrays takes a tenth of a short walk
def extend(
    graph: Neighbours,
    paths: Codes,
    odds: Floats,
    first: int,
    end: int,
    step: int,
    only: Ints,
    marks: int,
) -> int:
    """Steps on from paths[first:end], puts the results after them, and returns their end.

    Unless `marks` is 0, it steps only to nodes that have one of them in `only`.
    """
    _, groups, directed, starts, members, _, fans, places = graph
    size, bit = end, _bit(step)
    for path in range(first, end):
        here = paths[path, 0]
        if marks == _ANSWER and not only[here] & bit:
            continue
        if len(places):  # several times as fast as the search
            group = groups[here] + places[step, here] - 1 if places[step, here] else -1
        else:
            group = group_of(groups, directed, here, step)
        if group < 0:
            continue
        onward, back = odds[path, 0] * np.float32(starts[group + 1] - starts[group]), odds[path, 1]
        parent = max(0, paths[path, 1])
        before, earlier = paths[parent, 0], paths[parent, 1]
        low, high = starts[group], min(starts[group + 1], starts[group] + len(paths) - size)
        for place in range(np.uint64(low), np.uint64(high)):
            node, returning = members[place], back * np.float32(fans[place])
            if min(onward, returning) > RAREST:
                break
            if marks and not only[np.uint32(node)] & marks:
                continue
            if node != here and node != before and not visits(paths, earlier, node):
                paths[size, 0], paths[size, 1] = node, path
                odds[size, 0], odds[size, 1] = onward, returning
                size += 1
    return size


@compiled(_nrt=False)
def fire_paths(
    graph: Neighbours, trie: Trie, walk: Walk, entity: int, directed: int, only: Ints
) -> int:
    """Lists in `walk` each rule with each answer that it gives, and returns how many there are.

    An answer marked in `walk.stored` has the strengths that it would have without its link.
    Unless `only` is empty, it has the `targets` to list.
    """
    stored, slots, paths, odds, fired, strengths, bounds, work = walk
    paths[0, 0], paths[0, 1], odds[0, 0], odds[0, 1] = entity, -1, 1, 1
    bounds[0], bounds[1] = 0, 1
    own = group_of(graph.groups, graph.directed, entity, directed)
    had = np.float32(graph.starts[own + 1] - graph.starts[own])
    near, far = 2 + directed % 2, 3 - directed % 2
    count, place, opening = 0, trie.roots[directed], -1
    while place < trie.roots[directed + 1]:
        depth, step, rule = trie.depths[place], trie.steps[place], trie.rules[place]
        opening = step if depth == 0 else opening
        first = bounds[depth + 1]
        marks = _telling_marks(trie, place) if len(only) else 0
        end = extend(graph, paths, odds, bounds[depth], first, step, only, marks)
        bounds[depth + 2] = end
        if len(work):
            work[place] += 2 + end - bounds[depth]
        place = place + 1 if end > first else trie.skips[place]
        if rule < 0:
            continue
        before = count
        for path in range(first, min(end, first + len(fired) - count)):
            answer, onward, back = paths[path, 0], odds[path, 0], odds[path, 1]
            if len(only) and only[answer] >= 0:
                continue
            if stored[answer] and opening == directed:
                onward *= (had - 1) / had
            if stored[answer] and step == directed:
                back -= odds[paths[path, 1], 1]
            slot = slots[answer]
            if slot < 0:
                slots[answer] = slot = count
                fired[slot, 0], fired[slot, 1] = rule, answer
                strengths[slot, 0], strengths[slot, 1] = 1, 0
                strengths[slot, 2], strengths[slot, 3] = 0, 0
                count += 1
            strengths[slot, 1] += 1
            strengths[slot, near] += np.float32(1) / onward
            strengths[slot, far] += np.float32(1) / back
        for slot in range(before, count):
            slots[fired[slot, 1]] = -1
            strengths[slot, 1] = np.sqrt(np.sqrt(strengths[slot, 1])) * np.float32(2) - 2
            strengths[slot, 2] = np.sqrt(strengths[slot, 2]) * np.float32(2)
            strengths[slot, 3] = np.sqrt(strengths[slot, 3]) * np.float32(2)
    return count
