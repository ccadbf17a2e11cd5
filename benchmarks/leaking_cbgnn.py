"""CBGNN under its published protocol, which leaks the labels: a check of our cycles and encoder.

True test links are part of the graph that the trees grow in. False ones are only ever added as
edges outside the trees, and a link takes the highest logit of the cycles that it lies on.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy

from kgplugin.evaluation.sampled import average_precision
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks.cycles import Bases
from kgplugin.models.networks.kinds import CbgnnSettings
from kgplugin.models.networks.network import rows_of, sum_rows
from kgplugin.models.networks.roots import root_orders
from kgplugin.training.torch_state import rough_products

TRAINING, OBSERVED, TEST = range(3)
EPOCHS, LONGEST_PATH = 100, 22


@dataclass(frozen=True)
class WithFalseLinks(Bases):
    false: np.ndarray

    def basis_cycles(self):
        """With a row of basis and link for each cycle. The false links follow the true ones."""
        (true, keys), cycles, count = (
            super().basis_cycles(),
            self.closed_by(self.false),
            len(self.false),
        )
        rows = np.flatnonzero(cycles.lengths >= 0)
        bases, links = np.append(keys, rows) // count, np.append(keys % count, count + rows % count)
        return true.before(cycles.rows(rows)), np.column_stack([bases, links])


def coded(training, observed, test):
    """The links, the part of each, and the number of entities before the inference graph's."""
    entities, relations, links = {}, {}, []
    for part, triples in enumerate((training, observed, test)):
        for head, relation, tail in triples:
            ends = [entities.setdefault((part > 0, end), len(entities)) for end in (head, tail)]
            links.append([ends[0], relations.setdefault(relation, len(relations)), ends[1], part])
    links = np.array(links)
    return links[:, :3], links[:, 3], sum(not new for new, _ in entities)


def corrupted(links, parts, old, rng):
    true, false, count = set(map(tuple, links.tolist())), links.copy(), links[:, ::2].max() + 1
    for link, part, end in zip(false, parts, 2 * rng.integers(2, size=len(links)), strict=True):
        while tuple(link.tolist()) in true or link[0] == link[2]:
            link[end] = rng.integers(old, count) if part else rng.integers(old)
    return false


def sequences(cycles, length, padding, is_unordered):
    """[ways, length, cycles]: each way round, ending with the link's relation, and cut from the
    front. For NELL-995 a step has no direction, and the ways are the rotations."""
    places, lengths = np.arange(length), cycles.lengths[:, None]
    there = cycles.steps[:, :length]
    back = np.take_along_axis(cycles.steps, (lengths - 1 - places).clip(0), axis=1) ^ 1
    ways = [
        np.select([places < lengths, places == lengths], [steps, own[:, None]], padding).T
        for steps, own in ((there, 2 * cycles.relations + 1), (back, 2 * cycles.relations))
    ]
    return np.stack([np.roll(ways[0] & ~1, n, 0) for n in places] if is_unordered else ways)


def published_auc_pr(training, observed, test, bases, length, dropout, is_unordered):
    """At the epoch that is best on the observed inference graph. Also that of tree counts alone."""
    (links, parts, old), rng = coded(training, observed, test), np.random.default_rng(0)
    sizes, count = (links[:, ::2].max() + 1, links[:, 1].max() + 1), len(links)
    arcs = Arcs.of(links, *sizes)
    orders, false = root_orders(arcs, bases, True, 0), corrupted(links, parts, old, rng)
    graph = WithFalseLinks(arcs, orders, LONGEST_PATH, false)
    cycles, closers = graph.basis_cycles()
    tokens = sequences(cycles, length, 2 * sizes[1], is_unordered)
    tokens, kinds = np.unique(tokens, axis=2, return_inverse=True)
    on, places = np.nonzero(cycles.edges >= 0)
    members = np.append(np.arange(len(closers)), on)
    cells = np.append(closers[:, 1], graph.trees.links[cycles.edges[on, places]])
    cells = torch.from_numpy(closers[members, 0] * 2 * count + cells)
    owners, others = graph.neighbours(np.arange(len(closers)))
    edges = others, owners, (graph.degrees[owners] * graph.degrees[others]) ** -0.5, len(closers)

    torch.manual_seed(0)
    network = CbgnnSettings(kind="cbgnn", dropout=dropout, degrees=False).build(*sizes)

    def read(way):
        inputs = rows_of(network.encoder.tokens, way.ravel()).unflatten(0, way.shape)
        return torch.cat(network.encoder.lstm(inputs)[1]).transpose(0, 1).flatten(1)

    def confidences():
        features = rows_of(sum(map(read, tokens)) / (length if is_unordered else 1), kinds.ravel())
        hidden = network.first(sum_rows(network.dropout(features), *edges)).relu()
        logits = network.head(network.second(sum_rows(network.dropout(hidden), *edges)))[:, 0]
        highest = torch.zeros(bases * 2 * count).scatter_reduce(
            0, cells, rows_of(logits, members), "amax", include_self=False
        )
        return torch.nn.functional.normalize(highest.view(bases, -1).double()).sigmoid().mean(0)

    def area(scores, part):
        return average_precision(*(half[parts == part] for half in scores.reshape(2, -1)))

    optimiser = torch.optim.Adam(network.parameters(), 0.005, weight_decay=5e-5)
    labels, trained = (torch.arange(2 * count) < count).double(), np.tile(parts, 2) == TRAINING
    seen = []
    for epoch in range(1, EPOCHS + 1):
        network.train().zero_grad()
        with rough_products(torch.device("cpu"), True):
            binary_cross_entropy(confidences()[trained], labels[trained]).backward()
        optimiser.step()
        if epoch % 5 == 0:
            with torch.no_grad():
                network.eval()
                scores = confidences().numpy()
            seen.append((area(scores, OBSERVED), area(scores, TEST)))
    in_trees = np.bincount(graph.trees.links[graph.trees.links >= 0], minlength=2 * count)
    return max(seen)[1], area(in_trees, TEST)
