"""The losses, each a mean over the batch. A function's keywords are its settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import relu, softplus

_NEVER = -1e9


@dataclass(frozen=True)
class Scores:
    true: Tensor  # [links]
    owners: Tensor  # each link's question
    false: Tensor  # [questions, candidates]
    usable: Tensor  # 0 where a candidate is not to count, else 1
    bias: Tensor  # for each column, minus the log of its chance of being sampled
    entities: int

    @cached_property
    def offsets(self) -> Tensor:
        return (1 - self.usable).mul_(_NEVER).add_(self.bias)

    def of_each(self, values: Tensor) -> Tensor:
        """Sums a value of each link by question."""
        return values.new_zeros(len(self.false)).index_add(0, self.owners, values)

    def labels(self, smoothing: float) -> tuple[float, float]:
        return 1 - smoothing, smoothing / max(1, self.entities - 1)


def _mean(values: Tensor, usable: Tensor) -> Tensor:
    return (values * usable).sum() / usable.sum().clamp(min=1)


def cross_entropy(scores: Scores, smoothing: float = 0) -> Tensor:
    true, counts = scores.true, scores.of_each(torch.ones_like(scores.true))
    rest = (scores.false + scores.offsets).logsumexp(dim=1)
    peaks = rest.detach().scatter_reduce(0, scores.owners, true.detach(), "amax")
    totals = (rest - peaks).exp() + scores.of_each((true - peaks[scores.owners]).exp())
    target = scores.of_each(true) / counts
    if smoothing:
        weights = scores.usable * scores.bias.exp()
        everyone = scores.of_each(true) + (scores.false * weights).sum(dim=1)
        target = target.lerp(everyone / (counts + weights.sum(dim=1)), smoothing)
    return (totals.log() + peaks - target).mean()


def info_nce(
    scores: Scores, margin: float = 0.02, temperature: float = 0.05, smoothing: float = 0
) -> Tensor:
    true, false = (scores.true - margin) / temperature, scores.false / temperature
    return cross_entropy(replace(scores, true=true, false=false), smoothing)


def _pairwise(scores: Scores, margin: float, hinge: Callable[[Tensor], Tensor]) -> Tensor:
    false, usable = scores.false, scores.usable
    if len(scores.true) > len(false):
        false, usable = false.index_select(0, scores.owners), usable[scores.owners]
    return _mean(hinge(false + (margin - scores.true)[:, None]), usable)


def margin_ranking(scores: Scores, margin: float = 1) -> Tensor:
    return _pairwise(scores, margin, relu)


def soft_margin_ranking(scores: Scores, margin: float = 1) -> Tensor:
    return _pairwise(scores, margin, softplus)


def pairwise_logistic(scores: Scores) -> Tensor:
    return _pairwise(scores, 0, softplus)


def _pointwise(scores: Scores, smoothing: float, each: Callable[[Tensor, float], Tensor]) -> Tensor:
    yes, no = scores.labels(smoothing)
    total = each(scores.true, yes).sum() + (each(scores.false, no) * scores.usable).sum()
    return total / (len(scores.true) + scores.usable.sum())


def _bce(scores: Tensor, label: float) -> Tensor:
    return softplus(scores) - label * scores if label else softplus(scores)


def bce(scores: Scores, smoothing: float = 0) -> Tensor:
    return _pointwise(scores, smoothing, _bce)


def squared_error(scores: Scores, smoothing: float = 0) -> Tensor:
    return _pointwise(scores, smoothing, lambda score, label: (score - label).square())


def pointwise_hinge(scores: Scores, margin: float = 1, smoothing: float = 0) -> Tensor:
    return _pointwise(scores, smoothing, lambda s, label: relu(margin - (2 * label - 1) * s))


def soft_pointwise_hinge(scores: Scores, margin: float = 1, smoothing: float = 0) -> Tensor:
    return _pointwise(scores, smoothing, lambda s, label: softplus(margin - (2 * label - 1) * s))


def soft_plus(scores: Scores, smoothing: float = 0) -> Tensor:
    return soft_pointwise_hinge(scores, 0, smoothing)


def focal(
    scores: Scores, focus: float = 2, balance: float | None = None, smoothing: float = 0
) -> Tensor:
    def each(score: Tensor, label: float) -> Tensor:
        wrong = label + (1 - 2 * label) * score.sigmoid()
        weight = 1 if balance is None else balance * label + (1 - balance) * (1 - label)
        return weight * wrong.clamp(min=1e-12) ** focus * _bce(score, label)

    return _pointwise(scores, smoothing, each)


def double_margin(
    scores: Scores, margin: float = 1, negative_margin: float = 0, balance: float = 0.5
) -> Tensor:
    false = _mean(relu(negative_margin + scores.false), scores.usable)
    return balance * relu(margin - scores.true).mean() + (1 - balance) * false


def adversarial_bce(scores: Scores, temperature: float = 1, smoothing: float = 0) -> Tensor:
    """The hardest negatives weigh most, and no gradient flows through the weights."""
    yes, no = scores.labels(smoothing)
    weights = (scores.false.detach() / temperature + scores.offsets).softmax(dim=1) * scores.usable
    return (_bce(scores.true, yes).mean() + (weights * _bce(scores.false, no)).sum(1).mean()) / 2


def self_adversarial(scores: Scores, margin: float = 9, temperature: float = 1) -> Tensor:
    shifted = replace(scores, true=scores.true + margin, false=scores.false + margin)
    return adversarial_bce(shifted, temperature)


LOSSES: dict[str, Callable[..., Tensor]] = {
    "crossentropy": cross_entropy,
    "infonce": info_nce,
    "marginranking": margin_ranking,
    "softmarginranking": soft_margin_ranking,
    "pairwiselogistic": pairwise_logistic,
    "bcewithlogits": bce,
    "bceaftersigmoid": bce,
    "mse": squared_error,
    "pointwisehinge": pointwise_hinge,
    "softpointwisehinge": soft_pointwise_hinge,
    "softplus": soft_plus,
    "focal": focal,
    "doublemargin": double_margin,
    "nssa": self_adversarial,
    "adversarialbcewithlogits": adversarial_bce,
}
