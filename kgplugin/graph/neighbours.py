"""Links indexed by entity, for compiled code that walks the graph.

Types are nodes too, numbered after the entities, and membership is one more relation. A *group*
is a node with a directed relation, and its members are that question's stored answers.
"""

from typing import Any, NamedTuple

import numpy as np

from kgplugin.arrays import Arrays, Codes, Ints, expand
from kgplugin.compiled import compiled
from kgplugin.graph.domains import Domains

_MOST_PLACES = 1 << 26


class Neighbours(NamedTuple):
    entities: int
    groups: Ints  # where each node's groups start; they are sorted by directed relation
    directed: Codes  # of each group
    starts: Ints  # where each group's members start
    members: Codes
    reverse: Codes  # for each member, the group that leads from it back to the node
    fans: Codes  # the size of that group; a group's members are sorted by it
    places: Any  # [directed, nodes]: a group's place among its node's, from 1. Empty if too large.

    @property
    def nodes(self) -> Ints:
        """Each group's node."""
        return np.repeat(np.arange(len(self.groups) - 1), np.diff(self.groups))

    def groups_of(self, nodes: Ints) -> Ints:
        return expand(self.groups[nodes], self.groups[nodes + 1])[1]

    def find(self, nodes: Codes, directed: Codes) -> Ints:
        """The groups of these questions, or -1."""
        return _found(self.groups, self.directed, nodes, directed)


@compiled(inline="always")
def group_of(groups: Ints, directed: Codes, node: int, step: int) -> int:
    low, high = groups[node], groups[node + 1]
    while low < high:
        middle = (low + high) >> 1
        if directed[middle] < step:
            low = middle + 1
        else:
            high = middle
    return int(low) if low < groups[node + 1] and directed[low] == step else -1


@compiled()
def _found(groups: Ints, directed: Codes, nodes: Codes, steps: Codes) -> Ints:
    found = np.empty(len(nodes), np.int64)
    for n in range(len(nodes)):
        found[n] = group_of(groups, directed, nodes[n], steps[n]) if nodes[n] >= 0 else -1
    return found


def neighbours(domains: Domains) -> Neighbours:
    kept = domains.keep("neighbours", lambda: _indexed(domains))
    return Neighbours(domains.adjacency.entities, **kept)


def _indexed(domains: Domains) -> Arrays:
    entities, relations = domains.adjacency.entities, domains.adjacency.relations + 1
    nodes, (members, types) = entities + domains.type_count, domains.memberships
    typed = np.stack([members, np.full(len(members), relations - 1), entities + types], axis=1)
    links = np.concatenate([domains.adjacency.links, typed], dtype=np.int32)
    bounds = links[:, 1].searchsorted(np.arange(relations + 1))
    groups, directed, starts, own = _grouped(links, bounds, nodes)
    fits = 2 * relations * nodes <= _MOST_PLACES and 2 * relations < 1 << 16
    places = np.zeros((2 * relations * fits, nodes), np.uint16)
    if fits:
        owners = np.repeat(np.arange(nodes, dtype=np.int32), np.diff(groups))
        places[directed, owners] = np.arange(1, len(owners) + 1) - groups[owners]
    filled = dict(zip(("members", "reverse", "fans"), _filled(groups, starts, own), strict=True))
    return {"groups": groups, "directed": directed, "starts": starts, "places": places, **filled}


@compiled()
def _grouped(links: Codes, bounds: Ints, nodes: int) -> tuple[Ints, Codes, Ints, Codes]:
    """Also each link's group at either end. `bounds` cuts the links by relation."""
    groups, last = np.zeros(nodes + 1, np.int64), np.full(nodes, -1, np.int32)
    own = np.empty((len(links), 2), np.int32)
    for step in range(2 * len(bounds) - 2):
        for link in range(bounds[step // 2], bounds[step // 2 + 1]):
            node = links[link, step % 2 * 2]
            groups[node + 1] += last[node] != step
            own[link, step % 2], last[node] = groups[node + 1] - 1, step
    groups = groups.cumsum()
    directed, starts = np.empty(groups[-1], np.int32), np.zeros(groups[-1] + 1, np.int64)
    for link in range(len(links)):
        for side in range(2):
            own[link, side] += groups[links[link, 2 * side]]
            directed[own[link, side]] = 2 * links[link, 1] + side
            starts[own[link, side] + 1] += 1
    return groups, directed, starts.cumsum(), own


@compiled()
def _filled(groups: Ints, starts: Ints, own: Codes) -> tuple[Codes, Codes, Codes]:
    """Each group hands its node to the groups that it meets, the smallest first."""
    count, free = len(starts) - 1, starts.copy()
    others, nodes = np.empty(starts[-1], np.int32), np.empty(count, np.int32)
    for link in range(len(own)):
        for side in range(2):
            others[free[own[link, side]]] = own[link, 1 - side]
            free[own[link, side]] += 1
    for node in range(len(groups) - 1):
        for group in range(groups[node], groups[node + 1]):
            nodes[group] = node
    sizes = (starts[1:] - starts[:-1]).astype(np.int32)
    by_size = np.zeros(starts[-1] // 2 + 2, np.int64)
    for size in sizes:
        by_size[size + 1] += 1
    reverse, free = np.empty_like(others), starts.copy()
    for group in bucketed(sizes, by_size.cumsum()):
        for other in others[starts[group] : starts[group + 1]]:
            reverse[free[other]] = group
            free[other] += 1
    return nodes[reverse], reverse, sizes[reverse]


@compiled()
def bucketed(keys: Codes, starts: Ints) -> Codes:
    """A stable argsort in one pass, given where each key's run starts."""
    order, free = np.empty(len(keys), np.int32), starts.copy()
    for position in range(len(keys)):
        order[free[keys[position]]] = position
        free[keys[position]] += 1
    return order
