"""kgTransformer's stages: a ComplEx embedding, dense subgraphs, small queries, fine-tuning."""

from collections.abc import Callable, Iterator
from math import ceil

import numpy as np
from torch import Tensor

from kgplugin.algebra.subgraphs import Masked, dense_samples, small_samples
from kgplugin.algebra.trees import Tree
from kgplugin.arrays import Ints
from kgplugin.models.networks.kinds import TransformerSettings
from kgplugin.models.networks.transformer import KgTransformer
from kgplugin.training.learner import Learner, Settings, degrees_in
from kgplugin.training.networks.queries import QueryLearner

_QUERIES_A_SUBGRAPH = 8  # that have as many tokens
_WARMING_STEPS_A_STEP, _WARMING_NEGATIVES = 8, 1024  # those take about as long as one of its own


class TransformerLearner(QueryLearner):
    settings: TransformerSettings
    network: KgTransformer

    def _embedded(self, asked: Tree | Masked, rows: Callable[[Ints], Tensor]) -> Tensor:
        if isinstance(asked, Masked):
            return self.network.fill(asked, rows)
        return super()._embedded(asked, rows)

    def _smoothing(self, asked: Tree | Masked) -> float:
        """A sample has other true fillers, which are not hidden."""
        return self.settings.smoothing * isinstance(asked, Masked)

    def _warming(self) -> Learner:
        """Of the embedding, which shares the table of entities."""
        from kgplugin.options import TrainOptions  # these need pydantic, unlike the steps
        from kgplugin.training.settings import choose

        settings, tensors, arcs = self.settings, self.tensors, self._reading.arcs
        options = TrainOptions(
            model="complex", dim=settings.dim, negatives=_WARMING_NEGATIVES, seed=settings.seed
        )
        chosen = choose(options, len(self.links), arcs.entities, arcs.relations)
        assert isinstance(chosen, Settings)
        shared = {
            f"{role}.{theirs}": tensors[f"{role}.{ours}"]
            for role in ("current", "squares")
            for theirs, ours in (("entity", "table"), ("relation", "turns"))
        }
        return Learner(
            chosen, self.links, shared, degrees_in(self.links, arcs.entities), self.placement
        )

    def steps(self, first: int) -> Iterator[int]:
        if not self.settings.warm:
            yield from super().steps(first)
        warming, warmed = self._warming(), self.tensors["warmed"]
        steps, wanted = (
            warming.steps(int(warmed)),
            ceil(self.settings.warm * warming.steps_per_epoch),
        )
        while warmed < wanted:
            count = min(_WARMING_STEPS_A_STEP, wanted - int(warmed))
            warmed += count
            yield sum(next(steps) for _ in range(count))
        for queries in super().steps(first):
            next(steps)  # which keeps the table regularised
            warmed += 1
            yield queries

    def _initial(self) -> dict[str, Tensor]:
        tensors = super()._initial()
        return tensors | {"warmed": tensors["steps"].clone()}

    def _pretraining(self, number: int, rng: np.random.Generator) -> tuple[Masked, Ints] | None:
        settings, arcs, epoch = self.settings, self._reading.arcs, number / self.steps_per_epoch
        if epoch < settings.dense:
            return dense_samples(arcs, ceil(settings.batch / _QUERIES_A_SUBGRAPH), rng)
        return (
            small_samples(arcs, settings.batch, rng)
            if epoch < settings.dense + settings.small
            else None
        )
