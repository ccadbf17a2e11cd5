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
from kgplugin.models.networks.network import Network, rows_of
from kgplugin.models.scorers.asking import Layout
from kgplugin.models.scorers.vectors import beside
from kgplugin.training.contests import Contests
from kgplugin.training.step import link_gradients


@dataclass(frozen=True)
class Batch:
    links: Ints
    view: Any  # of the graph, without these links if the network hides its targets
    known: Arcs  # all the training links
    contests: Contests
    rng: np.random.Generator


@singledispatch
def backward(network: Network, batch: Batch) -> None:
    raise NotImplementedError


@backward.register
def _as_its_recipe_says(network: Encoded, batch: Batch) -> None:
    contest, scorer, rng = batch.contests.draw(batch.links, batch.rng), network.scorer, batch.rng
    entities, places = np.unique(contest.entities, return_inverse=True)
    rows, layout = network(batch.view, entities, rng), Layout.of(scorer, contest.directed)
    tables = rows_of(rows, places), rows_of(network.relations, layout.directed)
    recipe, everyone = batch.contests.recipe, batch.known.entities
    found = link_gradients(scorer, recipe, contest, layout, tables, everyone, rng)
    torch.autograd.backward(tables, found)


@backward.register
def _against_near_and_sampled(network: NbfNet, batch: Batch) -> None:
    """Every node of a question's cut competes, and shared negatives stand for all the others."""
    entities, directed, answers = (column.copy() for column in both_directions(batch.links).T)
    cut = network.cut(batch.view, entities)
    candidates, bias = batch.contests.negatives.draw(batch.rng)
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
