"""Attention along a graph's edges: each token attends to itself and to those that point at it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Floats, Ints
from kgplugin.compiled import compiled
from kgplugin.models.networks.network import rows_of
from kgplugin.models.scorers.vectors import beside


def attend(parts: Tensor, starts: Ints, sources: Ints) -> Tensor:
    """`parts` is [tokens, query key value, heads, width]. Token n hears sources[starts[n]:...]."""
    if parts.is_cpu:
        mixed: Tensor = _Fused.apply(parts.contiguous(), starts, sources)
        return mixed
    return attend_by_indexing(parts, starts, sources)


def attend_by_indexing(parts: Tensor, starts: Ints, sources: Ints) -> Tensor:
    owners = beside(parts, np.arange(len(parts)).repeat(np.diff(starts)))
    queries, (keys, values) = parts[:, 0], rows_of(parts[:, 1:], sources).unbind(1)
    logits = (queries[owners] * keys).sum(dim=2) * parts.shape[3] ** -0.5
    peaks = torch.zeros_like(queries[..., 0]).scatter_reduce(
        0, owners[:, None].expand_as(logits), logits.detach(), "amax", include_self=False
    )
    weights = (logits - peaks[owners]).exp()
    totals = torch.zeros_like(peaks).index_add(0, owners, weights)
    mixed = torch.zeros_like(queries).index_add(0, owners, weights[..., None] * values)
    return mixed / totals[..., None]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, parts: Tensor, starts: Ints, sources: Ints) -> Tensor:
        mixed, weights = _mix(parts.detach().numpy(), starts, sources)
        context.save_for_backward(parts)
        context.edges = starts, sources, weights
        return torch.from_numpy(mixed)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        parts, pulls = context.saved_tensors[0].detach().numpy(), gradients[0].contiguous().numpy()
        starts, sources, weights = context.edges
        return torch.from_numpy(_gradients(parts, starts, sources, weights, pulls)), None, None


@compiled()
def _mix(parts: Floats, starts: Ints, sources: Ints) -> tuple[Floats, Floats]:
    tokens, _, heads, width = parts.shape
    mixed = np.zeros((tokens, heads, width), np.float32)
    weights, scale = np.empty((len(sources), heads), np.float32), np.float32(width**-0.5)
    for token in range(tokens):
        edges = range(starts[token], starts[token + 1])
        for head in range(heads):
            peak, total = np.float32(-1e30), np.float32(0)
            for edge in edges:
                source, logit = sources[edge], np.float32(0)
                for k in range(width):
                    logit += parts[token, 0, head, k] * parts[source, 1, head, k]
                weights[edge, head], peak = logit, max(peak, logit)
            for edge in edges:
                weights[edge, head] = np.exp((weights[edge, head] - peak) * scale)
                total += weights[edge, head]
            for edge in edges:
                source, weight = sources[edge], weights[edge, head] / total
                weights[edge, head] = weight
                for k in range(width):
                    mixed[token, head, k] += weight * parts[source, 2, head, k]
    return mixed, weights


@compiled()
def _gradients(
    parts: Floats, starts: Ints, sources: Ints, weights: Floats, pulls: Floats
) -> Floats:
    tokens, _, heads, width = parts.shape
    sums, along = np.zeros_like(parts), np.empty(len(sources), np.float32)
    scale = np.float32(width**-0.5)
    for token in range(tokens):
        edges = range(starts[token], starts[token + 1])
        for head in range(heads):
            pull, mean = pulls[token, head], np.float32(0)
            for edge in edges:
                value, to_value = parts[sources[edge], 2, head], sums[sources[edge], 2, head]
                weight, product = weights[edge, head], np.float32(0)
                for k in range(width):
                    product += pull[k] * value[k]
                    to_value[k] += weight * pull[k]
                along[edge], mean = product, mean + weight * product
            query, to_query = parts[token, 0, head], sums[token, 0, head]
            for edge in edges:
                key, to_key = parts[sources[edge], 1, head], sums[sources[edge], 1, head]
                moved = scale * weights[edge, head] * (along[edge] - mean)
                for k in range(width):
                    to_query[k] += moved * key[k]
                for k in range(width):
                    to_key[k] += moved * query[k]
    return sums
