"""The weights under training, and the stream of batches that moves them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Ints
from kgplugin.models.embedding import Embedding
from kgplugin.models.scorers import SCORERS
from kgplugin.training.optimiser import RowAdagrad
from kgplugin.training.sampling import SharedNegatives
from kgplugin.training.settings import Settings
from kgplugin.training.step import train_step

_TABLES = ("entity", "relation")
AVERAGE_POWER = 4


class Learner:
    """Every random choice follows from the seed and the step, so a resumed run repeats exactly.

    `tensors` holds, for each table, the `current` weights, Adagrad's `squares`, a running
    `average` of recent weights, which ranks better than any one of them, and the `kept` average.
    """

    most_steps_a_round = 4_000

    def __init__(
        self,
        settings: Settings,
        links: Ints,
        tensors: dict[str, Tensor],
        degrees: Ints | None = None,
    ) -> None:
        """Negatives follow the `degrees`, by default those in the links."""
        self.settings, self.links, self.tensors = settings, links, tensors
        self.scorer = SCORERS[settings.kind]
        self.steps_per_epoch = -(-len(links) // settings.batch)
        if degrees is None:
            degrees = np.bincount(links[:, ::2].ravel(), minlength=len(tensors["current.entity"]))
        self.degrees = degrees
        self._met = np.bincount(links[:, 1], minlength=len(tensors["current.relation"]) // 2) > 0

    @staticmethod
    def initial(settings: Settings, entities: int, relations: int) -> dict[str, Tensor]:
        scorer, generator = SCORERS[settings.kind], torch.Generator().manual_seed(settings.seed)
        tensors: dict[str, Tensor] = {}
        for table, rows in zip(_TABLES, (entities, 2 * relations), strict=True):
            weights = torch.randn(rows, settings.dim, generator=generator).mul_(
                scorer.initial_scale
            )
            if table == "relation":
                scorer.constrain(weights)
            tensors |= {f"{role}.{table}": weights.clone() for role in ("average", "kept")}
            tensors |= {f"current.{table}": weights, f"squares.{table}": torch.zeros_like(weights)}
        return tensors

    def steps(self, first: int) -> Iterator[int]:
        """Takes steps for ever, from step `first`, and yields the number of links in each."""
        settings = self.settings
        # An entity of a link is in both of the link's questions, and pays N3 in each.
        entities, relations = (
            RowAdagrad(
                self.tensors[f"current.{table}"],
                self.tensors[f"squares.{table}"],
                settings.rate,
                settings.n3 * questions,
                self.scorer.is_complex,
            )
            for table, questions in zip(_TABLES, (2, 1), strict=True)
        )
        epoch, start = divmod(first, self.steps_per_epoch)
        while True:
            rng = np.random.default_rng([settings.seed, epoch])
            batches = np.array_split(rng.permutation(len(self.links)), self.steps_per_epoch)
            sampler = SharedNegatives(self.degrees, settings.negatives, rng)
            for number in range(start, self.steps_per_epoch):
                rng = np.random.default_rng([settings.seed, epoch, number + 1])
                links, negatives = self.links[batches[number]], sampler.draw(rng)
                train_step(
                    self.scorer,
                    entities,
                    relations,
                    links,
                    negatives,
                    settings.relation_weight,
                    rng,
                )
                yield len(links)
            epoch, start = epoch + 1, 0

    def recall_squares(self, trained: Embedding, epochs: int, probes: int) -> None:
        """Estimates what Adagrad had summed for the rows that are trained, which no model keeps.

        A few steps that move nothing show the mean square for one use of a row.
        """
        still = Learner(replace(self.settings, rate=0), self.links, self.tensors)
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
        for table in _TABLES:
            weight = 1 - (1 - share) ** AVERAGE_POWER
            self.tensors[f"average.{table}"].lerp_(self.tensors[f"current.{table}"], weight)
        self.scorer.constrain(self.tensors["average.relation"])

    def copy(self, source: str, target: str) -> None:
        for table in _TABLES:
            self.tensors[f"{target}.{table}"].copy_(self.tensors[f"{source}.{table}"])

    def predictor(self, role: str) -> Embedding:
        tables = (self.tensors[f"{role}.{table}"] for table in _TABLES)
        entities, relations = (table.numpy() if table.is_cpu else table for table in tables)
        return Embedding(self.scorer, entities, relations, self.degrees > 0, self._met)

    def kept(self) -> Embedding:
        return self.predictor("kept").hosted()
