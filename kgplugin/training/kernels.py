"""The CPU's inner loops of a training step. `softmax` and `optimiser` hold their torch forms."""

from typing import Any

import numpy as np
from numba import prange

from kgplugin.arrays import Floats, Ints
from kgplugin.compiled import compiled
from kgplugin.models.scorers.comparisons import SMALLEST_SQUARED_DISTANCE

ADAGRAD_EPSILON = 1e-10
_BLOCK = 32  # probabilities are summed in blocks, so that sampling skips most of them
_ZERO, _ONE, _TWO = np.float32(0), np.float32(1), np.float32(2)
_NEGLIGIBLE = np.float32(100)  # a logit this far below the answer's has no weight
_TINY = np.float32(SMALLEST_SQUARED_DISTANCE)


@compiled(inline="always")
def _exp(x: Any) -> Any:
    """exp(x) for x <= 0 within 5e-6, in a form that vectorises, which libm's does not."""
    power = max(x * np.float32(1.44269504), np.float32(-60))
    whole = np.int32(power - np.float32(0.5))
    rest = power - np.float32(whole)
    series = np.float32(0.00957010) * rest + np.float32(0.05591786)
    series = (series * rest + np.float32(0.24024745)) * rest + np.float32(0.69312181)
    scale = np.int32((whole + np.int32(127)) << np.int32(23)).view(np.float32)
    return (series * rest + np.float32(0.99999926)) * scale


@compiled(inline="always")
def _widened(number: Any) -> Any:
    """A float32 as it is, or from the bits of a bfloat16."""
    if isinstance(number, np.int16):
        return np.int32(np.int32(number) << np.int32(16)).view(np.float32)
    return np.float32(number)


@compiled()
def _inner(a: Floats, b: Floats) -> Any:
    total = _ZERO
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@compiled()
def _distance(a: Floats, b: Floats) -> Any:
    total = _ZERO
    for k in range(len(a)):
        total += (a[k] - b[k]) * (a[k] - b[k])
    return np.sqrt(max(total, _TINY))


@compiled()
def _exponentiate(logits: Floats, floor: Any, sums: Floats) -> Any:
    """Turns logits into exp(logit - peak), sums them by block, and returns the peak."""
    # The highest float is found among its bits: an integer maximum vectorises.
    bits = np.int32(0)
    for j in range(len(logits)):
        bits = np.int32(max(bits, np.float32(logits[j] - floor).view(np.int32)))
    peak = floor + np.int32(bits).view(np.float32)
    for j in range(len(logits)):
        logits[j] = _exp(logits[j] - peak)
    for block in range(len(sums)):
        part = logits[block * _BLOCK : (block + 1) * _BLOCK]
        total = _ZERO
        for j in range(_BLOCK):
            total += part[j]
        sums[block] = total
    return peak


@compiled()
def _draw(
    weights: Floats, sums: Floats, quantum: Any, phase: Any, columns: Ints, drawn: Floats
) -> int:
    """Systematic sampling: rounds each weight to a multiple of the quantum, without bias."""
    count = 0
    ahead = phase * quantum
    for block in range(len(sums)):
        if sums[block] <= ahead:
            ahead -= sums[block]
            continue
        for j in range(block * _BLOCK, (block + 1) * _BLOCK):
            ahead -= weights[j]
            if ahead < 0:
                steps = np.ceil(-ahead / quantum)
                ahead += steps * quantum
                columns[count] = j
                drawn[count] = weights[j] if weights[j] >= quantum else quantum
                count += 1
    return count


@compiled()
def _exchange(weight: Any, query: Floats, row: Floats, to_query: Floats, to_row: Floats) -> None:
    for k in range(len(query)):
        to_query[k] += weight * row[k]
        to_row[k] += weight * query[k]


@compiled()
def _repel(weight: Any, query: Floats, row: Floats, to_query: Floats, to_row: Floats) -> None:
    for k in range(len(query)):
        push = weight * (row[k] - query[k])
        to_query[k] += push
        to_row[k] -= push


@compiled(parallel=True)
def softmax_rows(
    products: Any,
    queries: Floats,
    rows: Floats,
    answers: Ints,
    decoys: Ints,
    excluded: Ints,
    bias: Floats,
    lengths: Floats,
    phases: Floats,
    draws: int,
    bounds: Ints,
    to_queries: Floats,
    to_rows: Floats,
    to_candidates: Floats,
    losses: Floats,
) -> None:
    """Cross entropy and its gradients, from the products of queries and candidates.

    The candidates are the last rows. Their squared `lengths` turn products into distances;
    with none, a product is the score. `bounds` shares the queries out among the threads, and
    each thread adds to its own block of `to_candidates`.
    """
    width = products.shape[1]
    first = len(rows) - width
    by_distance = len(lengths) > 0
    padded = (width // _BLOCK + 1) * _BLOCK  # the decoy's place follows the candidates'
    for part in prange(len(bounds) - 1):
        weights, drawn = np.empty(padded, np.float32), np.empty(padded, np.float32)
        sums, columns = np.empty(padded // _BLOCK, np.float32), np.empty(padded, np.int64)
        distances = np.empty(padded, np.float32)
        for i in range(bounds[part], bounds[part + 1]):
            query, answer, product = queries[i], rows[answers[i]], products[i]
            if by_distance:
                length = _inner(query, query)
                for j in range(width):
                    square = length + lengths[j] - _TWO * _widened(product[j])
                    distances[j] = np.sqrt(max(square, _TINY))
                    weights[j] = bias[j] - distances[j]
                score = -_distance(query, answer)
            else:
                for j in range(width):
                    weights[j] = _widened(product[j]) + bias[j]
                score = _inner(query, answer)
            for j in range(width, padded):
                weights[j] = score - _NEGLIGIBLE
            for j in excluded[i]:
                if j >= 0:
                    weights[j] = score - _NEGLIGIBLE
            if decoys[i] >= 0 and by_distance:
                distances[width] = _distance(query, rows[decoys[i]])
                weights[width] = -distances[width]
            elif decoys[i] >= 0:
                weights[width] = _inner(query, rows[decoys[i]])

            peak = _exponentiate(weights, score, sums)
            wrong = _ZERO
            for block in range(len(sums)):
                wrong += sums[block]
            total = wrong + _exp(score - peak)
            losses[i] = np.log(total) + peak - score

            to_query = to_queries[i]
            for k in range(len(query)):
                to_query[k] = _ZERO
            if by_distance:
                _repel(wrong / total / score, query, answer, to_query, to_rows[answers[i]])
            else:
                _exchange(-wrong / total, query, answer, to_query, to_rows[answers[i]])
            quantum = wrong / np.float32(draws)
            for n in range(_draw(weights, sums, quantum, phases[i], columns, drawn)):
                j = columns[n]
                if j < width:
                    row, to_row = rows[first + j], to_candidates[part, j]
                elif j == width and decoys[i] >= 0:
                    row, to_row = rows[decoys[i]], to_rows[decoys[i]]
                else:
                    continue
                if by_distance:
                    _repel(drawn[n] / total / distances[j], query, row, to_query, to_row)
                else:
                    _exchange(drawn[n] / total, query, row, to_query, to_row)


@compiled(parallel=True)
def adagrad_rows(
    table: Floats,
    squares: Floats,
    ids: Ints,
    order: Ints,
    bounds: Ints,
    gradients: Floats,
    counts: Floats,
    n3: float,
    is_complex: bool,
    rate: float,
    parts: int,
) -> None:
    """Sums each row's gradients, adds N3's, and takes an Adagrad step, in one pass.

    `order` sorts `ids`, and `bounds` cuts it into runs of one id. The first ids pay N3, as often
    as `counts` says.
    """
    dim = table.shape[1]
    step, runs = np.float32(rate), len(bounds) - 1
    for part in prange(parts):
        for run in range(part * runs // parts, (part + 1) * runs // parts):
            use = order[bounds[run]]
            row, square, total = table[ids[use]], squares[ids[use]], gradients[use]
            uses = counts[use] if use < len(counts) else _ZERO
            for position in range(bounds[run] + 1, bounds[run + 1]):
                uses += counts[order[position]] if order[position] < len(counts) else _ZERO
                gradient = gradients[order[position]]
                for k in range(dim):
                    total[k] += gradient[k]
            pull = np.float32(3 * n3 * uses)
            if pull and is_complex:
                for k in range(dim // 2):
                    real, imaginary = row[2 * k], row[2 * k + 1]
                    modulus = pull * np.sqrt(real * real + imaginary * imaginary)
                    total[2 * k] += modulus * real
                    total[2 * k + 1] += modulus * imaginary
            elif pull:
                for k in range(dim):
                    total[k] += pull * abs(row[k]) * row[k]
            for k in range(dim):
                square[k] += total[k] * total[k]
                row[k] -= step * total[k] / np.sqrt(square[k] + np.float32(ADAGRAD_EPSILON))
