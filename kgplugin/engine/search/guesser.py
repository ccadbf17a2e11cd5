"""The neural core: scored pairs for a link pattern, and what they cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from kgplugin.algebra.patterns import Link
from kgplugin.arrays import Bools, Doubles, Floats, Ints, distinct, run_starts
from kgplugin.engine.limits import check_rows, cost_of
from kgplugin.engine.run import Run
from kgplugin.engine.search.reach import Reach
from kgplugin.engine.table import Table
from kgplugin.graph.adjacency import links_of
from kgplugin.models.predictor import scanned_by
from kgplugin.models.probability import HIGHEST, LinkModel, TreeModel

_QUESTIONS_A_CALL = 2048  # between looks at the deadline
_CHEAP = 512  # questions that are not worth estimating first


def either(chances: Floats | Doubles) -> Doubles:
    """OR over the first axis. Only a stored link gives exactly 1."""
    if len(chances) == 1:
        return np.asarray(chances[0], float)
    missed = (1 - chances.astype(float)).prod(axis=0)
    return np.where(missed == 0, 1, np.minimum(1 - missed, HIGHEST))


@dataclass
class Guesser:
    run: Run
    model: LinkModel
    estimate: Callable[[], object] | None  # refuses the query if all of it would cost too much
    limited: bool = True
    trees: TreeModel | None = None
    questions: int = 0
    weight: int = 1  # how many each question stands for, in an estimate from a sample
    truncated: bool = False  # whether a wider search would have looked further
    lost: bool = False  # whether exact goals removed rows after they had been chosen

    @cached_property
    def scanned(self) -> int:
        return scanned_by(self.model.predictor)

    def _spend(self, link: Link, questions: int) -> None:
        self.run.note("predicted", link, 0, questions * self.weight)
        self.questions += questions * self.weight
        if self.estimate and self.questions > _CHEAP:
            estimate, self.estimate = self.estimate, None
            estimate()
        if self.limited:
            self.run.limits.check_cost(cost_of(self.questions, self.scanned))

    def askable(self, link: Link, side: int, terms: Ints) -> Bools:
        """Which of them the model could give the link, at that end."""
        fits = [self.model.domains.fits(d ^ side) for d in self.run.pairs(link).directed]
        marks = fits[0] if len(fits) == 1 else np.any(fits, axis=0)
        found: Bools = marks.take(terms, mode="clip") & (terms >= 0) & (terms < len(marks))
        return found

    def fitting(self, link: Link, side: int, terms: Ints) -> Ints:
        """Those that have the link at that end, or could."""
        return terms[
            self.askable(link, side, terms) | (self.run.pairs(link).sizes(side, terms) > 0)
        ]

    def promise(self, link: Link, side: int, sources: Ints) -> Doubles:
        """How usual it is for each to have one more answer."""
        domains, directed = self.model.domains, self.run.pairs(link).directed[0] ^ side
        counts = self.run.pairs(link).sizes(side, sources)
        return domains.odds_of_another(sources, directed, counts)

    def estimates(self, link: Link, side: int, source: Ints) -> Floats:
        """For one source and every entity. They serve to choose candidates, and never as scores."""
        directed = self.run.pairs(link).directed
        self._spend(link, len(directed) * max(1, self.run.terms.entities // self.scanned))
        rows: list[Floats] = [self.model.probabilities(source, d ^ side)[0] for d in directed]
        return reduce(np.maximum, rows)

    def proposals(
        self, link: Link, side: int, sources: Ints, among: Bools | None, reach: Reach
    ) -> Table:
        """The best links of each source that are not stored, as both ends and the edge."""
        directed = self.run.pairs(link).directed
        if among is not None and np.count_nonzero(among) <= reach.width:
            targets = np.flatnonzero(among)
            check_rows(len(sources) * len(targets))
            return self.scored(
                link, side, sources.repeat(len(targets)), np.tile(targets, len(sources))
            )
        floor = reach.floor / len(directed)
        found = [self._best(link, sources, d ^ side, among, reach, floor) for d in directed]
        near, far, chances = map(
            np.concatenate, zip(*(p for parts in found for p in parts), strict=True)
        )
        if len(directed) == 1:
            return self._table(link, side, near, far, chances[None])
        entities = self.run.terms.entities
        return self.scored(link, side, *np.divmod(distinct(near * entities + far), entities))

    def _best(
        self,
        link: Link,
        sources: Ints,
        directed: int,
        among: Bools | None,
        reach: Reach,
        floor: float,
    ) -> list[tuple[Ints, Ints, Floats]]:
        found, width = [(sources[:0], sources[:0], np.empty(0, np.float32))], reach.width
        quick = len(sources) > 1 and not reach.complete
        while len(sources):
            self._spend(link, len(sources))
            full = []
            for start in range(0, len(sources), _QUESTIONS_A_CALL):
                self.run.limits.check_time()
                asking = sources[start : start + _QUESTIONS_A_CALL]
                owners, answers, chances = self.model.best(
                    asking, directed, width, floor, among, quick
                )
                filled = np.bincount(owners, minlength=len(asking)) == width
                self.truncated |= bool(filled.any())
                done = ~(filled & reach.complete)[owners]
                found.append((asking[owners[done]], answers[done], chances[done]))
                full.append(asking[filled & reach.complete])
                check_rows(sum(len(part[0]) for part in found))
            sources, width = np.concatenate(full), 8 * width
        return found

    def scored(self, link: Link, side: int, near: Ints, far: Ints) -> Table:
        """Those of the distinct pairs, grouped by `near`, that are not stored and could be."""
        pairs = self.run.pairs(link)
        kept = self.askable(link, side, near) & self.askable(link, 1 - side, far)
        kept &= pairs.sizes(side, near, far) == 0
        near, far = near[kept], far[kept]
        firsts = np.flatnonzero(run_starts(near))
        self._spend(link, len(firsts) * len(pairs.directed))
        chances = np.empty((len(pairs.directed), len(near)), np.float32)
        bounds = [*firsts[::_QUESTIONS_A_CALL].tolist(), len(near)]
        for part in map(slice, bounds, bounds[1:]):
            self.run.limits.check_time()
            chances[:, part] = [
                self.model.of(near[part], d ^ side, far[part]) for d in pairs.directed
            ]
        for row, directed in enumerate(pairs.directed):
            if directed & 1 and directed ^ 1 in pairs.directed:  # a loop is one link, not two
                chances[row, near == far] = 0
        return self._table(link, side, near, far, chances)

    def _table(self, link: Link, side: int, near: Ints, far: Ints, chances: Floats) -> Table:
        directed = np.array(self.run.pairs(link).directed)[chances.argmax(axis=0)] ^ side
        edges = self.run.lexicon.edges.guessed(links_of(near, directed, far), chances.max(axis=0))
        scores, columns = either(chances), {link.ends[side]: near, link.ends[1 - side]: far}
        return Table(columns | {link.edge: edges}, scores).where(scores > 0)
