"""Penalties on the rows of a batch. Each gives one number for a row."""

from math import lgamma, log, pi

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from kgplugin.training.recipe import Recipe

_SLACK = 1e-5


def n3(rows: Tensor, is_complex: bool) -> Tensor:
    return rows.reshape(len(rows), -1, 1 + is_complex).square().sum(dim=2).pow(1.5).sum(dim=1)


def lp(rows: Tensor, power: float, normalise: bool) -> Tensor:
    """If normalised, over the norm that a standard normal vector can expect."""
    log_moment = power / 2 * log(2) + lgamma((power + 1) / 2) - log(pi) / 2
    usual = torch.tensor((log(rows.shape[1]) + log_moment) / power).exp() if normalise else 1
    norms: Tensor = rows.norm(power, dim=1) / usual
    return norms


def power_sum(rows: Tensor, power: float, normalise: bool) -> Tensor:
    return rows.abs().pow(power).sum(dim=1) / (rows.shape[1] if normalise else 1)


def transh(rows: Tensor, are_relations: bool) -> Tensor:
    if are_relations:
        normals, shifts = rows.chunk(2, dim=1)
        return (cosine_similarity(normals, shifts).square() - _SLACK).relu()
    return (rows.square().sum(dim=1) - 1).relu()


def penalties(recipe: Recipe, rows: Tensor, is_complex: bool, are_relations: bool) -> list[Tensor]:
    shape, found = (recipe.power, recipe.normalise), []
    if recipe.n3:
        found.append(recipe.n3 * n3(rows, is_complex))
    if recipe.lp:
        found.append(recipe.lp * lp(rows, *shape))
    if recipe.powersum:
        found.append(recipe.powersum * power_sum(rows, *shape))
    if recipe.transh:
        found.append(recipe.transh * transh(rows, are_relations))
    return found
