"""Finds the bodies of path rules: the other ways in which linked entities are joined."""

import numpy as np

from kgplugin.arrays import Codes, Floats, Ints
from kgplugin.compiled import compiled
from kgplugin.graph.neighbours import Neighbours
from kgplugin.models.rules.paths import LONGEST, RAREST, turned, visits

_WIDTH = 2048  # paths of one length that are followed from a link; more are sampled
_ALWAYS = 3  # longer paths are sought only where the shorter ones were few
_MOST_FOUND = 1 << 21


@compiled()
def _widen(
    graph: Neighbours, paths: Codes, odds: Floats, codes: Ints, first: int, end: int, base: int
) -> tuple[int, bool]:
    """Steps on from paths[first:end] by every relation. Returns the end, and whether it sampled."""
    _, groups, directed, starts, members, _, fans, _ = graph
    ways = total = 0
    for node in paths[first:end, 0]:
        ways += groups[node + 1] - groups[node]
        total += starts[groups[node + 1]] - starts[groups[node]]
    # Each way on gets the same share, so that a wide relation does not crowd out the others.
    share = total if total <= _WIDTH else _WIDTH / ways
    size, credit = end, np.random.random()
    for path in range(first, end):
        for group in range(groups[paths[path, 0]], groups[paths[path, 0] + 1]):
            credit += share
            if credit < 1:
                continue
            fan = starts[group + 1] - starts[group]
            taken, onward = min(fan, int(credit)), odds[path, 0] * np.float32(fan)
            credit %= 1
            offset = np.random.randint(fan) if taken < fan else 0
            for k in range(taken):
                place = starts[group] + (offset + k if offset + k < fan else offset + k - fan)
                node, back = members[place], odds[path, 1] * np.float32(fans[place])
                if min(onward, back) <= RAREST and not visits(paths, path, node):
                    paths[size, 0], paths[size, 1] = node, path
                    odds[size, 0], odds[size, 1] = onward, back
                    codes[size] = codes[path] * base + directed[group] + 1
                    size += 1
    return size, total > _WIDTH


@compiled()
def _joining(graph: Neighbours, pairs: Ints, base: int, longest: int, seed: int) -> Ints:
    """Bodies as numbers in `base`, each once for each pair that it was seen to join."""
    np.random.seed(seed)
    _, groups, directed, starts, members, reverse, _, _ = graph
    room = 1 + LONGEST * (_WIDTH + 2)
    paths, odds = np.empty((room, 2), np.int32), np.empty((room, 2), np.float32)
    codes, found, count = np.zeros(room, np.int64), np.empty(_MOST_FOUND, np.int64), 0
    closing = np.full(len(groups), -1, np.int64)  # chains of the places that lead to the goal
    for start, goal in pairs:
        low, high = starts[groups[goal]], starts[groups[goal + 1]]
        following = np.empty(high - low, np.int64)
        for place in range(low, high):
            following[place - low], closing[members[place]] = closing[members[place]], place
        paths[0, 0], paths[0, 1], odds[0, 0], odds[0, 1] = start, -1, 1, 1
        first, end, before, crowded = 0, 1, count, 0
        for length in range(1, longest + 1):
            for path in range(first, end):
                place = closing[paths[path, 0]]
                while place >= 0 and count < len(found) and not visits(paths, path, goal):
                    found[count] = codes[path] * base + directed[reverse[place]] + 1
                    count += 1
                    place = following[place - low]
            if length == longest or (length >= _ALWAYS and crowded):
                break
            (end, sampled), first = _widen(graph, paths, odds, codes, first, end, base), end
            crowded += sampled
        closing[members[low:high]] = -1
        own = np.unique(found[before:count])
        count = before + len(own)
        found[before:count] = own
    return found[:count].copy()


def discover(graph: Neighbours, pairs: Ints, relations: int, seed: int) -> tuple[Ints, Ints]:
    """Bodies that join the (head, tail) pairs, and how many of the pairs each was seen to join."""
    base = 2 * relations + 3
    longest = min(LONGEST, 62 // base.bit_length())
    links = graph.starts[graph.groups[pairs + 1]] - graph.starts[graph.groups[pairs]]
    backwards = links[:, 0] > links[:, 1]  # the last step is free, so it goes to the wider end
    bodies, counts = [], []
    for turn, part in enumerate((pairs[~backwards], pairs[backwards, ::-1])):
        found = _joining(graph, np.ascontiguousarray(part), base, longest, seed)
        codes, seen = np.unique(found, return_counts=True)
        digits = np.full((len(codes), LONGEST), -1)
        digits[:, :longest] = codes[:, None] // base ** np.arange(longest) % base - 1
        inverted = np.where(digits >= 0, digits ^ 1, -1)  # the last step came out first
        bodies.append(inverted if turn else turned(inverted))
        counts.append(seen)
    both = np.concatenate(bodies)
    keys = (both[:, :longest] + 1) @ base ** np.arange(longest)
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return both[firsts], np.bincount(inverse, np.concatenate(counts)).astype(np.int64)
