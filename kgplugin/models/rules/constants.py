"""Rules with constants, such as r(X, c) <- s(X, d) or r(X, c) <- type(X, T).

An *atom* such as s(X, d) holds of the members of one group: those that d reaches by s backwards.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kgplugin.arrays import Arrays, Codes, Ints, Keeper, afresh
from kgplugin.compiled import compiled
from kgplugin.graph.neighbours import Neighbours, bucketed, group_of
from kgplugin.models.rules.paths import Walk

DOUBT = 3  # unseen counterexamples that every confidence allows for
LEAST_SUPPORT = 2


@dataclass(frozen=True)
class ConstantRules:
    """Sorted by head, and heads by directed relation."""

    atoms: Codes  # [atoms, 3]: the group's node and directed relation, and its size when mined
    heads: Codes
    bodies: Codes
    support: Codes


class ConstantIndex(NamedTuple):
    """Rules on one graph, by the group of their head and by that of their body."""

    atoms: Codes
    heads: Codes
    bodies: Codes
    support: Codes
    groups: Ints  # of each atom, or -1
    atom_of: Codes  # of each group, or -1
    head_starts: Ints
    body_starts: Ints
    by_body: Codes
    steps: Codes  # the directed relation of each of those rules' heads


def index_of(rules: ConstantRules, graph: Neighbours, keep: Keeper = afresh) -> ConstantIndex:
    return ConstantIndex(**vars(rules), **keep("constants", lambda: _indexed(rules, graph)))


def _indexed(rules: ConstantRules, graph: Neighbours) -> Arrays:
    groups = graph.find(*rules.atoms[:, :2].T.copy())
    atom_of = np.full(len(graph.directed), -1, np.int32)
    atom_of[groups[groups >= 0]] = np.flatnonzero(groups >= 0)
    head_starts, body_starts = (
        np.append(0, np.bincount(atoms, minlength=len(groups)).cumsum())
        for atoms in (rules.heads, rules.bodies)
    )
    by_body = bucketed(rules.bodies, body_starts)
    return {
        "groups": groups,
        "atom_of": atom_of,
        "head_starts": head_starts,
        "body_starts": body_starts,
        "by_body": by_body,
        "steps": rules.atoms[:, 1][rules.heads][by_body],
    }


@compiled(inline="always")
def _listed(walk: Walk, count: int, rule: int, answer: int, support: int, size: int) -> int:
    """A stored answer's link is taken out of the rule's support."""
    support -= walk.stored[answer]
    if support < LEAST_SUPPORT or count == len(walk.fired):
        return count
    walk.fired[count, 0], walk.fired[count, 1] = rule, answer
    walk.strengths[count, 0], walk.strengths[count, 1] = support / (size + DOUBT), support
    return count + 1


@compiled(inline="always")
def _own_links(graph: Neighbours, node: int) -> Codes:
    """The groups that it is a member of."""
    return graph.reverse[graph.starts[graph.groups[node]] : graph.starts[graph.groups[node + 1]]]


@compiled(inline="always")
def _rules_for(
    graph: Neighbours, index: ConstantIndex, node: int, directed: int
) -> tuple[int, int]:
    """Where those that answer the question start and end."""
    group = group_of(graph.groups, graph.directed, node, directed)
    head = index.atom_of[group] if group >= 0 else -1
    return index.head_starts[head], index.head_starts[head + 1] if head >= 0 else 0


@compiled()
def fire_constants(
    graph: Neighbours, index: ConstantIndex, walk: Walk, entity: int, directed: int, count: int
) -> tuple[int, int]:
    """Adds to the `count` firings in `walk`: those with the entity as X, then with the answer as X.

    Returns where each kind ends. The strengths are the confidence and the support.
    """
    atoms, heads, bodies, support, groups, atom_of, _, body_starts, by_body, steps = index
    starts, members = graph.starts, graph.members
    for group in _own_links(graph, entity):
        body = atom_of[group]
        if body < 0:
            continue
        low, high = body_starts[body], body_starts[body + 1]
        while low < high:
            middle = (low + high) >> 1
            if steps[middle] < directed ^ 1:
                low = middle + 1
            else:
                high = middle
        for slot in range(low, body_starts[body + 1]):
            if steps[slot] != directed ^ 1:
                break
            rule = by_body[slot]
            if groups[heads[rule]] >= 0:
                answer = atoms[heads[rule], 0]
                count = _listed(walk, count, rule, answer, support[rule], atoms[body, 2])
    own = count
    first, end = _rules_for(graph, index, entity, directed)
    for rule in range(first, end):
        group, size = groups[bodies[rule]], atoms[bodies[rule], 2]
        for place in range(starts[group], starts[group + 1] if group >= 0 else 0):
            count = _listed(walk, count, rule, members[place], support[rule], size)
    return own, count


@compiled()
def check_constants(
    graph: Neighbours,
    index: ConstantIndex,
    walk: Walk,
    entity: int,
    directed: int,
    count: int,
    answers: Ints,
) -> tuple[int, int]:
    """Likewise for these answers alone. It starts from the rules' heads, since a hub fires many."""
    atoms, _, bodies, support, _, atom_of, _, _, _, _ = index
    holders = np.zeros(len(atoms) + 1, np.int32)  # the last is for groups that are no atom
    for group in _own_links(graph, entity):
        holders[atom_of[group]] = -1
    for answer in answers:
        first, end = _rules_for(graph, index, answer, directed ^ 1)
        for rule in range(first, end):
            if holders[bodies[rule]]:
                count = _listed(walk, count, rule, answer, support[rule], atoms[bodies[rule], 2])
    own = count
    first, end = _rules_for(graph, index, entity, directed)
    for rule in range(first, end):
        holders[bodies[rule]] = rule + 1
    for answer in answers:
        for group in _own_links(graph, answer):
            found = holders[atom_of[group]] - 1
            if found >= 0:
                count = _listed(walk, count, found, answer, support[found], atoms[bodies[found], 2])
    return own, count
