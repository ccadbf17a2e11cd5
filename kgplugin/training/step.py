"""One training step: both directions of a batch of links, against shared negatives."""

import numpy as np
import torch

from kgplugin.arrays import Floats, Ints
from kgplugin.models.embedding import gather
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
) -> float:
    """Updates the tables from [batch, 3] links, and returns the mean loss of a question."""
    size, (candidates, bias) = len(links), negatives
    ends = np.concatenate([links[:, 0], links[:, 2]])
    directed = np.concatenate([2 * links[:, 1], 2 * links[:, 1] + 1])
    entity_ids = np.concatenate([ends, candidates])
    rivals = np.arange(0, len(relations.table) if relation_weight else 0, 2)
    relation_ids = np.concatenate([directed, rivals])
    entity_rows = gather(entities.table, entity_ids)
    relation_rows = gather(relations.table, relation_ids)

    sources = entity_rows[: 2 * size].requires_grad_()
    steps = relation_rows[: 2 * size].requires_grad_()
    queries = scorer.query(sources, steps)
    answers = np.roll(np.arange(2 * size), size)
    slots = np.searchsorted(candidates, ends[answers])
    repeats = np.where(candidates.take(slots, mode="clip") == ends[answers], slots, -1)
    found = gradients(scorer.compare, queries, entity_rows, Choice(answers, repeats, bias), rng)
    to_sources, to_relations = torch.autograd.grad(queries, (sources, steps), found.queries)
    to_entities = found.rows
    to_entities[: 2 * size] += to_sources

    if relation_weight:
        # Relation prediction (Chen et al., 2021): the pair must also pick out its relation.
        heads, tails = (half.requires_grad_() for half in entity_rows[: 2 * size].split(size))
        pairs = scorer.relation_query(heads, tails)
        choice = Choice(np.arange(size), links[:, 1].copy(), np.zeros(len(rivals), np.float32))
        picked = gradients(scorer.compare, pairs, relation_rows, choice, rng)
        to_heads, to_tails = torch.autograd.grad(pairs, (heads, tails), picked.queries)
        to_entities[:size].add_(to_heads, alpha=relation_weight)
        to_entities[size : 2 * size].add_(to_tails, alpha=relation_weight)
        picked.rows.mul_(relation_weight)[: 2 * size] += to_relations
        to_relations = picked.rows

    entities.step(entity_ids, to_entities, 2 * size)
    relations.step(relation_ids, to_relations, 2 * size)
    scorer.constrain(relations.table)
    return found.loss / (2 * size)
