"""Cross entropy of each query's answer against candidates shared by the batch."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Floats, Ints, chunks
from kgplugin.models.scorers.comparisons import Comparison, dot, euclidean
from kgplugin.models.scorers.vectors import sent
from kgplugin.training import kernels

DRAWS = 16
_IN_CACHE, _FEWEST_A_PART = 1 << 18, 128  # scores and queries of a thread at a time
_MOST_PARTS = 16  # each part keeps its own copy of the candidates' gradient


@dataclass(frozen=True)
class Choice:
    """Which rows compete for each query. The candidates are the last `len(bias)` rows.

    Queries 2k and 2k + 1 may share answer and decoy rows with each other, but with no other.
    """

    answers: Ints
    decoys: Ints  # a wrong row of the query's own, or -1
    excluded: Ints  # [queries, 2]: the candidates that repeat the answer and the decoy, or -1
    bias: Floats  # minus the log of each candidate's chance of being sampled


@dataclass(frozen=True)
class Gradients:
    loss: Tensor
    queries: Tensor
    rows: Tensor


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16; emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def in_bfloat16(device: torch.device, wanted: bool) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16) if wanted else nullcontext()


def gradients(
    compare: Comparison, queries: Tensor, rows: Tensor, choice: Choice, rng: np.random.Generator
) -> Gradients:
    """The summed loss and its gradients, by the fastest route that the comparison allows."""
    # A distance is a small difference of large products, which bfloat16 would round away.
    bfloat16 = compare is dot and has_bfloat16(queries.device)
    if queries.is_cpu and compare in (dot, euclidean):
        return sampled_gradients(compare, queries, rows, choice, rng, bfloat16, DRAWS)
    return exact_gradients(compare, queries, rows, choice, bfloat16)


def exact_gradients(
    compare: Comparison, queries: Tensor, rows: Tensor, choice: Choice, bfloat16: bool
) -> Gradients:
    """Any comparison on any device, by autograd."""
    device = queries.device
    answers, decoys, excluded, bias = (sent(array, device) for array in vars(choice).values())
    queries, rows = queries.detach().requires_grad_(), rows.detach().requires_grad_()
    own = torch.stack([answers, decoys], dim=1)
    scores = compare(queries[:, None], rows[own])[:, 0].masked_fill(own < 0, -torch.inf)
    with in_bfloat16(device, bfloat16):
        rivals = compare(queries, rows[len(rows) - len(bias) :]) + bias
    repeats = (torch.arange(len(bias), device=device) == excluded[:, :, None]).any(dim=1)
    logits = torch.cat([scores, rivals.masked_fill(repeats, -torch.inf)], dim=1)
    loss = -logits.log_softmax(dim=1)[:, 0].sum()
    return Gradients(loss.detach(), *torch.autograd.grad(loss, (queries, rows)))


def sampled_gradients(
    compare: Comparison,
    queries: Tensor,
    rows: Tensor,
    choice: Choice,
    rng: np.random.Generator,
    bfloat16: bool,
    draws: int,
) -> Gradients:
    """The exact loss and an unbiased gradient, with one matrix product in place of three.

    Nearly all of a softmax's mass lies on a few candidates. A candidate with at least
    1/draws of the wrong mass gets its exact gradient; the others are sampled in proportion.
    """
    queries, rows = queries.detach().contiguous(), rows.detach().contiguous()
    width = len(choice.bias)
    first = len(rows) - width
    candidates = rows[first:]
    lengths = candidates.square().sum(1) if compare is euclidean else torch.empty(0)
    parts = min(torch.get_num_threads(), _MOST_PARTS)
    to_queries, to_rows = torch.empty_like(queries), torch.zeros_like(rows)
    to_candidates = torch.zeros(parts, *candidates.shape)
    losses = np.empty(len(queries), np.float32)
    phases = rng.random(len(queries), np.float32)
    factors = (queries.bfloat16(), candidates.bfloat16()) if bfloat16 else (queries, candidates)
    stored = torch.int16 if bfloat16 else queries.dtype  # NumPy has no bfloat16
    for chunk in chunks(len(queries), width, parts * max(_FEWEST_A_PART, _IN_CACHE // width)):
        bounds = np.arange(parts + 1) * (chunk.stop - chunk.start) // parts
        bounds[1:-1] += (chunk.start + bounds[1:-1]) % 2  # a pair of queries stays on one thread
        kernels.softmax_rows(
            dot(factors[0][chunk], factors[1]).view(stored).numpy(),
            queries[chunk].numpy(),
            rows.numpy(),
            choice.answers[chunk],
            choice.decoys[chunk],
            choice.excluded[chunk],
            choice.bias,
            lengths.numpy(),
            phases[chunk],
            draws,
            bounds,
            to_queries[chunk].numpy(),
            to_rows.numpy(),
            to_candidates.numpy(),
            losses[chunk],
        )
    torch.sum(to_candidates, dim=0, out=to_rows[first:])
    return Gradients(torch.tensor(losses.sum()), to_queries, to_rows)
