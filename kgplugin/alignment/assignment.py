"""The heaviest matching of a sparse bipartite graph, for which SciPy takes quadratic time."""

from heapq import heappop, heappush

import numpy as np

from kgplugin.arrays import Doubles, Ints
from kgplugin.compiled import compiled

_MOST_SEARCHED = 256  # rows for one chain. Among many equal weights, a search would meet them all.


@compiled()
def heaviest_matching(starts: Ints, columns: Ints, weights: Doubles) -> Ints:
    """Each row's edge, or -1. Row n has the edges from starts[n] on.

    By the Hungarian method: each row in turn takes the cheapest chain of displacements, which ends
    at a free column or with a row left single. A search that is cut short takes the best so far.
    """
    rows, width = len(starts) - 1, columns.max() + 1
    chosen, owners = np.full(rows, -1), np.full(width, -1)
    prices, costs = np.zeros(width), np.full(width, np.inf)
    ways, is_settled = np.empty((width, 2), np.int64), np.zeros(width, np.bool_)  # row and edge
    for first in range(rows):
        waiting, met = [(0.0, 0)][:0], [0][:0]
        least, last, row, leaving = np.inf, (first, -1), first, 0.0
        for searched in range(1, _MOST_SEARCHED + 1):
            if leaving < least:
                least, last = leaving, (row, -1)
            for edge in range(starts[row], starts[row + 1]):
                column = columns[edge]
                cost = leaving - weights[edge] + prices[column]
                if owners[column] < 0 and cost < least:
                    least, last = cost, (row, edge)
                elif cost < min(least, costs[column]) and not is_settled[column]:
                    costs[column], ways[column, 0], ways[column, 1] = cost, row, edge
                    heappush(waiting, (cost, column))
                    met.append(column)
            while waiting and is_settled[waiting[0][1]]:
                heappop(waiting)
            reach = min(least, waiting[0][0]) if waiting else least
            if reach == least or searched == _MOST_SEARCHED:
                break
            cost, column = heappop(waiting)
            is_settled[column], row = True, owners[column]
            leaving = cost + weights[chosen[row]] - prices[column]
        for column in met:
            prices[column] += max(0, reach - costs[column]) if is_settled[column] else 0
            costs[column], is_settled[column] = np.inf, False
        row, edge = last
        while True:
            before, chosen[row] = chosen[row], edge
            if edge >= 0:
                owners[columns[edge]] = row
            if row == first:
                break
            row, edge = ways[columns[before], 0], ways[columns[before], 1]
    return chosen
