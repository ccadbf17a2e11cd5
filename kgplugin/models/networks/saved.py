"""A trained network as plain arrays, which can be bound to any graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.arrays import Bools, Ints
from kgplugin.graph.arcs import Arcs
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.networks.kinds import NetworkSettings, module
from kgplugin.models.predictor import Predictor


@dataclass(frozen=True)
class Reading:
    """A graph as a network reads it: with its own entities, but the network's relations."""

    arcs: Arcs
    origins: Ints  # each entity's code in training, or -1 if training did not meet it
    codes: Ints  # the network's code for each of the graph's relations, or -1 likewise
    graph: Snapshot | None = None  # for its literals alone, since it has the hidden links too

    @property
    def relations(self) -> Bools:
        return self.codes >= 0

    def directed(self, directed: Any) -> Ints:
        """The network's codes for some of the graph's directed relations."""
        ours: Ints = 2 * self.codes[directed // 2].clip(0) + directed % 2
        return ours


@dataclass(frozen=True)
class SavedNetwork:
    settings: NetworkSettings
    state: dict[str, Any]
    entities: Bools  # those that training met
    relations: Bools

    @classmethod
    def of(cls, settings: NetworkSettings, arrays: dict[str, Any]) -> "SavedNetwork":
        entities, relations = arrays.pop("met entities"), arrays.pop("met relations")
        return cls(settings, arrays, entities, relations)

    def arrays(self) -> dict[str, Any]:
        return self.state | {"met entities": self.entities, "met relations": self.relations}

    def bind(
        self,
        graph: Snapshot,
        links: Ints,
        entities: Ints | None = None,
        relations: Ints | None = None,
    ) -> Predictor:
        """To some links of a graph, given each of its codes here or -1, unless they are equal."""
        origins, codes = _met(self.entities, entities), _met(self.relations, relations)
        links = np.column_stack([links[:, 0], codes[links[:, 1]], links[:, 2]])
        usable = links[:, 1] >= 0
        if not self.settings.scores_new_entities:
            usable &= (origins[links[:, ::2]] >= 0).all(axis=1)
        arcs = Arcs.of(links[usable], len(origins), len(self.relations))
        predictor: Predictor = (
            module("network").restored(self).predictor(Reading(arcs, origins, codes, graph))
        )
        return predictor


def _met(met: Bools, codes: Ints | None) -> Ints:
    codes = np.arange(len(met)) if codes is None else codes
    return np.where(met[codes], codes, -1)
