"""A trained model, with all that it needs to be bound to any snapshot by id."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kgplugin.arrays import Ints
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import Splits
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin.models.embedding import Embedding
from kgplugin.models.predictor import Predictor
from kgplugin.models.probability import Calibration, LinkModel


@dataclass(frozen=True)
class TrainedModel:
    """`measured` learnt `splits.train` alone. `serving` went on to learn the links held out."""

    card: dict[str, Any]  # kind, settings, snapshot hash, metrics
    entities: Vocabulary
    relations: Vocabulary
    splits: Splits
    measured: Embedding
    serving: Embedding
    calibration: Calibration

    def bind(self, graph: Snapshot, hide_held_out: bool = False) -> Predictor:
        weights = self.measured if hide_held_out else self.serving
        same = graph.entities.texts.equals(self.entities.texts)
        if same and graph.relations.texts.equals(self.relations.texts):
            return weights
        return weights.renumbered(
            self.entities.codes(graph.entities.texts), self.relations.codes(graph.relations.texts)
        )

    def link_model(self, graph: Snapshot) -> LinkModel:
        relations = self.relations.codes(graph.relations.texts)
        biases = self.calibration.biases.reshape(-1, 2)[relations].reshape(-1)
        return LinkModel(self.bind(graph), graph.domains, replace(self.calibration, biases=biases))

    def recode(self, links: Ints, graph: Snapshot) -> Ints:
        """This model's links in a graph's codes, with -1 for what the graph lacks."""
        entities = np.append(graph.entities.codes(self.entities.texts), -1)
        relations = np.append(graph.relations.codes(self.relations.texts), -1)
        return np.stack([entities[links[:, 0]], relations[links[:, 1]], entities[links[:, 2]]], 1)
