"""Cuts out, for each question, the part of the graph that its entity is most tied to.

Nodes and edges of a whole batch are ordered by the layer that first needs them, so that each
layer of a path network works on a prefix of both.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kgplugin.arrays import Floats, Ints
from kgplugin.compiled import compiled
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks.messages import Edges

_DECAY = 0.85
_PUSHES_A_NODE = 32  # bounds the arcs that one step of the walk follows


@dataclass(frozen=True)
class Cut:
    owners: Ints  # each node's question; the questions' own entities come first
    entities: Ints
    hops: Ints
    closeness: Floats  # personalised PageRank
    layers: list[Edges]  # an edge's kind is a row of `pairs`
    pairs: tuple[Ints, Ints]  # a question, and the directed relation of some of its edges


@dataclass(frozen=True)
class Surroundings:
    arcs: Arcs

    @cached_property
    def _upward(self) -> tuple[Ints, Ints, Ints]:
        """Each link from its end of lower degree, so that no hub's arcs need to be read."""
        arcs = self.arcs
        ranks = arcs.degrees * arcs.entities + np.arange(arcs.entities)
        kept = 2 * ranks[arcs.sources] + arcs.directed % 2 <= 2 * ranks[arcs.targets]
        starts = np.append(0, kept.cumsum())[arcs.starts]
        return starts, arcs.directed[kept], arcs.targets[kept]

    def around(self, entities: Ints, layers: int, most: int) -> Cut:
        """Up to `most` nodes for each entity, within `layers` hops."""
        arcs = self.arcs
        bounds, nodes, hops, closeness = _closest(arcs.starts, arcs.targets, entities, layers, most)
        order = np.argsort(hops.astype(np.uint8), kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        edges, ends, pairs = _joining(
            *self._upward, bounds, nodes, hops, places, layers, 2 * arcs.relations
        )
        whole = Edges(edges[0], edges[1], edges[2], np.ones(ends[-1], np.float32), 0, False)
        sizes = np.bincount(hops, minlength=layers + 1).cumsum()[1:].tolist()
        return Cut(
            np.arange(len(entities)).repeat(np.diff(bounds))[order],
            nodes[order],
            hops[order],
            closeness[order],
            [whole.part(slice(end), size) for end, size in zip(ends.tolist(), sizes, strict=True)],
            np.divmod(pairs, 2 * arcs.relations),
        )


@compiled()
def _closest(
    starts: Ints, targets: Ints, entities: Ints, layers: int, most: int
) -> tuple[Ints, Ints, Ints, Floats]:
    """Where each entity's nodes start, the nodes, their hops from it, and their closeness."""
    count, room = len(starts) - 1, len(entities) * min(most, len(starts))
    bounds, nodes = np.zeros(len(entities) + 1, np.int64), np.empty(room, np.int64)
    hops, closeness = np.empty(room, np.int64), np.empty(room, np.float32)
    met, slots, level = np.empty(count, np.int64), np.full(count, -1), np.empty(count, np.int64)
    total = np.empty(count, np.float32)
    now, then = np.empty_like(total), np.empty_like(total)
    least = 1 / (_PUSHES_A_NODE * most)
    for question, entity in enumerate(entities):
        met[0], slots[entity], level[0], total[0], now[0], size = entity, 0, 0, 1, 1, 1
        for hop in range(1, layers + 1):
            then[:size] = 0
            for slot in range(size):
                first, end = starts[met[slot]], starts[met[slot] + 1]
                share = now[slot] * _DECAY / max(1, end - first)
                if share < least and hop > 1:
                    continue
                for target in targets[first:end]:
                    if slots[target] < 0:
                        met[size], slots[target], level[size] = target, size, hop
                        total[size] = then[size] = 0
                        size += 1
                    then[slots[target]] += share
            for slot in range(size):
                total[slot] += then[slot]
            now, then = then, now
        total[0] = layers + 1
        floor = np.partition(total[:size], size - most)[size - most] if size > most else 0
        spare, end = most - (total[:size] > floor).sum(), bounds[question]
        for slot in range(size):
            slots[met[slot]] = -1
            spare -= total[slot] == floor
            if total[slot] > floor or (total[slot] == floor and spare >= 0):
                nodes[end], hops[end], closeness[end] = met[slot], level[slot], total[slot]
                end += 1
        bounds[question + 1] = end
    return bounds, nodes[: bounds[-1]], hops[: bounds[-1]], closeness[: bounds[-1]]


@compiled()
def _joining(
    starts: Ints,
    directed: Ints,
    targets: Ints,
    bounds: Ints,
    nodes: Ints,
    hops: Ints,
    places: Ints,
    layers: int,
    kinds: int,
) -> tuple[Ints, Ints, Ints]:
    """Rows of sources, targets and pairs; where each layer's edges end; and the pairs' keys."""
    room = 2 * (starts[nodes + 1] - starts[nodes]).sum()
    found, pairs = np.empty((room, 4), np.int32), np.empty(room, np.int64)
    slots, latest = np.full(len(starts) - 1, -1), np.full(kinds, -1)
    ends, size, paired = np.zeros(layers + 2, np.int64), 0, 0
    for question in range(len(bounds) - 1):
        own, first_pair = np.arange(bounds[question], bounds[question + 1]), paired
        slots[nodes[own]] = own
        for one in own:
            for arc in range(starts[nodes[one]], starts[nodes[one] + 1]):
                other = slots[targets[arc]]
                for back in range(2 * (other >= 0)):
                    source, target = (other, one) if back else (one, other)
                    kind, layer = directed[arc] ^ back, max(hops[source] + 1, hops[target])
                    if layer > layers:
                        continue
                    if latest[kind] < first_pair:
                        latest[kind], pairs[paired] = paired, question * kinds + kind
                        paired += 1
                    found[size, 0], found[size, 1] = places[source], places[target]
                    found[size, 2], found[size, 3] = latest[kind], layer
                    ends[layer + 1] += 1
                    size += 1
        slots[nodes[own]] = -1
    ends, edges = ends.cumsum(), np.empty((3, size), np.int64)
    for edge in range(size):
        for column in range(3):
            edges[column, ends[found[edge, 3]]] = found[edge, column]
        ends[found[edge, 3]] += 1
    return edges, ends[1:-1], pairs[:paired]
