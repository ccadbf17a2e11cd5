"""Links indexed by entity, for compiled code that walks the graph.

Types are nodes too, numbered after the entities, and membership is one more relation. A *group*
is a node with a directed relation, and its members are that question's stored answers.
"""

from typing import Any, NamedTuple

import numpy as np

from kgplugin.arrays import Codes, Ints, run_starts
from kgplugin.graph.adjacency import both_directions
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

    def find(self, nodes: Ints, directed: Ints) -> Ints:
        """The groups of these questions, or -1."""
        span = int(max(self.directed.max(initial=0), directed.max(initial=0))) + 1
        keys, wanted = self.nodes * span + self.directed, nodes * span + directed
        found = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        return np.where((keys[found] == wanted) & (nodes >= 0) & (directed >= 0), found, -1)


def neighbours(domains: Domains) -> Neighbours:
    entities, relations = domains.adjacency.entities, domains.adjacency.relations + 1
    nodes, (members, types) = entities + domains.type_count, domains.memberships
    typed = np.stack([members, np.full(len(members), relations - 1), entities + types], axis=1)
    links = np.concatenate([domains.adjacency.links, typed])
    sources, directed, targets = both_directions(links).T
    questions = sources * (2 * relations) + directed
    order = np.argsort(questions * nodes + targets)
    first = run_starts(questions[order])
    own = np.empty(len(order), np.int32)
    own[order] = groups = np.cumsum(first) - 1
    starts, reverse = np.append(np.flatnonzero(first), len(order)), np.roll(own, len(links))
    fans = np.diff(starts).astype(np.int32)[reverse]
    order = order[np.argsort(groups * nodes + fans[order], kind="stable")]
    leaders = order[first]
    firsts = sources[leaders].searchsorted(np.arange(nodes + 1))
    fits = 2 * relations * nodes <= _MOST_PLACES and 2 * relations < 1 << 16
    places = np.zeros((2 * relations * fits, nodes), np.uint16)
    if fits:
        cells = directed[leaders], sources[leaders]
        places[cells] = np.arange(1, len(leaders) + 1) - firsts[cells[1]]
    return Neighbours(
        entities,
        firsts,
        directed[leaders].astype(np.int32),
        starts,
        targets[order].astype(np.int32),
        reverse[order],
        fans[order],
        places,
    )
