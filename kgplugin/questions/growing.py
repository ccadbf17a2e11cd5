"""A query that grows one action at a time, and is run on the graph as it grows.

Each anchor in turn is led along relations until END. Several are then intersected, and the
intersection may be led on, until a last END. OTHERS ends it too, leaving the anchors out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from kgplugin.arrays import Ints, distinct, expand, run_starts
from kgplugin.graph.neighbours import Neighbours

END, OTHERS = -1, -2
ENDS = 2  # among a policy's actions, these come before the directed relations
LONGEST = 3  # hops from an anchor to the answer

Trace: TypeAlias = tuple[int, ...]  # of directed relations and ends


def chains_of(trace: Trace) -> list[Trace]:
    """The steps between the ends."""
    ends = [-1, *(place for place, action in enumerate(trace) if action < 0), len(trace)]
    return [trace[start + 1 : end] for start, end in pairwise(ends)]


def turns_back(chain: Trace) -> bool:
    """As "who acted with X" does, which does not mean X."""
    return len(chain) == 2 and chain[0] == chain[1] ^ 1


@dataclass(frozen=True)
class Partial:
    anchors: tuple[int, ...]
    reached: Ints  # by the chain that is growing
    trace: Trace = ()
    ended: tuple[Ints, ...] = ()  # what each earlier chain reached

    @classmethod
    def start(cls, anchors: tuple[int, ...]) -> "Partial":
        return cls(anchors, np.array(anchors[:1]))

    @property
    def branch(self) -> int:
        return len(self.ended)

    @property
    def is_whole(self) -> bool:
        return self.branch == len(self.anchors) + (len(self.anchors) > 1)

    @property
    def may_step(self) -> bool:
        *before, chain = map(len, chains_of(self.trace))
        if self.branch == len(self.anchors):
            return max(before) + chain < LONGEST and chain < 1
        return chain < LONGEST - (len(self.anchors) > 1)

    def endings(self) -> Iterator["Partial"]:
        chains, anchors, ended = chains_of(self.trace), self.anchors, (*self.ended, self.reached)
        if not chains[-1] and self.branch < len(anchors):
            return
        if len(ended) < len(anchors):
            reached = np.array([anchors[len(ended)]])
        else:
            reached = reduce(np.intersect1d, ended) if len(ended) == len(anchors) else self.reached
        yield (after := Partial(anchors, reached, (*self.trace, END), ended))
        if after.is_whole and sum(map(len, chains)) > 1 and not turns_back(chains[0]):
            others = reached[(reached[:, None] != anchors).all(axis=1)]
            yield replace(after, reached=others, trace=(*self.trace, OTHERS))

    def stepped(self, directed: int, reached: Ints) -> "Partial":
        trace = (*self.trace, directed)
        if self.branch < len(self.anchors) and turns_back(chains_of(trace)[-1]):
            reached = reached[reached != self.anchors[self.branch]]
        return Partial(self.anchors, reached, trace, self.ended)


def onward(graph: Neighbours, entities: Ints) -> dict[int, Ints]:
    """What each directed relation leads to, by stored links."""
    groups = graph.groups_of(entities)
    owners, places = expand(graph.starts[groups], graph.starts[groups + 1])
    steps, members = graph.directed[groups].astype(np.int64)[owners], graph.members[places]
    keys = (steps * graph.entities + members)[members < graph.entities]  # the others are types
    directed, targets = np.divmod(distinct(keys), graph.entities)
    bounds = [*np.flatnonzero(run_starts(directed)).tolist(), len(directed)]
    return {int(directed[a]): targets[a:b] for a, b in pairwise(bounds)}
