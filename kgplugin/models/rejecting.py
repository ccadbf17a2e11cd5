"""A model that never proposes the links that a person has rejected."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.domains import Domains
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.predictor import Predictor
from kgplugin.models.probability import LinkModel, joined
from kgplugin_connectors.records import column


def rejections(graph: Snapshot, ids: Sequence[Sequence[str]]) -> Adjacency:
    """Those that the graph can name, and has not come to hold."""
    parts = zip(
        (graph.entities, graph.relations, graph.entities), zip(*ids, strict=True), strict=True
    )
    links = np.column_stack([part.codes(column(texts)) for part, texts in parts])
    return graph.index(links[~graph.adjacency.holds(links)])


@dataclass(frozen=True)
class Rejecting:
    """A LinkModel. None of the `rejected` links is stored."""

    inner: LinkModel
    rejected: Adjacency

    @property
    def predictor(self) -> Predictor:
        return self.inner.predictor

    @property
    def domains(self) -> Domains:
        return self.inner.domains

    def probabilities(self, entities: Ints, directed: int) -> Floats:
        rows = self.inner.probabilities(entities, directed)
        rows[self.rejected.answers(entities, directed)] = 0
        return rows

    def of(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        chances = self.inner.of(entities, directed, answers)
        chances[self.rejected.has(entities, directed, answers)] = 0
        return chances

    def best(
        self,
        entities: Ints,
        directed: int,
        top: int,
        min_score: float = 0,
        among: Bools | None = None,
        quick: bool = False,
    ) -> tuple[Ints, Ints, Floats]:
        """A question with rejected answers is asked by itself, so that it changes no other's."""
        owners, refused = self.rejected.answers(entities, directed)
        others = np.setdiff1d(np.arange(len(entities)), owners)
        places, answers, chances = self.inner.best(
            entities[others], directed, top, min_score, among, quick
        )
        parts = [(others[places], answers, chances)]
        for place in np.unique(owners).tolist():
            allowed = np.ones(self.rejected.entities, bool) if among is None else among.copy()
            allowed[refused[owners == place]] = False
            places, answers, chances = self.inner.best(
                entities[[place]], directed, top, min_score, allowed, quick
            )
            parts.append((places + place, answers, chances))
        return joined(parts)
