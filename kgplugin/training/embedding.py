"""Trains an embedding: on the training links, again for a fold, and on the links held out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Floats, Ints
from kgplugin.evaluation.ranks import filtered_ranks
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import Splits
from kgplugin.models.embedding import Embedding, on_host
from kgplugin.models.predictor import can_score
from kgplugin.progress import OnProgress
from kgplugin.training.budget import Budget
from kgplugin.training.learner import Learner
from kgplugin.training.loop import Loop, Record
from kgplugin.training.settings import Settings

_FEWEST_VALIDATED, _MOST_VALIDATED = 200, 4_000
_VALIDATION_PRODUCTS = 5e10  # bounds validation on large graphs: links * entities * dim
_VALIDATION_PRODUCTS_A_SECOND = 4e8  # of --time
_SERVING_SHARE = 0.15  # of the steps, taken again with the links held out
_HELD_OUT_REPEATS = 3
_FOCUS_SHARE, _MOST_FOCUS_REPEATS = 0.1, 8


@dataclass
class EmbeddingRun:
    graph: Snapshot
    splits: Splits
    focus: Sequence[int]
    settings: Settings
    device: torch.device
    on_progress: OnProgress

    def start(self, saved: dict[str, Floats], record: Record, seconds: float | None) -> None:
        """From the `saved` tensors, if any. With a time limit, also loads the kernels."""
        graph, settings = self.graph, self.settings
        tensors = {name: torch.tensor(array) for name, array in saved.items()}
        self.record, self._learner = record, self._new_learner(self.splits.train, tensors)
        valid = self.splits.valid[can_score(self._learner.embedding("kept"), self.splits.valid)]
        products = min(_VALIDATION_PRODUCTS, (seconds or math.inf) * _VALIDATION_PRODUCTS_A_SECOND)
        size = min(_MOST_VALIDATED, int(products / (len(graph.entities) * settings.dim)))
        shuffled = np.random.default_rng(settings.seed).permutation(valid)
        if self.focus:  # others fill the sample up only so far that noise cannot stop training
            aside = ~np.isin(shuffled[:, 1], self.focus)
            shuffled, size = shuffled[np.argsort(aside, kind="stable")], min(size, (~aside).sum())
        self._sample = shuffled[: max(_FEWEST_VALIDATED, size)]
        self._known = graph.index(self.splits.train, valid)
        if seconds:
            record.validation_seconds = self._warm_up()

    def train(
        self, budget: Budget, hasty: bool, save: Callable[[dict[str, Floats]], None]
    ) -> Embedding:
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
            (lambda p: filtered_ranks(p, self._sample, self._known)) if len(self._sample) else None,
            lambda: save(self.tensors()),
            hasty,
        ).run()
        return learner.embedding("kept")

    def tensors(self) -> dict[str, Floats]:
        return {name: on_host(tensor) for name, tensor in self._learner.tensors.items()}

    def again(self, links: Ints, budget: Budget) -> Embedding:
        """From the start, for as many steps, on other links."""
        learner = self._new_learner(links, {})
        return self._run(learner, "Cross-validating", self.record.steps, budget)

    def learn_held_out(self, held_out: Ints, budget: Budget) -> Embedding:
        """Goes on from the kept weights, which stay as they are, with the held-out links added."""
        learner = self._learner
        for role in ("current", "average"):
            learner.copy("kept", role)
        links = np.concatenate([self.splits.train, *[held_out] * _HELD_OUT_REPEATS])
        kept = {name: torch.empty_like(t) for name, t in learner.tensors.items() if "kept" in name}
        final = self._new_learner(links, learner.tensors | kept)
        steps = max(final.steps_per_epoch, round(_SERVING_SHARE * self.record.steps))
        return self._run(final, "Learning the links held out", steps, budget)

    def card(self) -> dict[str, Any]:
        record = self.record
        return {
            "settings": asdict(self.settings),
            "device": str(self.device),
            "epochs": math.ceil(record.steps / self._learner.steps_per_epoch),
            "stopped": record.stopped,
            "triples_per_second": round(record.links / record.seconds),
            "validation_mrr": record.kept,
            "curve": record.curve,
        }

    def _run(self, learner: Learner, stage: str, steps: int, budget: Budget) -> Embedding:
        Loop(learner, Record(), stage, steps, lambda: budget.end, self.on_progress).run()
        return learner.embedding("kept")

    def _new_learner(self, links: Ints, tensors: dict[str, Tensor]) -> Learner:
        sizes = len(self.graph.entities), len(self.graph.relations)
        tensors = tensors or Learner.initial(self.settings, *sizes)
        focused = links[np.isin(links[:, 1], self.focus)]
        repeats = min(_MOST_FOCUS_REPEATS, int(_FOCUS_SHARE * len(links) / max(1, len(focused))))
        links = np.concatenate([links, *[focused] * repeats])
        return Learner(self.settings, links, {k: v.to(self.device) for k, v in tensors.items()})

    def _warm_up(self) -> float:
        """Estimates a validation's seconds."""
        tiny = Learner.initial(self.settings, entities=2, relations=1)
        next(Learner(self.settings, np.array([[0, 0, 1]]), tiny).steps(0))
        if not len(part := self._sample[:128]):
            return 0
        filtered_ranks(self._learner.embedding("current"), part[:1], self._known)
        before = monotonic()
        filtered_ranks(self._learner.embedding("current"), part, self._known)
        return (monotonic() - before) * len(self._sample) / len(part)
