"""The gradients of one contest, for any scorer and any recipe."""

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Ints
from kgplugin.models.scorers import Scorer, dot, euclidean
from kgplugin.models.scorers.asking import Asked, Layout
from kgplugin.models.scorers.vectors import beside
from kgplugin.training.contests import Contest
from kgplugin.training.losses import Scores
from kgplugin.training.recipe import Recipe
from kgplugin.training.regularisers import penalties
from kgplugin.training.softmax import Choice, gradients

COSTLY_DRAWS = 4


def fuses(scorer: Scorer, recipe: Recipe) -> bool:
    """Whether the loss is a softmax over one matrix product."""
    return recipe.is_softmax and scorer.compare in (dot, euclidean) and not scorer.projects


def link_gradients(
    scorer: Scorer,
    recipe: Recipe,
    contest: Contest,
    layout: Layout,
    tables: tuple[Tensor, Tensor],
    entities: int,
    rng: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """Of the loss, summed over questions, by the contest's entity rows and the layout's relations.

    Those of the scorer's layers are left in them.
    """
    count = len(contest.directed)
    heads, rows, relations = (t.detach().requires_grad_() for t in (tables[0][:count], *tables))
    with scorer.learning():
        asked, keys = Asked(scorer, heads, relations, layout), scorer.key(rows)
        if fuses(scorer, recipe) and contest.choice:
            found = gradients(scorer.compare, asked.queries, keys, contest.choice, rng)
            ends = [(asked.queries, found.queries), (keys, found.rows)]
            if keys is rows:  # autograd would copy it
                rows.grad = ends.pop()[1]
        else:
            ends = _by_scores(asked, keys, recipe, contest, entities, rng)
    for table, uses in ((rows, contest.uses), (relations, layout.uses)):
        each = penalties(recipe, table[: len(uses)], scorer.is_complex, table is relations)
        ends += [(penalty, beside(table, uses.astype(np.float32))) for penalty in each]
    outputs, pulls = zip(*(end for end in ends if end[0].requires_grad), strict=True)
    torch.autograd.backward(outputs, pulls)
    to_heads, to_rows, to_relations = (
        torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
        for leaf in (heads, rows, relations)
    )
    to_rows[:count] += to_heads
    return to_rows, to_relations


def _by_scores(
    asked: Asked,
    keys: Tensor,
    recipe: Recipe,
    contest: Contest,
    entities: int,
    rng: np.random.Generator,
) -> list[tuple[Tensor, Tensor]]:
    """Scores, each with the loss's gradient by it.

    A question's columns are its answer, its own negatives, and the shared candidates. One with
    several answers has only the last, among which those are.
    """
    count, first = len(contest.directed), len(keys) - len(contest.bias)
    exact = int(contest.own.shape[1] > 0)  # the columns for an answer
    own = np.column_stack([contest.answers, contest.own.clip(0)]) if exact else contest.own
    is_cheap = asked.is_one_product(keys) and len(contest.bias) > 0
    with torch.set_grad_enabled(is_cheap):
        parts = [asked.against_own(keys, own)] if exact else []
        parts += [asked.against(keys[first:])] if len(contest.bias) else []
        scores = torch.cat(parts, dim=1)

    columns = np.zeros(count, np.int64) if exact else contest.answers - first
    leaf, cells = scores.detach().requires_grad_(), (contest.owners, columns)
    usable = np.ones(scores.shape, np.float32)
    usable[:, exact : own.shape[1]] = contest.own >= 0
    usable[cells] = usable[contest.excluded[0], own.shape[1] + contest.excluded[1]] = 0
    owners, places = (beside(leaf, index) for index in cells)
    bias = beside(leaf, np.append(np.zeros(own.shape[1], np.float32), contest.bias))
    loss = recipe.loss_of(
        Scores(leaf[owners, places], owners, leaf, beside(leaf, usable), bias, entities)
    )
    (pulls,) = torch.autograd.grad(count * loss, leaf)
    if is_cheap:
        return [(scores, pulls)]

    # Going back through a costly comparison takes several times as long, so only a few pairs do.
    picked, weights = _sampled(pulls[:, exact:], COSTLY_DRAWS if exact else 2 * COSTLY_DRAWS, rng)
    picked, shared = picked + exact, picked + exact + first - own.shape[1]
    own_rows = beside(picked, own)
    if exact:
        private = own_rows.gather(1, picked.clamp(max=own.shape[1] - 1))
        shared = torch.where(picked < own.shape[1], private, shared)
    again = asked.against_own(keys, torch.cat([own_rows[:, :exact], shared], dim=1))
    return [(again, torch.cat([pulls[:, :exact], weights], dim=1))]


def _sampled(pulls: Tensor, draws: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Columns of each row, with weights that have the row as their expectation."""
    if pulls.shape[1] <= draws:
        return torch.arange(pulls.shape[1], device=pulls.device).expand(len(pulls), -1), pulls
    ends = pulls.abs().cumsum(dim=1)
    quantum = ends[:, -1:] / draws
    marks = rng.random((len(pulls), 1), np.float32) + np.arange(draws, dtype=np.float32)
    columns = torch.searchsorted(ends, beside(ends, marks) * quantum).clamp(max=ends.shape[1] - 1)
    return columns, pulls.gather(1, columns).sign() * quantum


def relation_choice(links: Ints, relations: int) -> Choice:
    """Each pair must also pick out its relation (Chen et al., 2021)."""
    nothing, no_bias = np.full(len(links), -1), np.zeros(relations, np.float32)
    excluded = np.stack([links[:, 1], nothing], axis=1)
    return Choice(2 * np.arange(len(links)), nothing, excluded, no_bias)


def relation_gradients(
    scorer: Scorer, choice: Choice, rows: Tensor, relations: Tensor, rng: np.random.Generator
) -> tuple[tuple[Tensor, ...], Tensor]:
    """The rows are those of `against_shared`, and the relations end with every forward one."""
    heads, tails = (rows[side : 2 * len(choice.answers) : 2].requires_grad_() for side in range(2))
    pairs = scorer.relation_query(heads, tails)
    picked = gradients(scorer.compare, pairs, relations, choice, rng)
    return torch.autograd.grad(pairs, (heads, tails), picked.queries), picked.rows
