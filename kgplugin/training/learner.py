"""The weights under training, and the stream of batches that moves them."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Ints
from kgplugin.models.embedding import LAYERS, Embedding
from kgplugin.models.scorers import Scorer, scorer_class
from kgplugin.models.scorers.asking import Layout, taken
from kgplugin.models.scorers.base import is_users
from kgplugin.models.scorers.vectors import beside
from kgplugin.training.contests import Contest, Contests, floats_in_a_step
from kgplugin.training.optimiser import RowAdagrad, adam_step
from kgplugin.training.placement import Placement, Touched, copy_of, zeros
from kgplugin.training.recipe import Recipe
from kgplugin.training.replays import Replays, has_room
from kgplugin.training.softmax import Choice
from kgplugin.training.step import fuses, link_gradients, relation_choice, relation_gradients
from kgplugin.training.torch_optimisers import Schedule, TorchOptimiser
from kgplugin.training.torch_state import rough_products, seeded

_TABLES = ("entity", "relation")
AVERAGE_POWER = 4
_MOST_STEPS_A_ROUND, _MOST_LINKS_A_ROUND = 4_000, 4_096_000


@dataclass(frozen=True)
class Settings:
    kind: str
    dim: int
    negatives: int
    batch: int
    rate: float
    n3: float
    relation_weight: float
    seed: int
    epochs: int | None  # None stops when validation no longer improves
    layer_rate: float = 0
    scoring: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Plan:
    """What the host works out for a step."""

    contest: Contest
    layout: Layout
    relations: Ints  # the layout's, and then the relation choice's candidates
    relation_choice: Choice | None


def degrees_in(links: Ints, entities: int) -> Ints:
    return np.bincount(links[:, 0], minlength=entities) + np.bincount(
        links[:, 2], minlength=entities
    )


def _scorer(settings: Settings) -> Scorer:
    return scorer_class(settings.kind)(settings.dim, **settings.scoring)


class Learner:
    """Every random choice follows from the seed and the step, so a resumed run repeats exactly.

    `tensors` holds, for each table and each layer, the `current` weights, the optimiser's
    `squares`, a running `average` of recent weights, which ranks better than any one of them, and
    the `kept` average.
    """

    def __init__(
        self,
        settings: Settings,
        links: Ints,
        tensors: dict[str, Tensor],
        degrees: Ints | None = None,
        placement: Placement | None = None,
    ) -> None:
        """Negatives follow the `degrees`, by default those in the links."""
        self.settings, self.links, self.tensors = settings, links, tensors
        self.placement = placement = placement or Placement(tensors["current.relation"].device)
        self.scorer, self.recipe = self._scorer_of("current"), Recipe(**settings.recipe)
        self.steps_per_epoch = -(-len(links) // (settings.batch * placement.size))
        self.most_steps_a_round = min(_MOST_STEPS_A_ROUND, _MOST_LINKS_A_ROUND // settings.batch)
        if degrees is None:
            degrees = degrees_in(links, len(tensors["current.entity"]))
        self.degrees = degrees
        self._met = np.bincount(links[:, 1], minlength=len(tensors["current.relation"]) // 2) > 0
        self._tables = [tensors[f"current.{table}"] for table in _TABLES]
        self._layers = {LAYERS + n: w for n, w in self.scorer.weights().items() if w.requires_grad}
        self._names = [*_TABLES, *(LAYERS + name for name in self.scorer.weights())]
        self._taken = tensors.setdefault("steps", torch.zeros(1, dtype=torch.int64))
        self._schedule, self._torchs = Schedule(self.recipe, settings.rate), None
        if self.recipe.optimiser:  # N3 is otherwise part of our own optimiser's step
            self.recipe = replace(self.recipe, n3=settings.n3)
            weights = [*self._tables, *self._layers.values()]
            self._torchs = TorchOptimiser(self.recipe, weights, tensors)
        self._replays = Replays(placement.device) if self._can_replay() else None

    @staticmethod
    def initial(settings: Settings, entities: int, relations: int) -> dict[str, Tensor]:
        scorer, generator = _scorer(settings), torch.Generator().manual_seed(settings.seed)
        shapes = (entities, settings.dim + scorer.biases), (2 * relations, scorer.relation_width())
        weights = {
            table: zeros(*shape).normal_(generator=generator).mul_(scorer.initial_scale)
            for table, shape in zip(_TABLES, shapes, strict=True)
        }
        scorer.start_entities(weights["entity"])
        scorer.start_relations(weights["relation"])
        if scorer.net is not None:
            with seeded(np.random.default_rng(settings.seed), torch.device("cpu")):
                scorer.net = scorer.layers()
        weights |= {LAYERS + name: tensor.detach() for name, tensor in scorer.weights().items()}
        tensors: dict[str, Tensor] = {}
        for name, start in weights.items():
            tensors |= {f"{role}.{name}": copy_of(start) for role in ("average", "kept")}
            tensors |= {f"current.{name}": start, f"squares.{name}": zeros(*start.shape)}
            tensors |= {} if name in _TABLES else {f"means.{name}": torch.zeros_like(start)}
        return tensors

    def _scorer_of(self, role: str) -> Scorer:
        scorer = _scorer(self.settings)
        if scorer.net is not None:
            scorer.net.to(self.placement.device)
        return scorer.using({n: self.tensors[f"{role}.{LAYERS}{n}"] for n in scorer.weights()})

    def steps(self, first: int) -> Iterator[int]:
        """Takes steps for ever, from step `first`, and yields the number of links in each."""
        settings, placement, size = self.settings, self.placement, self.placement.size
        contests = Contests(self.recipe, self.links, self.degrees, settings.negatives)
        epoch, start = divmod(first, self.steps_per_epoch)
        while True:
            rng = np.random.default_rng([settings.seed, epoch])
            batches = np.array_split(rng.permutation(len(self.links)), self.steps_per_epoch * size)
            contests.start_epoch(rng, placement.rank, size)
            for number in range(start, self.steps_per_epoch):
                rng = np.random.default_rng([settings.seed, epoch, placement.turn(number) + 1])
                links = self.links.take(batches[placement.turn(number)], axis=0)
                self.step(links, contests.draw(links, rng), rng)
                yield sum(map(len, batches[number * size : (number + 1) * size]))
            epoch, start = epoch + 1, 0

    def step(self, links: Ints, contest: Contest, rng: np.random.Generator) -> None:
        scorer, device = self.scorer, self.placement.device
        layout = Layout.of(scorer, contest.directed)
        rivals = np.arange(0, len(self._tables[1]) if self.settings.relation_weight else 0, 2)
        choice = relation_choice(links, len(rivals)) if len(rivals) else None
        plan = _Plan(contest, layout, np.append(layout.directed, rivals), choice)
        self._taken += 1
        with nullcontext() if scorer.in_numpy else seeded(rng, device):
            if self._replays:
                self._replays.take(partial(self._move, rng), replace(plan, contest=contest.fused()))
            else:
                self._move(rng, plan)

    def _can_replay(self) -> bool:
        """Whether a step is wholly on one GPU, and the same but for its plan's values."""
        scorer, settings, placement = self.scorer, self.settings, self.placement
        is_plain = not (
            self._layers or scorer.by_relation or settings.recipe or is_users(settings.kind)
        )
        is_alone = self._tables[0].is_cuda and placement.size == 1
        rivals = settings.negatives + len(self._met) * bool(settings.relation_weight)
        floats = floats_in_a_step(settings.batch, rivals, settings.dim)
        can = is_plain and is_alone and fuses(scorer, self.recipe)
        return can and has_room(placement.device, floats)

    def _move(self, rng: np.random.Generator, plan: _Plan) -> None:
        scorer, weight, placement = self.scorer, self.settings.relation_weight, self.placement
        contest, layout, count = plan.contest, plan.layout, len(plan.contest.directed)
        rows = placement.fetch(self._tables[0], contest.entities)
        relations = taken(self._tables[1], plan.relations)
        with rough_products(placement.device, scorer.bears_rounding):
            tables, entities = (rows, relations[: len(layout.uses)]), len(self.degrees)
            to_rows, to_relations = link_gradients(
                scorer, self.recipe, contest, layout, tables, entities, rng
            )
        if choice := plan.relation_choice:
            to_ends, to_rivals = relation_gradients(scorer, choice, rows, relations, rng)
            for side, gradient in enumerate(to_ends):
                to_rows[side:count:2].add_(gradient, alpha=weight)
            to_rivals.mul_(weight)[:count] += to_relations
            to_relations = to_rivals
        placement.summed([weights.grad for weights in self._layers.values()])
        self._update(
            placement.delivered(self._tables[0], (contest.entities, to_rows, contest.uses)),
            placement.pooled(self._tables[1], (plan.relations, to_relations, layout.uses)),
        )
        scorer.constrain(self._tables[1])

    def _update(self, *touched: Touched) -> None:
        settings, tensors, layers = self.settings, self.tensors, self._layers
        share = self._schedule.share((int(self._taken) - 1) // self.steps_per_epoch)
        if self._torchs:
            whole = [
                torch.zeros_like(table).index_add_(0, beside(table, ids), gradients)
                for table, (ids, gradients, _) in zip(self._tables, touched, strict=True)
            ]
            self._torchs.step([*whole, *(w.grad for w in layers.values())], share * settings.rate)
            return
        for name, rows in zip(_TABLES, touched, strict=True):
            weights, squares = tensors[f"current.{name}"], tensors[f"squares.{name}"]
            rate, is_complex = share * settings.rate, self.scorer.is_complex
            RowAdagrad(weights, squares, rate, settings.n3, is_complex).step(*rows)
        for name, weights in layers.items():
            if weights.grad is not None:
                state = tensors[f"means.{name}"], tensors[f"squares.{name}"]
                rate = share * settings.layer_rate
                adam_step(weights.data, weights.grad, *state, int(self._taken), rate)
                weights.grad = None

    def recall_squares(self, trained: Embedding, epochs: int, probes: int) -> None:
        """Estimates what Adagrad had summed for the rows that are trained, which no model keeps.

        A few steps that move nothing show the mean square for one use of a row.
        """
        still = Learner(
            replace(self.settings, rate=0), self.links, self.tensors, None, self.placement
        )
        share = sum(islice(still.steps(0), probes)) / len(self.links)
        uses = {
            "entity": self.degrees * trained.entities,
            "relation": (
                np.bincount(self.links[:, 1], minlength=len(self._met)) * trained.relations
            ).repeat(2),
        }
        for table, counts in uses.items():
            squares = self.tensors[f"squares.{table}"]
            each = float(squares.sum()) / (share * max(1, counts.sum()) * squares.shape[1])
            squares[:] = torch.from_numpy(counts * (each * epochs))[:, None]

    def average(self, share: float) -> None:
        """Folds in the current weights, which came from the last `share` of all steps so far."""
        for name in self._names:
            weight = 1 - (1 - share) ** AVERAGE_POWER
            self.tensors[f"average.{name}"].lerp_(self.tensors[f"current.{name}"], weight)
        self.scorer.constrain(self.tensors["average.relation"])

    def copy(self, source: str, target: str) -> None:
        for name in self._names:
            self.tensors[f"{target}.{name}"].copy_(self.tensors[f"{source}.{name}"])

    def predictor(self, role: str) -> Embedding:
        tables = (self.tensors[f"{role}.{table}"] for table in _TABLES)
        found = Embedding(
            self._scorer_of(role), next(tables), next(tables), self.degrees > 0, self._met
        )
        return found.hosted() if found.entity_table.is_cpu else found

    def kept(self) -> Embedding:
        """It shares the tables that are on the host, so this learner must take no more steps."""
        return self.predictor("kept").hosted()
