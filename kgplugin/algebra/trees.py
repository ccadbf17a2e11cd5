"""Queries as trees, with anchors at the leaves and the answer at the root.

A tree holds a batch of queries of one shape: each leaf and hop has a code for each query.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import inf, prod
from typing import TypeAlias, assert_never

import numpy as np

from kgplugin.arrays import Bools, Ints
from kgplugin.graph.adjacency import Adjacency


@dataclass(frozen=True, eq=False)
class Anchor:
    entities: Ints


@dataclass(frozen=True, eq=False)
class Hop:
    source: "Tree"
    directed: Ints


@dataclass(frozen=True, eq=False)
class And:
    branches: tuple["Tree", ...]


@dataclass(frozen=True, eq=False)
class Or:
    branches: tuple["Tree", ...]


@dataclass(frozen=True, eq=False)
class Not:
    source: "Tree"


Tree: TypeAlias = Anchor | Hop | And | Or | Not


@dataclass(frozen=True)
class Abilities:
    """Of a model that scores whole trees."""

    negates: bool = False
    depth: float = inf  # hops from the answer that it can see
    fills_in: bool = False  # whether it predicts the hidden variables too


def joined(kind: type[And] | type[Or], branches: list[Tree]) -> Tree:
    return branches[0] if len(branches) == 1 else kind(tuple(branches))


def nodes_of(tree: Tree) -> Iterator[Tree]:
    yield tree
    if not isinstance(tree, Anchor):
        for part in tree.branches if isinstance(tree, And | Or) else [tree.source]:
            yield from nodes_of(part)


def negates(tree: Tree) -> bool:
    return any(isinstance(node, Not) for node in nodes_of(tree))


def depth_of(tree: Tree) -> int:
    if isinstance(tree, And | Or):
        return max(map(depth_of, tree.branches))
    return 0 if isinstance(tree, Anchor) else depth_of(tree.source) + isinstance(tree, Hop)


def rerooted(tree: Tree, above: Tree) -> Iterator[tuple[Tree, Tree]]:
    """Each hidden node of a tree of hops and intersections, with the tree that asks for it.

    `above` is what else is known of the root, such as an anchor with the answer.
    """
    branches = tree.branches if isinstance(tree, And) else (tree,)
    for hop in branches:
        if isinstance(hop, Hop) and not isinstance(hop.source, Anchor):
            others = [] if isinstance(above, Anchor) else [b for b in branches if b is not hop]
            back = Hop(joined(And, [above, *others]), hop.directed ^ 1)
            yield hop.source, And((hop.source, back))
            yield from rerooted(hop.source, back)


def conjunctions(tree: Tree) -> list[Tree]:
    """The disjunctive normal form: trees without Or, whose answers together are this one's."""
    match tree:
        case Anchor():
            return [tree]
        case Hop(source, directed):
            return [Hop(part, directed) for part in conjunctions(source)]
        case And(branches):
            return [And(parts) for parts in product(*map(conjunctions, branches))]
        case Or(branches):
            return [part for branch in branches for part in conjunctions(branch)]
        case Not(source):
            return [joined(And, [Not(part) for part in conjunctions(source)])]
    assert_never(tree)


def count_conjunctions(tree: Tree) -> int:
    """Without making them. Those under a negation count too."""
    if isinstance(tree, And | Or):
        return (prod if isinstance(tree, And) else sum)(map(count_conjunctions, tree.branches))
    return 1 if isinstance(tree, Anchor) else count_conjunctions(tree.source)


def answers_of(tree: Tree, graph: Adjacency) -> Bools:
    """[queries, entities], by following the graph's links."""
    match tree:
        case Anchor(entities):
            return np.asarray(entities[:, None] == np.arange(graph.entities))
        case Hop(source, directed):
            queries, sources = np.nonzero(reached := answers_of(source, graph))
            owners, answers = graph.answers(sources, directed[queries])
            reached[:] = False
            reached[queries[owners], answers] = True
            return reached
        case And(branches) | Or(branches):
            combine = np.all if isinstance(tree, And) else np.any
            return np.asarray(combine([answers_of(part, graph) for part in branches], axis=0))
        case Not(source):
            return ~answers_of(source, graph)
    assert_never(tree)
