"""One training step: both directions of a batch of links, against shared negatives."""

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Floats, Ints
from kgplugin.models.scorers import Scorer
from kgplugin.training.optimiser import RowAdagrad
from kgplugin.training.softmax import Choice, gradients


def train_step(
    scorer: Scorer,
    entities: RowAdagrad,
    relations: RowAdagrad,
    links: Ints,
    negatives: tuple[Ints, Floats],
    relation_weight: float,
    rng: np.random.Generator,
) -> None:
    """Updates the tables from [batch, 3] links. Link k gives questions 2k and 2k + 1."""
    count, (candidates, bias) = 2 * len(links), negatives
    ends = links[:, ::2].ravel()
    directed = (2 * links[:, 1:2] + np.arange(2)).ravel()
    rivals = np.arange(0, len(relations.table) if relation_weight else 0, 2)
    entity_ids, relation_ids = np.append(ends, candidates), np.append(directed, rivals)
    entity_rows = _gather(entities.table, entity_ids)
    relation_rows = _gather(relations.table, relation_ids)

    sources, steps = entity_rows[:count].requires_grad_(), relation_rows[:count].requires_grad_()
    queries = scorer.query(sources, steps)
    found = gradients(scorer.compare, queries, entity_rows, choice_of(ends, candidates, bias), rng)
    to_sources, to_relations = torch.autograd.grad(queries, (sources, steps), found.queries)
    to_entities = found.rows
    to_entities[:count] += to_sources

    if relation_weight:
        to_ends, to_rivals = _predict_relations(scorer, links, entity_rows, relation_rows, rng)
        for side, gradient in enumerate(to_ends):
            to_entities[side:count:2].add_(gradient, alpha=relation_weight)
        to_rivals.mul_(relation_weight)[:count] += to_relations
        to_relations = to_rivals

    entities.step(entity_ids, to_entities, count)
    relations.step(relation_ids, to_relations, count)
    scorer.constrain(relations.table)


def _gather(table: Tensor, codes: Ints) -> Tensor:
    return table.index_select(0, torch.from_numpy(codes).to(table.device))


def choice_of(ends: Ints, candidates: Ints, bias: Floats) -> Choice:
    """A question's own entity is its decoy: seldom sampled, yet most formulas rank it high."""
    own = np.arange(len(ends))
    slots = np.searchsorted(candidates, ends)
    slots = np.where(candidates.take(slots, mode="clip") == ends, slots, -1)
    decoys = np.where(ends == ends[own ^ 1], -1, own)
    return Choice(own ^ 1, decoys, np.stack([slots[own ^ 1], slots], axis=1), bias)


def _predict_relations(
    scorer: Scorer,
    links: Ints,
    entity_rows: Tensor,
    relation_rows: Tensor,
    rng: np.random.Generator,
) -> tuple[tuple[Tensor, ...], Tensor]:
    """Each pair must also pick out its relation (Chen et al., 2021)."""
    size = len(links)
    heads, tails = (entity_rows[side : 2 * size : 2].requires_grad_() for side in range(2))
    pairs, nothing = scorer.relation_query(heads, tails), np.full(size, -1)
    no_bias = np.zeros(len(relation_rows) - 2 * size, np.float32)
    choice = Choice(2 * np.arange(size), nothing, np.stack([links[:, 1], nothing], axis=1), no_bias)
    picked = gradients(scorer.compare, pairs, relation_rows, choice, rng)
    return torch.autograd.grad(pairs, (heads, tails), picked.queries), picked.rows
