"""Query2Box's distance from boxes to entities. A box without width gives GQE's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Floats, chunks
from kgplugin.compiled import compiled
from kgplugin.threads import in_threads

INSIDE = 0.02  # the weight of the distance within a box
_DRAWS = 24
_ENTITIES_IN_CACHE, _QUERIES_A_TASK = 32, 128


def box_distance(centres: Tensor, offsets: Tensor, entities: Tensor) -> Tensor:
    """|max(gap - offset, 0)| + INSIDE * |min(gap, offset)|, over the last axis."""
    gaps = (entities - centres).abs()
    return (gaps - (1 - INSIDE) * torch.minimum(gaps, offsets)).sum(dim=-1)


def box_distances(
    centres: Tensor, offsets: Tensor, entities: Tensor, draws: int = _DRAWS
) -> Tensor:
    """[boxes, entities]. On a CPU, a box's small gradients are sampled with `draws`, unbiased."""
    if centres.is_cpu:
        tensors = (tensor.contiguous() for tensor in (centres, offsets, entities))
        distances: Tensor = _Fused.apply(*tensors, draws)
        return distances
    parts = chunks(len(centres), entities.numel() // 16)
    return torch.cat([box_distance(centres[p, None], offsets[p, None], entities) for p in parts])


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *given: Any) -> Tensor:
        *tensors, context.draws = given
        context.save_for_backward(*tensors)
        centres, offsets, entities = (tensor.detach().numpy() for tensor in tensors)
        distances = np.empty((len(centres), len(entities)), np.float32)

        def fill(part: slice) -> None:
            _distances(centres[part], offsets[part], entities, distances[part])

        list(in_threads(fill, list(chunks(len(centres), 1, _QUERIES_A_TASK)), has_products=False))
        return torch.from_numpy(distances)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        arrays = tuple(tensor.detach().numpy() for tensor in context.saved_tensors)
        sums, pulls = tuple(map(np.zeros_like, arrays)), gradients[0].contiguous().numpy()
        given: list[Any] = [*arrays, pulls, torch.rand(len(pulls)).numpy(), context.draws, *sums]
        _gradients(*given)
        return *map(torch.from_numpy, sums), None


@compiled()
def _distances(centres: Floats, offsets: Floats, entities: Floats, distances: Floats) -> None:
    discount = np.float32(1 - INSIDE)
    for first in range(0, len(entities), _ENTITIES_IN_CACHE):
        for box in range(len(centres)):
            centre, offset = centres[box], offsets[box]
            for row in range(first, min(len(entities), first + _ENTITIES_IN_CACHE)):
                entity, total = entities[row], np.float32(0)
                for k in range(len(centre)):
                    gap = abs(entity[k] - centre[k])
                    total += gap - discount * (gap if gap < offset[k] else offset[k])
                distances[box, row] = total


@compiled()
def _gradients(
    centres: Floats,
    offsets: Floats,
    entities: Floats,
    pulls: Floats,
    phases: Floats,
    draws: int,
    to_centres: Floats,
    to_offsets: Floats,
    to_entities: Floats,
) -> None:
    inside, zero = np.float32(INSIDE), np.float32(0)
    for box in range(len(centres)):
        centre, offset, to_centre, to_offset = (
            centres[box],
            offsets[box],
            to_centres[box],
            to_offsets[box],
        )
        least = np.abs(pulls[box]).sum() / draws
        owed = phases[box] * least
        for row in range(len(entities)):
            pull = pulls[box, row]
            if abs(pull) <= least:
                owed += abs(pull)
                if owed <= least:
                    continue
                owed, pull = owed - least, np.float32(least if pull > 0 else -least)
            entity, to_entity = entities[row], to_entities[row]
            for k in range(len(centre)):
                gap = entity[k] - centre[k]
                is_out = abs(gap) >= offset[k]
                moved = (pull if gap > 0 else -pull) * (np.float32(1) if is_out else inside)
                to_entity[k] += moved
                to_centre[k] -= moved
                to_offset[k] -= pull - pull * inside if is_out else zero
