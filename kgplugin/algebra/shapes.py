"""The fourteen query shapes of the Query2Box and BetaE benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, cast
from urllib.parse import quote

import numpy as np

from kgplugin.algebra.trees import Anchor, And, Hop, Not, Or, Tree, joined
from kgplugin.arrays import Doubles, Ints
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.snapshot import Snapshot


class Shape(NamedTuple):
    """Chains from anchors meet in one variable, from which one more link may lead on."""

    lengths: tuple[int, ...]
    unites: bool = False
    leads_on: bool = False
    negated: int | None = None  # which chain

    def tree(self, chains: Sequence[tuple[Ints, Ints]], then: Ints) -> Tree:
        """A chain is its anchors, and a row of directed relations for each step."""
        branches = [reduce(Hop, steps, cast(Tree, Anchor(anchors))) for anchors, steps in chains]
        if self.negated is not None:
            branches[self.negated] = Not(branches[self.negated])
        met = joined(Or if self.unites else And, branches)
        return Hop(met, then) if self.leads_on else met


SHAPES = {
    "1p": Shape((1,)),
    "2p": Shape((2,)),
    "3p": Shape((3,)),
    "2i": Shape((1, 1)),
    "3i": Shape((1, 1, 1)),
    "ip": Shape((1, 1), leads_on=True),
    "pi": Shape((2, 1)),
    "2u": Shape((1, 1), unites=True),
    "up": Shape((1, 1), unites=True, leads_on=True),
    "2in": Shape((1, 1), negated=1),
    "3in": Shape((1, 1, 1), negated=2),
    "inp": Shape((1, 1), leads_on=True, negated=1),
    "pin": Shape((2, 1), negated=1),
    "pni": Shape((2, 1), negated=0),
}


@dataclass(frozen=True)
class Grounded:
    """A shape with an anchor and directed relations for each chain, in a graph's codes."""

    shape: Shape
    branches: tuple[tuple[int, tuple[int, ...]], ...]
    then: int | None = None

    @property
    def is_known(self) -> bool:
        """Whether the graph has its anchors and relations."""
        codes = [code for anchor, steps in self.branches for code in (anchor, *steps)]
        return min(*codes, self.then or 0) >= 0

    @property
    def tree(self) -> Tree:
        chains = [(np.array([anchor]), np.array(steps)[:, None]) for anchor, steps in self.branches]
        return self.shape.tree(chains, np.array([self.then or 0]))

    def sparql(self, graph: Snapshot) -> str:
        def iri(name: str) -> str:
            return f"<{quote(name, safe='/:#')}>"

        def step(directed: int) -> str:
            return "^" * (directed % 2) + iri(graph.relations[directed // 2])

        met = "?answer" if self.then is None else "?x"
        parts = [
            f"{iri(graph.entities[anchor])} {'/'.join(map(step, steps))} {met} ."
            for anchor, steps in self.branches
        ]
        if (negated := self.shape.negated) is not None:
            parts.append(f"FILTER NOT EXISTS {{ {parts.pop(negated)} }}")
        if self.shape.unites:
            parts = [" UNION ".join(f"{{ {part} }}" for part in parts)]
        parts += [] if self.then is None else [f"?x {step(self.then)} ?answer ."]
        return f"SELECT DISTINCT ?answer {{ {' '.join(parts)} }}"

    def missing_links(self, whole: Adjacency, known: Adjacency) -> Doubles:
        """For each entity, the fewest links outside `known` that make it an answer in `whole`.

        It is infinite for the entities that are no answers.
        """

        def follow(costs: Doubles, directed: int) -> Doubles:
            sources, onward = np.flatnonzero(np.isfinite(costs)), np.full(len(costs), np.inf)
            for graph, toll in ((whole, 1), (known, 0)):
                owners, targets = graph.answers(sources, directed)
                np.minimum.at(onward, targets, costs[sources[owners]] + toll)
            return onward

        chains = []
        for place, (anchor, steps) in enumerate(self.branches):
            costs = np.where(np.arange(whole.entities) == anchor, 0, np.inf)
            for directed in steps:
                costs = follow(costs, directed)
            negated = place == self.shape.negated
            chains.append(np.where(np.isfinite(costs), np.inf, 0) if negated else costs)
        costs = np.min(chains, axis=0) if self.shape.unites else np.sum(chains, axis=0)
        return costs if self.then is None else follow(costs, self.then)
