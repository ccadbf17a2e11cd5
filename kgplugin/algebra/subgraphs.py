"""Small graphs with some entities masked: queries, and the samples that pre-training fills in."""

from dataclasses import dataclass

import numpy as np

from kgplugin.algebra.trees import Anchor, And, Hop, Tree, nodes_of
from kgplugin.arrays import Ints
from kgplugin.compiled import compiled
from kgplugin.graph.arcs import Arcs

MASK = -1
WALK, TREE, CHAIN, STAR = range(4)
_FEWEST_NODES, _MOST_NODES, _MOST_MASKED = 8, 16, 4
_RESTART, _INDUCED = 0.3, 0.8
_MOST_LINKS, _MOST_SCANNED = 2 * _MOST_NODES, 2048  # for each subgraph; of a hub's arcs
_SMALL = np.array([(CHAIN, 2)] * 4 + [(CHAIN, 3)] * 4 + [(CHAIN, 4)] * 2 + [(STAR, 3), (STAR, 4)])


@dataclass(frozen=True)
class Masked:
    """Many small graphs as one."""

    shown: Ints  # each node's entity, or MASK
    links: Ints  # rows of node, directed relation, node
    asked: Ints  # the nodes to predict, sorted


def masked_of(tree: Tree) -> Masked:
    """Of a tree of hops and intersections. It asks for each query's answer.

    A part with one code has it for every query.
    """
    count = max(len(node.entities) for node in nodes_of(tree) if isinstance(node, Anchor))
    shown, links = list[Ints](), list[Ints]()

    def place(part: Tree, nodes: Ints | None = None) -> Ints:
        if nodes is None:
            nodes = np.arange(count) + count * len(shown)
            shown.append(np.full(count, part.entities if isinstance(part, Anchor) else MASK))
        if isinstance(part, Hop):
            links.append(
                np.column_stack([place(part.source), np.full(count, part.directed), nodes])
            )
        for branch in part.branches if isinstance(part, And) else ():
            place(branch, nodes)
        return nodes

    asked = place(tree)
    return Masked(np.concatenate(shown), np.concatenate(links), asked)


def dense_samples(arcs: Arcs, count: int, rng: np.random.Generator) -> tuple[Masked, Ints]:
    """By walks with restart and by trees, in turn. Also gives the entities asked for.

    In a tenth of the samples those are swapped for random ones, and in a tenth left in view.
    """
    sizes = rng.integers(_FEWEST_NODES, _MOST_NODES + 1, count)
    entities, owners, links = _grown(arcs, np.resize([WALK, TREE], count), sizes, rng)
    order, sizes = np.lexsort((rng.random(len(owners)), owners)), np.bincount(owners)
    wanted = np.minimum(rng.integers(1, _MOST_MASKED + 1, count), (sizes + 1) // 2)
    asked = np.sort(order[np.arange(len(owners)) - owners.searchsorted(owners) < wanted[owners]])
    shown, lots = entities.copy(), rng.random(count)[owners[asked]]
    others = np.where(lots < 0.9, rng.choice(arcs.sources, len(asked)), entities[asked])
    shown[asked] = np.where(lots < 0.8, MASK, others)
    return Masked(shown, links, asked), entities[asked]


def small_samples(arcs: Arcs, count: int, rng: np.random.Generator) -> tuple[Masked, Ints]:
    """Chains and stars, grown from a target. All but their far ends are masked and asked for."""
    ways, sizes = rng.choice(_SMALL, count).T.copy()
    entities, _, links = _grown(arcs, ways, sizes, rng)
    shown, asked = entities.copy(), np.unique(links[:, 0])
    shown[asked] = MASK
    return Masked(shown, links, asked), entities[asked]


def _grown(arcs: Arcs, ways: Ints, sizes: Ints, rng: np.random.Generator) -> tuple[Ints, ...]:
    roots, seed = rng.choice(arcs.sources, len(ways)), int(rng.integers(2**32))
    return _grow(arcs.starts, arcs.directed, arcs.targets, roots, ways, sizes, seed)


@compiled()
def _place(entities: Ints, first: int, end: int, entity: int) -> int:
    for node in range(first, end):
        if entities[node] == entity:
            return node
    return -1


@compiled()
def _grow(
    starts: Ints, directed: Ints, targets: Ints, roots: Ints, ways: Ints, sizes: Ints, seed: int
) -> tuple[Ints, Ints, Ints]:
    """Each node's entity and subgraph, and the links."""
    np.random.seed(seed)
    entities, owners = np.empty(sizes.sum(), np.int64), np.empty(sizes.sum(), np.int64)
    links, end, linked = np.empty((_MOST_LINKS * len(roots), 3), np.int64), 0, 0
    for owner, way in enumerate(ways):
        first, at, first_link, is_dense = end, end, linked, way <= TREE
        entities[first], end = roots[owner], end + 1
        for _ in range(4 * sizes[owner]):
            if end - first == sizes[owner]:
                break
            if way == TREE:
                at = np.random.randint(first, end)
            elif way == STAR or (way == WALK and np.random.random() < _RESTART):
                at = first
            arc = np.random.randint(starts[entities[at]], starts[entities[at] + 1])
            node = _place(entities, first, end, targets[arc])
            if node < 0 or (not is_dense and end == first + 1):
                links[linked] = at, directed[arc], end
                entities[end], node, end, linked = targets[arc], end, end + 1, linked + 1
            at = node if is_dense else end - 1
        owners[first:end] = owner
        for node in range(first, end if is_dense else first):
            start = starts[entities[node]]
            for arc in range(start, min(starts[entities[node] + 1], start + _MOST_SCANNED)):
                other = _place(entities, node + 1, end, targets[arc])
                if other < 0 or linked - first_link == _MOST_LINKS:
                    continue
                spanning = links[first_link + other - first - 1]  # the link that brought it in
                is_new = spanning[0] != node or spanning[1] != directed[arc]
                if is_new and np.random.random() < _INDUCED:
                    links[linked], linked = (node, directed[arc], other), linked + 1
    return entities[:end], owners[:end], links[:linked]
