"""Mines rules with constants by counting which atoms hold of the same entities."""

import math

import numpy as np

from kgplugin.arrays import Codes, Ints
from kgplugin.compiled import compiled
from kgplugin.graph.neighbours import Neighbours
from kgplugin.models.rules.constants import DOUBT, LEAST_SUPPORT, ConstantRules
from kgplugin.threads import in_threads

_MOST_RULES = 4_000_000  # 16 bytes each
_RULES_A_HEAD, _RULES_A_MEMBER = 24, 6
_MOST_FIRINGS = 20_000  # of one head's rules, besides those that its support accounts for
_MOST_COUNTED, _COUNTED_A_SECOND = 2e9, 2e8
_HEADS_A_TASK, _MOST_TASKS = 4_000, 64


@compiled()
def _best_bodies(graph: Neighbours, heads: Ints, quotas: Ints, widest: int) -> Codes:
    """Rows of head, body and support. Entities with over `widest` links are not counted."""
    _, groups, _, starts, members, reverse, fans, _ = graph
    counts, met = np.zeros(len(starts), np.int32), np.empty(len(starts), np.int32)
    rules, size = np.empty((quotas.sum(), 3), np.int32), 0
    for number, head in enumerate(heads):
        found = 0
        for member in members[starts[head] : starts[head + 1]]:
            first, end = starts[groups[member]], starts[groups[member + 1]]
            for place in range(first, end if end - first <= widest else first):
                if fans[place] >= LEAST_SUPPORT:
                    met[found] = reverse[place]
                    found += counts[reverse[place]] == 0
                    counts[reverse[place]] += 1
        counts[head] = 0
        bodies = met[:found][counts[met[:found]] >= LEAST_SUPPORT]
        sizes = starts[bodies + 1] - starts[bodies]
        wrong = 0
        for best in np.argsort(-counts[bodies] / (sizes + DOUBT))[: quotas[number]]:
            if wrong + sizes[best] - counts[bodies[best]] <= _MOST_FIRINGS:
                wrong += sizes[best] - counts[bodies[best]]
                rules[size, 0], rules[size, 1] = head, bodies[best]
                rules[size, 2] = counts[bodies[best]]
                size += 1
        counts[met[:found]] = 0
    return rules[:size].copy()


def mine_constants(graph: Neighbours, relations: int, seconds: float = math.inf) -> ConstantRules:
    sizes, nodes = np.diff(graph.starts), graph.nodes
    usable = np.flatnonzero(sizes >= LEAST_SUPPORT)
    usable = usable[np.argsort(graph.directed[usable], kind="stable")]
    heads = usable[graph.directed[usable] < 2 * relations]
    quotas = _RULES_A_HEAD + _RULES_A_MEMBER * sizes[heads]
    quotas = (quotas * min(1, _MOST_RULES / max(1, quotas.sum()))).astype(np.int64)
    heads, quotas = heads[quotas > 0], quotas[quotas > 0]
    size = max(_HEADS_A_TASK, len(heads) // _MOST_TASKS)  # each task clears a count for every group
    # An entity costs the square of its links, so the widest are left out until the rest fit.
    counted = min(_MOST_COUNTED, _COUNTED_A_SECOND * (seconds + 0.1))
    degrees = np.sort(np.diff(graph.starts[graph.groups[: graph.entities + 1]]))
    affordable = np.cumsum(degrees.astype(float) ** 2).searchsorted(counted)
    widest = degrees[affordable] - 1 if affordable < len(degrees) else degrees[-1]

    def mine(start: int) -> Codes:
        part = slice(start, start + size)
        return _best_bodies(graph, heads[part], quotas[part], int(widest))

    rules = np.concatenate(list(in_threads(mine, range(0, len(heads) + 1, size))))
    numbers = np.empty(len(sizes), np.int32)
    numbers[usable] = np.arange(len(usable))
    atoms = np.stack([nodes[usable], graph.directed[usable], sizes[usable]], 1).astype(np.int32)
    return ConstantRules(atoms, numbers[rules[:, 0]], numbers[rules[:, 1]], rules[:, 2].copy())
