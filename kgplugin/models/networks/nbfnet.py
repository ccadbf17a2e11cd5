"""NBFNet (Zhu et al., 2021), on the part of the graph that is closest to a question's entity.

A second term, from the relations that the two ends have, scores every entity, however far away.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from kgplugin.arrays import Bools, Floats, Ints, chunks, expand
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks.kinds import NbfNetSettings
from kgplugin.models.networks.messages import Edges, pass_messages
from kgplugin.models.networks.network import Dropout, Network, rows_of, sum_rows
from kgplugin.models.networks.saved import Reading
from kgplugin.models.networks.surroundings import Cut, Surroundings
from kgplugin.models.scorers.vectors import beside

_NODES_A_PASS = 16_384
_PROFILE_WIDTH = 2  # times the width of a node's state


class Profiles(nn.Module):
    """An entity's vector, from how many links it has of each directed relation."""

    def __init__(self, relations: int, dim: int) -> None:
        super().__init__()
        self.roles = nn.Parameter(torch.randn(2 * relations, dim) * 0.1)
        self.degree = nn.Linear(1, dim)
        self.mix = nn.Sequential(nn.LayerNorm(dim), nn.ReLU(), nn.Linear(dim, dim))

    def forward(self, arcs: Arcs, entities: Ints) -> Tensor:
        starts, directed, counts = arcs.roles
        owners, roles = expand(starts[entities], starts[entities + 1])
        scales = np.log1p(counts[roles], dtype=np.float32)
        summed = sum_rows(self.roles, directed[roles], owners, scales, len(entities))
        degrees = np.log1p(arcs.degrees[entities, None], dtype=np.float32)
        summed = summed + self.degree(beside(summed, degrees) * 0.3)
        vectors: Tensor = summed + self.mix(summed)
        return vectors


class BellmanFord(nn.Module):
    """x += ReLU(LayerNorm(W [x; sum of x_u * w(r, q)] + the node's own term))."""

    def __init__(self, relations: int, dim: int) -> None:
        super().__init__()
        self.steps = nn.Parameter(torch.randn(2 * relations, dim) * 0.3 + 0.5)
        self.gates = nn.Parameter(torch.randn(2 * relations, dim) * 0.3)
        self.asked = nn.Linear(dim, dim)
        self.own, self.received = (nn.Parameter(torch.randn(dim, dim) / dim) for _ in range(2))
        self.norm = nn.LayerNorm(dim)

    def forward(self, cut: Cut, edges: Edges, states: Tensor, asked: Tensor, own: Tensor) -> Tensor:
        questions, directed = cut.pairs
        weights = rows_of(self.gates, directed) * rows_of(self.asked(asked), questions)
        received = pass_messages(edges, states, weights + rows_of(self.steps, directed))
        states = nn.functional.pad(states, (0, 0, 0, edges.size - len(states)))
        mixed = torch.addmm(own[: edges.size], received, self.received).addmm_(states, self.own)
        updated: Tensor = states + self.norm(mixed).relu()
        return updated


class NbfNet(Network):
    def __init__(self, settings: NbfNetSettings, entities: int, relations: int) -> None:
        super().__init__()
        self.settings, dim, wide = settings, settings.dim, _PROFILE_WIDTH * settings.dim
        self.questions = nn.Parameter(torch.randn(2 * relations, wide) * 0.3)
        self.profiles = Profiles(relations, wide)
        self.dropout = Dropout(settings.dropout)
        self.wanted = nn.Sequential(nn.Linear(2 * wide, wide), nn.ReLU(), nn.Linear(wide, wide))
        self.start, self.own, self.end = (nn.Linear(n * wide, dim) for n in (2, 1, 2))
        self.asked = nn.Linear(wide, dim)
        self.place = nn.Linear(3, dim)
        self.layers = nn.ModuleList(BellmanFord(relations, dim) for _ in range(settings.layers))
        self.hidden, self.output = nn.Linear(dim, dim), nn.Linear(dim, 1)

    def view(self, reading: Reading, earlier: object = None) -> Surroundings:
        return Surroundings(reading.arcs)

    def cut(self, view: Surroundings, entities: Ints) -> Cut:
        return view.around(entities, self.settings.layers, self.settings.nodes)

    def forward(self, cut: Cut, directed: Ints, profiles: Tensor, rows: Ints) -> Tensor:
        """[questions, profiles] logits. `rows` gives the profile of each of the cut's nodes."""
        relation = rows_of(self.questions, directed)
        both = self.dropout(torch.cat([relation, rows_of(profiles, rows[: len(directed)])], dim=1))
        logits: Tensor = (relation + self.wanted(both)) @ profiles.T

        place = np.column_stack([np.log(cut.closeness) / 4 + 1, cut.hops / 3, cut.hops == 0])
        own = rows_of(self.own(self.dropout(profiles)), rows)
        own = own + self.place(beside(own, place.astype(np.float32)))
        states, asked = self.start(both), self.asked(relation)
        for layer, edges in zip(self.layers, cut.layers, strict=True):
            states = layer(cut, edges, states, asked, own)
        units = self.hidden(states) + rows_of(self.end(both), cut.owners)
        cells = beside(own, cut.owners * len(profiles) + rows)
        return logits.flatten().index_add(0, cells, self.output(units.relu())[:, 0]).view_as(logits)

    def predictor(self, reading: Reading) -> "PathPredictor":
        with torch.no_grad():
            profiles = self.profiles(reading.arcs, np.arange(reading.arcs.entities))
        scope = reading.arcs.degrees > 0, reading.relations
        return PathPredictor(self, reading, self.view(reading), profiles, *scope)


@dataclass(frozen=True)
class PathPredictor:
    """A score is the log of an answer's share of those not stored. A stored one has 0."""

    network: NbfNet
    reading: Reading
    view: Surroundings
    profiles: Tensor
    entities: Bools
    relations: Bools

    @torch.no_grad()
    def scores(self, entities: Ints, directed: Ints) -> Floats:
        arcs, network, directed = self.reading.arcs, self.network, self.reading.directed(directed)
        scores = np.empty((len(entities), arcs.entities), np.float32)
        unlinked = beside(self.profiles, np.flatnonzero(~self.entities))
        for part in chunks(len(entities), arcs.entities, _NODES_A_PASS // network.settings.nodes):
            cut = network.cut(self.view, entities[part])
            logits = network(cut, directed[part], self.profiles, cut.entities)
            stored = tuple(beside(logits, a) for a in arcs.answers(entities[part], directed[part]))
            logits[stored] = logits[:, unlinked] = -1e4
            logits = logits.log_softmax(1)
            logits[stored] = 0
            scores[part] = logits.cpu().numpy()
        return scores

    def paired(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        asking, owners = np.unique(entities, return_inverse=True)
        scores = np.empty(len(entities), np.float32)
        for part in chunks(len(asking), len(self.entities)):
            rows = self.scores(asking[part], np.full(len(asking[part]), directed))
            own = (part.start <= owners) & (owners < part.stop)
            scores[own] = rows[owners[own] - part.start, answers[own]]
        return scores
