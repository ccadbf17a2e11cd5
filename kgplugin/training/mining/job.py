"""Mines every relation's path rules, with as much effort as the time allows."""

from time import monotonic

import numpy as np

from kgplugin.arrays import Doubles, Ints, stacked
from kgplugin.graph.neighbours import Neighbours
from kgplugin.models.rules.paths import PathRules
from kgplugin.progress import OnProgress, Progress
from kgplugin.threads import CORES, in_threads
from kgplugin.training.budget import Budget
from kgplugin.training.mining.paths import PLENTY, mine_paths

_LEAST_EFFORT, _MOST_EFFORT = 0.002, 12
_FIRST_GUESS = 0.02  # seconds for a unit: an effort of 1 on the root of a relation's size
_GUESS_UNITS = 20


def mine_all_paths(
    graph: Neighbours,
    links: Ints,
    attention: Doubles,
    seed: int,
    budget: Budget,
    on_progress: OnProgress = lambda _: None,
) -> PathRules:
    """Without a limit a relation's effort is its `attention`; with one, it follows the clock."""
    links = links[np.argsort(links[:, 1], kind="stable")]
    bounds = links[:, 1].searchsorted(np.arange(len(attention) + 1))
    sizes = np.sqrt(np.diff(bounds).clip(max=PLENTY))
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    waiting = (sizes * attention)[order][::-1].cumsum()[::-1]
    spent = [(_FIRST_GUESS * _GUESS_UNITS, _GUESS_UNITS)]

    def mine(turn: int) -> PathRules:
        relation, effort, began = int(order[turn]), 1.0, monotonic()
        if budget.limited:
            seconds, units = np.sum(spent, axis=0)
            shared = waiting[max(0, turn - CORES + 1)] / CORES
            effort = (
                budget.left * units / seconds / max(shared, sizes[relation] * attention[relation])
            )
        effort = float(np.clip(effort * attention[relation], _LEAST_EFFORT, _MOST_EFFORT))
        pairs = links[bounds[relation] : bounds[relation + 1], ::2]
        rules = mine_paths(graph, pairs, relation, len(attention), effort, seed)
        spent.append((monotonic() - began, sizes[relation] * effort))
        return rules

    mined: list[PathRules] = []
    for turn, rules in enumerate(in_threads(mine, range(len(order)))):
        on_progress(Progress("Mining rules", waiting[0] - waiting[turn], waiting[0]))
        mined.append(rules)
    by_relation: list[PathRules] = [mined[turn] for turn in np.argsort(order)]
    return stacked(by_relation)
