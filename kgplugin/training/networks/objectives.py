"""Each network's loss on a batch of links, which ends up in its parameters' gradients."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy, logsigmoid

from kgplugin.arrays import Ints
from kgplugin.graph.adjacency import both_directions
from kgplugin.graph.arcs import Arcs
from kgplugin.models.networks.cbgnn import Cbgnn
from kgplugin.models.networks.encoded import Encoded
from kgplugin.models.networks.nbfnet import NbfNet
from kgplugin.models.networks.network import Network, beside, rows_of
from kgplugin.training.sampling import SharedNegatives
from kgplugin.training.softmax import gradients
from kgplugin.training.step import choice_of


@dataclass(frozen=True)
class Batch:
    links: Ints
    view: Any  # of the graph, without these links if the network hides its targets
    known: Arcs  # all the training links
    negatives: SharedNegatives
    rng: np.random.Generator


@singledispatch
def backward(network: Network, batch: Batch) -> None:
    raise NotImplementedError


@backward.register
def _against_shared_negatives(network: Encoded, batch: Batch) -> None:
    links, (candidates, bias) = batch.links, batch.negatives.draw(batch.rng)
    ends, directed = links[:, ::2].ravel(), (2 * links[:, 1:2] + np.arange(2)).ravel()
    entities, places = np.unique(np.append(ends, candidates), return_inverse=True)
    rows = rows_of(network(batch.view, entities, batch.rng), places)
    queries = network.scorer.query(rows[: len(ends)], rows_of(network.relations, directed))
    choice = choice_of(ends, candidates, bias)
    found = gradients(network.scorer.compare, queries, rows, choice, batch.rng)
    torch.autograd.backward([queries, rows], [found.queries, found.rows])


@backward.register
def _against_near_and_sampled(network: NbfNet, batch: Batch) -> None:
    """Every node of a question's cut competes, and shared negatives stand for all the others."""
    entities, directed, answers = (column.copy() for column in both_directions(batch.links).T)
    cut, (candidates, bias) = network.cut(batch.view, entities), batch.negatives.draw(batch.rng)
    used = np.zeros(batch.known.entities, bool)
    used[cut.entities] = used[candidates] = used[answers] = True
    columns = used.cumsum() - 1
    profiles = network.profiles(batch.view.arcs, np.flatnonzero(used))
    logits = network(cut, directed, profiles, columns[cut.entities])

    offsets = np.full(logits.shape, -1e4, np.float32)
    offsets[:, columns[candidates]] = bias
    offsets[cut.owners, columns[cut.entities]] = 0
    owners, true = batch.known.answers(entities, directed)
    offsets[owners[used[true]], columns[true[used[true]]]] = -1e4
    offsets[np.arange(len(answers)), columns[answers]] = 0
    cross_entropy(logits + beside(logits, offsets), beside(logits, columns[answers])).backward()


@backward.register
def _against_corrupted_copies(network: Cbgnn, batch: Batch) -> None:
    links, count, rng = batch.links, len(batch.links), batch.rng
    false = links.repeat(network.settings.negatives, axis=0)
    cells = np.arange(len(false)), 2 * rng.integers(2, size=len(false))
    false[cells] = rng.choice(np.flatnonzero(batch.known.degrees), len(false))
    # A random entity is seldom near, so those alone would teach only that short cycles are true.
    near = np.arange(1, len(false), 2)
    false[near, cells[1][near]] = _wandered(batch.known, false[near, 2 - cells[1][near]], rng)
    owners, true = batch.known.answers(false[:, 0], 2 * false[:, 1])
    false = np.delete(false, owners[true == false[owners, 2]], axis=0)
    logits = network(batch.view, np.concatenate([links, false]))
    (-logsigmoid(logits[:count]).sum() - logsigmoid(-logits[count:]).sum()).backward()


def _wandered(arcs: Arcs, entities: Ints, rng: np.random.Generator) -> Ints:
    """Where random walks of one to three steps end."""
    lengths = rng.integers(1, 4, len(entities))
    for step in range(3):
        onward = arcs.targets[arcs.starts[entities] + rng.integers(arcs.degrees[entities])]
        entities = np.where(step < lengths, onward, entities)
    return entities
