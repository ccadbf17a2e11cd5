"""Links in both directions, sorted by the entity that they leave, for networks to read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kgplugin.arrays import Bools, Ints, expand, row_keys, run_starts
from kgplugin.graph.adjacency import both_directions


@dataclass(frozen=True)
class Arcs:
    entities: int
    relations: int
    sources: Ints
    directed: Ints
    targets: Ints
    origins: Ints  # each arc's row among the links

    @classmethod
    def of(cls, links: Ints, entities: int, relations: int) -> "Arcs":
        arcs = both_directions(links).T
        order = np.argsort(row_keys(list(arcs)))
        sources, directed, targets = (column[order] for column in arcs)
        return cls(entities, relations, sources, directed, targets, order % max(1, len(links)))

    def keeping(self, links: Bools) -> "Arcs":
        """Those of the links that are marked."""
        kept = links[self.origins]
        columns = self.sources[kept], self.directed[kept], self.targets[kept], self.origins[kept]
        return Arcs(self.entities, self.relations, *columns)

    @cached_property
    def degrees(self) -> Ints:
        return np.bincount(self.sources, minlength=self.entities)

    @cached_property
    def starts(self) -> Ints:
        return np.append(0, self.degrees.cumsum())

    def leaving(self, entities: Ints) -> tuple[Ints, Ints]:
        """The arcs from some entities: the entity's position, and the arc."""
        return expand(self.starts[entities], self.starts[entities + 1])

    @cached_property
    def roles(self) -> tuple[Ints, Ints, Ints]:
        """Where each entity's distinct directed relations start; those; and their arcs' number."""
        firsts = np.flatnonzero(run_starts(self.sources * (2 * self.relations) + self.directed))
        counts = np.diff(firsts, append=len(self.sources))
        return firsts.searchsorted(self.starts), self.directed[firsts], counts

    def answers(self, entities: Ints, directed: Ints) -> tuple[Ints, Ints]:
        """Every stored answer to the questions: the question's position, and the answer."""
        owners, arcs = self.leaving(entities)
        asked = self.directed[arcs] == directed[owners]
        return owners[asked], self.targets[arcs[asked]]
