"""Searches for the queries that lead from a question's anchors to its answers."""

from collections import deque

import numpy as np

from kgplugin.arrays import Ints, contains
from kgplugin.graph.neighbours import Neighbours
from kgplugin.questions.growing import Partial, Trace, onward

_MOST_EXPANDED, _MOST_KEPT = 300, 8
_WIDEST, _WIDEST_AN_ANSWER = 200, 4  # entities from which a query may go on
_SHARPNESS, _LEAST_REWARD = 4, 0.02
_RECALL = 0.3  # its weight beside precision, since the graph may lack links but has few wrong ones


def rewarded_traces(
    graph: Neighbours, anchors: tuple[int, ...], answers: Ints
) -> dict[Trace, float]:
    """The best few, each with how well it fits, where the best has 1. `answers` are sorted."""
    waiting, fits, expanded = deque([Partial.start(anchors)]), dict[Trace, float](), 0
    arriving = set((graph.directed[graph.groups_of(answers)] ^ 1).tolist())
    while waiting:
        partial = waiting.popleft()
        if not len(partial.reached):
            continue
        if partial.is_whole:
            if hits := np.count_nonzero(contains(partial.reached, answers)):
                fits[partial.trace] = hits / (len(partial.reached) + _RECALL * len(answers))
            continue
        if len(anchors) > 1 or arriving.intersection(partial.trace[-1:]):
            waiting += partial.endings()
        is_narrow = len(partial.reached) <= _WIDEST + _WIDEST_AN_ANSWER * len(answers)
        if partial.may_step and is_narrow and expanded < _MOST_EXPANDED:
            waiting += (partial.stepped(*step) for step in onward(graph, partial.reached).items())
            expanded += 1
    best = sorted(fits, key=lambda trace: (-fits[trace], len(trace)))[:_MOST_KEPT]
    rewards = {trace: (fits[trace] / fits[best[0]]) ** _SHARPNESS for trace in best}
    return {trace: reward for trace, reward in rewards.items() if reward >= _LEAST_REWARD}
