"""Trains a query embedding on queries that are sampled while the step before is computed."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from kgplugin.algebra.online import Drawn, OnlineSampler
from kgplugin.algebra.shapes import SHAPES
from kgplugin.algebra.subgraphs import MASK, Masked
from kgplugin.algebra.trees import Anchor, Tree, nodes_of
from kgplugin.arrays import Bools, Floats, Ints, matches
from kgplugin.models.networks.kinds import QuerySettings
from kgplugin.models.networks.network import Network, restored
from kgplugin.models.networks.query_embeddings import QueryNetwork
from kgplugin.models.predictor import Predictor
from kgplugin.models.scorers.vectors import beside
from kgplugin.training.learner import AVERAGE_POWER
from kgplugin.training.networks.learner import NetworkLearner
from kgplugin.training.optimiser import RowAdagrad
from kgplugin.training.placement import copy_of, zeros
from kgplugin.training.sampling import SharedNegatives
from kgplugin.training.softmax import has_bfloat16, in_bfloat16

_TURNS = ["1p", "2p", "2i", "1p", "3i", "3p", "1p", "2i"]
_NEGATIONS = ["2in", "3in", "inp", "pin", "pni"]  # one after each round of turns
_NEVER = -1e4


@dataclass(frozen=True)
class QueryBatch:
    asked: Tree | Masked
    answers: Ints
    candidates: Ints
    bias: Floats  # undoes the sampling of the candidates
    true: Bools  # [queries, candidates]: the answers among them
    rng: np.random.Generator


def _named(asked: Tree | Masked) -> list[Ints]:
    if isinstance(asked, Masked):
        return [asked.shown[asked.shown != MASK]]
    return [node.entities for node in nodes_of(asked) if isinstance(node, Anchor)]


class QueryLearner(NetworkLearner):
    """The table of entities has roles of its own, and learns by Adagrad on the rows touched."""

    settings: QuerySettings
    network: QueryNetwork
    most_steps_a_round = 500

    def _built(self, entities: int, relations: int, is_fresh: bool) -> Any:
        network = self.settings.build(self.placement.rows_for(entities) * is_fresh, relations)
        table, network.table = network.table, torch.empty(0)
        network.to(self.placement.device).table = table
        return network

    def _initial(self) -> dict[str, Tensor]:
        table, self.network.table = self.network.table, torch.empty(0)
        tensors = super()._initial() | {"fixed.table": table}
        for name, _ in self.network.named_buffers():
            table = tensors.pop(f"fixed.{name}")
            tensors |= {f"{role}.{name}": copy_of(table) for role in ("current", "average", "kept")}
            tensors[f"squares.{name}"] = zeros(*table.shape)
        return tensors

    def batches(self, first: int) -> Iterator[QueryBatch]:
        settings, arcs = self.settings, self._reading.arcs
        sampler, rng = OnlineSampler(arcs), np.random.default_rng(settings.seed)
        negatives = SharedNegatives(arcs.degrees, settings.negatives, rng)
        for number in count(first):
            rng = np.random.default_rng([settings.seed, self.placement.turn(number)])
            candidates, bias = negatives.draw(rng)
            asked: Tree | Masked
            if sample := self._pretraining(number, rng):
                asked, answers = sample
                true = np.zeros((len(answers), len(candidates)), bool)
            else:
                drawn = self._queries(sampler, number, rng)
                asked, answers = drawn.tree, drawn.answers
                true = sampler.true_among(drawn, candidates)
            true[matches(candidates, answers)] = True
            yield QueryBatch(asked, answers, candidates, bias, true, rng)

    def _pretraining(self, number: int, rng: np.random.Generator) -> tuple[Masked, Ints] | None:
        return None

    def _queries(self, sampler: OnlineSampler, number: int, rng: np.random.Generator) -> Drawn:
        abilities, size = self.settings.abilities, self.settings.batch
        round_, turn = divmod(number, len(_TURNS) + abilities.negates)
        shape = SHAPES[[*_TURNS, _NEGATIONS[round_ % len(_NEGATIONS)]][turn]]
        drawn = sampler.draw(shape, size, rng)
        return drawn if len(drawn.answers) else sampler.draw(SHAPES["1p"], size, rng)

    def steps(self, first: int) -> Iterator[int]:
        batches, tensors = self.batches(int(self.tensors["steps"])), self.tensors
        table = RowAdagrad(
            tensors["current.table"], tensors["squares.table"], self.settings.table_rate, 0, False
        )
        with ThreadPoolExecutor(1) as sampling:
            coming = sampling.submit(next, batches)
            while True:
                batch, coming = coming.result(), sampling.submit(next, batches)
                with self._stepping(batch.rng):
                    table.step(*self.placement.delivered(table.table, (*self._backward(batch), ())))
                yield len(batch.answers) * self.placement.size

    def _backward(self, batch: QueryBatch) -> tuple[Ints, Tensor]:
        """The entities touched, and their gradients."""
        network, asked, read = self.network, batch.asked, list[tuple[Ints, Tensor]]()
        lookup = self.placement.lookup(
            network.table, [*_named(asked), batch.answers, batch.candidates]
        )

        def rows(entities: Ints) -> Tensor:
            read.append((entities, lookup(entities.copy()).requires_grad_()))
            return read[-1][1]

        with in_bfloat16(self.placement.device, has_bfloat16(self.placement.device)):
            queries = self._embedded(asked, rows)
        keys = network.keys(rows(np.append(batch.answers, batch.candidates)))
        own = network.logits(queries, keys[: len(queries)], paired=True)
        others = network.logits(queries, keys[len(queries) :])
        offsets = torch.add(beside(own, batch.bias), beside(own, batch.true), alpha=_NEVER)
        losses = softplus((others + offsets).logsumexp(dim=1) - own)
        if smoothing := self._smoothing(asked):
            losses = losses + smoothing * (own - (others * offsets.softmax(dim=1)).sum(dim=1))
        losses.sum().backward()
        gradients = [looked_up.grad for _, looked_up in read if looked_up.grad is not None]
        return np.concatenate([entities for entities, _ in read]), torch.cat(gradients)

    def _embedded(self, asked: Tree | Masked, rows: Callable[[Ints], Tensor]) -> Tensor:
        return self.network.embed(cast(Tree, asked), rows, self._reading)

    def _smoothing(self, asked: Tree | Masked) -> float:
        return 0

    def _load(self, role: str) -> Network:
        for name, _ in list(self.network.named_buffers()):
            setattr(self.network, name, self.tensors[f"{role}.{name}"])
        return super()._load(role)

    def predictor(self, role: str) -> Predictor:
        if self.tensors[f"{role}.table"].is_cpu and self.placement.device.type != "cpu":
            return restored(self._saved(role)).predictor(self._reading)
        return super().predictor(role)

    def average(self, share: float) -> None:
        weight = 1 - (1 - share) ** (2 * AVERAGE_POWER)
        for name, _ in self.network.named_buffers():
            self.tensors[f"average.{name}"].lerp_(self.tensors[f"current.{name}"], weight)

    def copy(self, source: str, target: str) -> None:
        super().copy(source, target)
        for name, _ in self.network.named_buffers():
            super().copy(f"{source}.{name}", f"{target}.{name}")
