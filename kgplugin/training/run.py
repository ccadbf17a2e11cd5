"""Trains an embedding or network: on the training links, for a fold, and on those held out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from time import monotonic
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Doubles, Floats, Ints
from kgplugin.evaluation.drawn import HardQueries, hard_queries
from kgplugin.evaluation.ranks import filtered_ranks
from kgplugin.evaluation.sampled import ranks_among, sampled_scores
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import Splits
from kgplugin.models.embedding import Embedding
from kgplugin.models.networks.kinds import (
    NbfNetSettings,
    NetworkSettings,
    QuerySettings,
)
from kgplugin.models.networks.saved import SavedNetwork
from kgplugin.models.predictor import Predictor, can_score
from kgplugin.models.scorers.vectors import on_host
from kgplugin.models.tree_answers import TreeScorer
from kgplugin.progress import OnProgress
from kgplugin.training.budget import Budget
from kgplugin.training.leading import Member, TeamLearner
from kgplugin.training.learner import Learner, Settings
from kgplugin.training.learners import AnyLearner, going_on, learner_for
from kgplugin.training.loop import Loop, Record
from kgplugin.training.placement import Placement, copy_of, is_of_entities, zeros
from kgplugin.training.team import Team

Weights = Embedding | SavedNetwork

_FEWEST_VALIDATED, _MOST_VALIDATED = 200, 4_000
_MOST_VALIDATED_BY_PATHS, _PAIRWISE_RIVALS = 1_000, 9
_VALIDATION_PRODUCTS = 5e10  # bounds validation on large graphs: links * entities * dim
_VALIDATION_PRODUCTS_A_SECOND = 4e8  # of --time
_LINKS_A_QUERY = 8  # for each shape, when a model is validated on queries too
SERVING_SHARE = 0.15  # of the steps, taken again with the links held out
_HELD_OUT_REPEATS = 3
_FOCUS_SHARE, _MOST_FOCUS_REPEATS = 0.1, 8


@dataclass
class Run:
    graph: Snapshot
    splits: Splits
    focus: Sequence[int]
    settings: Settings | NetworkSettings
    placement: Placement
    on_progress: OnProgress

    @property
    def pairwise(self) -> bool:
        return isinstance(self.settings, NetworkSettings) and self.settings.pairwise

    @cached_property
    def _leader(self) -> Member | None:
        return Member(self.placement) if isinstance(self.placement, Team) else None

    def start(self, saved: dict[str, Floats], record: Record, seconds: float | None) -> None:
        """Takes the tensors out of `saved`, if any. With a time limit, also loads the kernels."""
        graph, settings = self.graph, self.settings
        tensors = {name: torch.from_numpy(saved.pop(name)) for name in list(saved)}
        for name in tensors.keys() & {"steps", "warmed"}:
            tensors[name] = tensors[name] * record.ranks // self.placement.size
        record.recount(self.placement.size)
        self.record, self._learner = record, self.new_learner(self.splits.train, tensors)
        predictor = self._learner.predictor("current")
        valid = self.splits.valid[can_score(predictor, self.splits.valid)]
        products = min(_VALIDATION_PRODUCTS, (seconds or math.inf) * _VALIDATION_PRODUCTS_A_SECOND)
        size = min(_MOST_VALIDATED, int(products / (len(graph.entities) * settings.dim)))
        if isinstance(settings, NbfNetSettings) or self.pairwise:
            size = min(size, _MOST_VALIDATED_BY_PATHS // (1 + self.pairwise))
        shuffled = np.random.default_rng(settings.seed).permutation(valid)
        if self.focus:  # others fill the sample up only so far that noise cannot stop training
            aside = ~np.isin(shuffled[:, 1], self.focus)
            shuffled, size = shuffled[np.argsort(aside, kind="stable")], min(size, (~aside).sum())
        self._sample = shuffled[: max(_FEWEST_VALIDATED, size)]
        self._known, self._queries = graph.index(self.splits.train, valid), list[HardQueries]()
        if isinstance(settings, QuerySettings) and len(self._sample):
            count, rng = (
                -(-len(self._sample) // _LINKS_A_QUERY),
                np.random.default_rng(settings.seed),
            )
            self._queries = hard_queries(graph.index(self.splits.train), self._known, count, rng)
            self._sample = self._sample[: max(_FEWEST_VALIDATED, count)]
        if seconds:
            record.validation_seconds = self._warm_up(predictor)

    def train(
        self, budget: Budget, hasty: bool, save: Callable[[dict[str, Floats]], None]
    ) -> Weights:
        learner, record, epochs = self._learner, self.record, self.settings.epochs
        most_steps = epochs and epochs * learner.steps_per_epoch
        if most_steps and record.steps >= most_steps:
            record.stopped = "epochs"
        longest = budget.left / 3
        Loop(
            learner,
            record,
            "Training",
            most_steps,
            lambda: budget.end - min(record.validation_seconds, longest),
            self.on_progress,
            self._validate if len(self._sample) else None,
            lambda: save(self.tensors()),
            hasty,
        ).run()
        return learner.kept()

    def _validate(self, predictor: Predictor) -> Doubles:
        of_queries = (queries.ranks(cast(TreeScorer, predictor)) for queries in self._queries)
        return np.concatenate([self._ranks(predictor, self._sample), *of_queries])

    def _ranks(self, predictor: Predictor, links: Ints) -> Doubles:
        if not self.pairwise:
            return filtered_ranks(predictor, links, self._known)
        rng = np.random.default_rng(self.settings.seed)
        return ranks_among(sampled_scores(predictor, links, self._known, _PAIRWISE_RIVALS, rng))

    def kept_predictor(self) -> Predictor:
        return self._learner.predictor("kept")

    def tensors(self) -> dict[str, Floats]:
        return {name: on_host(tensor) for name, tensor in self._learner.tensors.items()}

    def rest(self) -> None:
        """Frees two of the four tables. `learn_held_out` fills them again from the one kept."""
        self._known = self.graph.index(self._sample)  # nothing is validated any more
        for name, table in () if self._leader else self._learner.tensors.items():
            if is_of_entities(name) and name.startswith(("current", "average")) and table.is_cpu:
                table.data = zeros(*table.shape)  # which takes no memory until it is written

    def again(self, links: Ints, budget: Budget) -> Weights:
        """From the start, for as many steps, on other links."""
        learner = self.new_learner(links, {})
        return self._run(learner, "Cross-validating", self.record.steps, budget)

    def learn_held_out(self, held_out: Ints, budget: Budget) -> Weights:
        """Goes on from the kept weights, which stay as they are, with the held-out links added."""
        links = np.concatenate([self.splits.train, *[held_out] * _HELD_OUT_REPEATS])
        final = self.new_learner(links, {}, self._learner)
        steps = max(final.steps_per_epoch, round(SERVING_SHARE * self.record.steps))
        return self._run(final, "Learning the links held out", steps, budget)

    def card(self) -> dict[str, Any]:
        record, learner, entities = self.record, self._learner, len(self.graph.entities)
        tensors = (learner.own if isinstance(learner, TeamLearner) else learner).tensors
        return {
            "parameters": sum(
                entities * tensor.shape[1] if is_of_entities(name) else tensor.numel()
                for name, tensor in tensors.items()
                if name.startswith("kept")
            ),
            "settings": asdict(self.settings),
            "device": str(self.placement.device),
            **({"ranks": self.placement.size} if self._leader else {}),
            "epochs": math.ceil(record.steps / self._learner.steps_per_epoch),
            "stopped": record.stopped,
            "triples_per_second": round(record.links / record.seconds),
            "validation_mrr": record.kept,
            "curve": record.curve,
        }

    def _run(
        self, learner: AnyLearner | TeamLearner, stage: str, steps: int, budget: Budget
    ) -> Weights:
        Loop(learner, Record(), stage, steps, lambda: budget.end, self.on_progress).run()
        return learner.kept()

    def new_learner(
        self, links: Ints, saved: dict[str, Tensor], after: Any = None
    ) -> AnyLearner | TeamLearner:
        """Afresh, from `saved` tensors, which it may take out, or from those `after` has kept."""
        sizes = len(self.graph.entities), len(self.graph.relations)
        if self.focus:
            focused = links[np.isin(links[:, 1], self.focus)]
            repeats = int(_FOCUS_SHARE * len(links) / max(1, len(focused)))
            links = np.concatenate([links, *[focused] * min(_MOST_FOCUS_REPEATS, repeats)])
        if self._leader:
            return TeamLearner(self._leader, self.settings, links, sizes, saved, after)
        tensors = going_on(after) if after else {n: copy_of(saved.pop(n)) for n in list(saved)}
        return learner_for(self.settings, links, sizes, tensors, self.placement, self.graph)

    def _warm_up(self, predictor: Predictor) -> float:
        """Estimates a validation's seconds."""
        if isinstance(self.settings, Settings):
            tiny = Learner.initial(self.settings, entities=2, relations=1)
            next(Learner(self.settings, np.array([[0, 0, 1], [1, 0, 0]]), tiny).steps(0))
        if not len(part := self._sample[:128]):
            return 0
        self._ranks(predictor, part[:1])
        before = monotonic()
        self._ranks(predictor, part)
        queries = sum(len(queries.hard) for queries in self._queries)
        return (monotonic() - before) * (len(self._sample) + queries) / len(part)
