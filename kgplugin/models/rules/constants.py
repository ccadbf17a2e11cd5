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


@compiled()
def fire_constants(
    graph: Neighbours,
    index: ConstantIndex,
    walk: Walk,
    entity: int,
    directed: int,
    count: int,
    only: Ints,
) -> tuple[int, int]:
    """Adds to the `count` firings in `walk`: those with the entity as X, then with the answer as X.

    Returns where each kind ends. The strengths are the confidence and the support.
    A stored answer's link is taken out of the rule's support. `only` is as for paths.
    """
    stored, _, _, _, fired, strengths, _, _ = walk
    atoms, heads, bodies, support, groups, atom_of, head_starts, body_starts, by_body, steps = index
    starts, members, reverse = graph.starts, graph.members, graph.reverse
    for place in range(starts[graph.groups[entity]], starts[graph.groups[entity + 1]]):
        body = atom_of[reverse[place]]
        if body < 0:
            continue
        low, high = body_starts[body], body_starts[body + 1]
        while low < high:
            middle = (low + high) >> 1
            if steps[middle] < directed ^ 1:
                low = middle + 1
            else:
                high = middle
        for slot in range(low, min(body_starts[body + 1], low + len(fired) - count)):
            if steps[slot] != directed ^ 1:
                break
            rule = by_body[slot]
            answer = atoms[heads[rule], 0]
            if groups[heads[rule]] >= 0 and support[rule] - stored[answer] >= LEAST_SUPPORT:
                fired[count, 0], fired[count, 1] = rule, answer
                strengths[count, 0] = (support[rule] - stored[answer]) / (atoms[body, 2] + DOUBT)
                strengths[count, 1] = support[rule] - stored[answer]
                count += 1
    own = count
    group = group_of(graph.groups, graph.directed, entity, directed)
    head = atom_of[group] if group >= 0 else -1
    for rule in range(head_starts[head], head_starts[head + 1] if head >= 0 else 0):
        group, size = groups[bodies[rule]], atoms[bodies[rule], 2]
        if group < 0:
            continue
        for place in range(
            starts[group], min(starts[group + 1], starts[group] + len(fired) - count)
        ):
            answer = members[place]
            if len(only) and only[answer] >= 0:
                continue
            if support[rule] - stored[answer] >= LEAST_SUPPORT:
                fired[count, 0], fired[count, 1] = rule, answer
                strengths[count, 0] = (support[rule] - stored[answer]) / (size + DOUBT)
                strengths[count, 1] = support[rule] - stored[answer]
                count += 1
    return own, count
