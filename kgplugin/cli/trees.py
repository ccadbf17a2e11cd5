"""Arranges a row's edges as a tree that grows from its answer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

Edge: TypeAlias = Mapping[str, Any]


def as_tree(edges: Sequence[Edge], roots: Sequence[str]) -> Iterator[tuple[str, str, Edge]]:
    """Each edge, with the lines to draw before it and before what stands below it."""
    waiting = list(edges)

    def take(node: str) -> list[tuple[str, Edge]]:
        found = [edge for edge in waiting if node in (edge["head"], edge["tail"])]
        waiting[:] = [edge for edge in waiting if edge not in found]
        return [(edge["tail"] if edge["head"] == node else edge["head"], edge) for edge in found]

    def draw(children: list[tuple[str, Edge]], indent: str) -> Iterator[tuple[str, str, Edge]]:
        for place, (node, edge) in enumerate(children, 1):
            branch, below = ("└─ ", "   ") if place == len(children) else ("├─ ", "│  ")
            yield indent + branch, indent + below, edge
            yield from draw(take(node), indent + below)

    for root in [*roots, *(edge["tail"] for edge in reversed(edges))]:
        yield from draw(take(root), "")
