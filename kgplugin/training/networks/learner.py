"""A network under training, and the stream of batches that moves it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Ints, row_keys
from kgplugin.graph.arcs import Arcs
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.networks.kinds import NetworkSettings
from kgplugin.models.networks.network import Network
from kgplugin.models.networks.saved import Reading, SavedNetwork
from kgplugin.models.predictor import Predictor
from kgplugin.models.scorers.vectors import on_host
from kgplugin.training.contests import Contests
from kgplugin.training.learner import AVERAGE_POWER
from kgplugin.training.networks.objectives import Batch, backward
from kgplugin.training.optimiser import adam_step
from kgplugin.training.placement import Placement
from kgplugin.training.recipe import Recipe
from kgplugin.training.torch_optimisers import Schedule, TorchOptimiser
from kgplugin.training.torch_state import rough_products, seeded

_FOLDS, _MOST_STEPS_A_FOLD = 10, 64
_WARM_UP_STEPS = 20


class NetworkLearner:
    """As `Learner`, with all weights in one vector for each role, and with Adam.

    A run of batches makes up a fold, which is out of the graph while it is asked for.
    """

    most_steps_a_round = 300

    def __init__(
        self,
        settings: NetworkSettings,
        links: Ints,
        sizes: tuple[int, int],
        tensors: dict[str, Tensor],
        placement: Placement,
        graph: Snapshot | None = None,
    ) -> None:
        """`links` may repeat. Without `tensors`, it starts afresh."""
        self.settings, self.links, self.placement = settings, links, placement
        _, firsts, self._rows = np.unique(row_keys(list(links.T)), True, True)
        arcs = Arcs.of(links[firsts], *sizes)
        self._met = arcs.degrees > 0, np.bincount(links[:, 1], minlength=sizes[1]) > 0
        origins, codes = (np.where(met, np.arange(len(met)), -1) for met in self._met)
        self._reading, self._recipe = (
            Reading(arcs, origins, codes, graph),
            Recipe(**settings.recipe),
        )
        least = min(_FOLDS, len(links)) if settings.hides_targets else 1
        self.steps_per_epoch = max(least, -(-len(links) // (settings.batch * placement.size)))
        self.steps_a_fold = min(_MOST_STEPS_A_FOLD, max(1, self.steps_per_epoch // _FOLDS))
        with seeded(np.random.default_rng(settings.seed + placement.rank), placement.device):
            self.network: Network = self._built(*sizes, is_fresh=not tensors)
        self._parameters = list(self.network.parameters())
        self.tensors = placement.placed(tensors or self._initial())
        for name, buffer in self.network.named_buffers():
            buffer.copy_(self.tensors.get(f"fixed.{name}", buffer))
        self._schedule, self._torchs = Schedule(self._recipe, settings.rate), None
        if self._recipe.optimiser:
            self._torchs = TorchOptimiser(self._recipe, [self.tensors["current"]], self.tensors)

    def _built(self, entities: int, relations: int, is_fresh: bool) -> Any:
        return self.settings.build(entities, relations).to(self.placement.device)

    def _initial(self) -> dict[str, Tensor]:
        self.network.prepare(self._reading, np.random.default_rng(self.settings.seed))
        weights = torch.cat([parameter.detach().flatten() for parameter in self._parameters])
        tensors = {f"fixed.{name}": buffer.clone() for name, buffer in self.network.named_buffers()}
        tensors |= {role: weights.clone() for role in ("current", "average", "kept")}
        tensors |= {role: torch.zeros_like(weights) for role in ("means", "squares")}
        return tensors | {"steps": torch.zeros(1, dtype=torch.int64)}

    def steps(self, first: int) -> Iterator[int]:
        settings, arcs, a_fold = self.settings, self._reading.arcs, self.steps_a_fold
        whole = view = self.network.view(self._reading)
        contests = Contests(self._recipe, self.links, arcs.degrees, settings.negatives)
        epoch, start = divmod(first, self.steps_per_epoch)
        while True:
            rng = np.random.default_rng([settings.seed, epoch])
            batches = np.array_split(rng.permutation(len(self.links)), self.steps_per_epoch)
            contests.start_epoch(rng)
            for number in range(start, self.steps_per_epoch):
                if settings.hides_targets and (number == start or number % a_fold == 0):
                    fold = np.concatenate(batches[number - number % a_fold :][:a_fold])
                    view = self.network.view(self._without(fold), whole)
                rng = np.random.default_rng([settings.seed, epoch, number + 1])
                with self._stepping(rng):
                    links = self.links[batches[number]]
                    backward(self.network, Batch(links, view, arcs, contests, rng))
                yield len(batches[number])
            epoch, start = epoch + 1, 0

    def _without(self, fold: Ints) -> Reading:
        reading, kept = self._reading, np.ones(len(self._reading.arcs.origins) // 2, bool)
        kept[self._rows[fold]] = False
        return replace(reading, arcs=reading.arcs.keeping(kept))

    @contextmanager
    def _stepping(self, rng: np.random.Generator) -> Iterator[None]:
        """Applies the gradients that the block leaves in the parameters."""
        tensors, settings, number = self.tensors, self.settings, int(self.tensors["steps"]) + 1
        self._load("current").train().zero_grad()
        rough = rough_products(self.placement.device, self.network.bears_rounding)
        with seeded(rng, self.placement.device), rough, torch.enable_grad():
            yield
        gradient = torch.cat(
            [
                (p.new_zeros(p.shape) if p.grad is None else p.grad).flatten()
                for p in self._parameters
            ]
        )
        self.placement.summed([gradient])
        rate = settings.rate * min(1, number / _WARM_UP_STEPS)
        rate *= self._schedule.share((number - 1) // self.steps_per_epoch)
        if self._torchs:
            self._torchs.step([gradient], rate)
        else:
            state = tensors["means"], tensors["squares"]
            adam_step(tensors["current"], gradient, *state, number, rate)
            tensors["current"].mul_(1 - rate * settings.decay)
        tensors["average"].lerp_(tensors["current"], 1 - (1 - 1 / number) ** (2 * AVERAGE_POWER))
        tensors["steps"] += 1

    def _load(self, role: str) -> Network:
        parts = self.tensors[role].split([parameter.numel() for parameter in self._parameters])
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.detach().copy_(part.view_as(parameter))
        self.network.constrain()
        return self.network

    def average(self, share: float) -> None:
        """Every step does so."""

    def copy(self, source: str, target: str) -> None:
        self.tensors[target].copy_(self.tensors[source])

    def predictor(self, role: str) -> Predictor:
        """Good until the next step."""
        return self._load(role).eval().predictor(self._reading)

    def kept(self) -> SavedNetwork:
        return self._saved("kept")

    def _saved(self, role: str) -> SavedNetwork:
        """It shares a table of entities, which may be large."""
        saved = self._load(role).eval().saved_state(self._reading)
        state = {name: on_host(tensor) for name, tensor in saved.items()}
        state |= {name: state[name].copy() for name in state.keys() - {"table"}}
        return SavedNetwork(self.settings, state, *self._met)
