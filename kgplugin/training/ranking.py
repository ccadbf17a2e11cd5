"""Fits the ranker: to put hidden links first on their shortlists, and to know their odds."""

from dataclasses import dataclass
from time import monotonic

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from kgplugin.arrays import Doubles, Floats, Ints
from kgplugin.models.ranker import INPUTS, Ranker
from kgplugin.models.rules.evidence import END, PAIR, SURPRISE, SURPRISE_SCALE
from kgplugin.training.budget import Budget
from kgplugin.training.examples import Examples
from kgplugin.training.optimiser import adam_step

_UNITS, _DROPOUT = 64, 0.1
_TRUE, _IDLE, _RIVALS = 128, 32, 48  # a batch: hidden links, questions without one, answers to each
_OWN_LINEAR = 0.3  # a relation's own linear weights learn more slowly than the shared ones
_LENIENCY = 0.2  # links that nothing foretells weigh less than under cross entropy
_ODDS_WEIGHT = 0.3
_HEAVIEST_IDLE = 200
_FEWEST_STEPS, _USUAL_STEPS, _EPOCHS = 20, 300, 5


@dataclass(frozen=True)
class Network:
    """The ranker as it is trained: each relation departs from weights that all share."""

    means: Floats
    scales: Floats
    weights: dict[str, Tensor]

    @classmethod
    def new(
        cls, examples: Examples, relations: int, logit: float, rng: np.random.Generator
    ) -> "Network":
        """One that gives an ordinary link about that logit."""
        shapes = {
            "bias": (_UNITS,),
            "output": (_UNITS,),
            "linear": (INPUTS,),
            "own_bias": (relations, _UNITS),
            "own_linear": (relations, INPUTS + 1),
        }
        weights = {name: torch.zeros(shape) for name, shape in shapes.items()}
        spread = rng.uniform(-1, 1, (INPUTS, _UNITS)) / np.sqrt(INPUTS)
        unseen = np.full(INPUTS, np.nan, np.float32)
        weights |= {"hidden": torch.tensor(spread).float(), "constant": torch.tensor(float(logit))}
        network = cls(unseen, unseen, weights).standardised(examples)
        network.weights["hidden"][np.isnan(network.means)] = 0
        # Few examples show that a second birthplace is unlikely, so the network starts out knowing.
        for column in (PAIR + SURPRISE, PAIR + END + SURPRISE):
            weight = np.nan_to_num(-1 / (SURPRISE_SCALE * network.scales[column]))
            network.weights["linear"][column] = float(weight)
        return network

    def standardised(self, examples: Examples) -> "Network":
        """Learns the scale of the inputs that it has not met before."""
        sample = examples.features[:: len(examples.features) // 50_000 + 1].astype(np.float32)
        means, scales = self.means.copy(), self.scales.copy()
        for column in np.flatnonzero(np.isnan(means)):
            if len(values := sample[:, column][~np.isnan(sample[:, column])]):
                means[column], scales[column] = values.mean(), 1 / (values.std() + 0.05)
        return Network(means, scales, self.weights)

    def scores(self, features: Floats, relations: Ints, kept: Floats) -> Tensor:
        """For [questions, answers, inputs], with only the `kept` units of each question."""
        weights, rows = self.weights, torch.from_numpy(relations)
        inputs = torch.from_numpy(features).float()
        inputs = inputs.sub_(torch.tensor(self.means)).mul_(torch.tensor(self.scales)).nan_to_num_()
        biases = weights["bias"] + weights["own_bias"].index_select(0, rows)
        units = (inputs @ weights["hidden"] + biases[:, None]).relu_()
        linear = self._linear(weights["own_linear"].index_select(0, rows))
        output = weights["output"] * torch.from_numpy(kept)
        scores = units.bmm(output[:, :, None]) + inputs.bmm(linear[:, :-1, None])
        return scores[:, :, 0] + linear[:, -1:]

    def _linear(self, own: Tensor) -> Tensor:
        shared = [self.weights["linear"], self.weights["constant"][None]]
        return torch.cat(shared) + _OWN_LINEAR * own

    def ranker(self) -> Ranker:
        weights = self.weights
        tensors = (
            weights["hidden"],
            weights["output"],
            weights["bias"] + weights["own_bias"],
            self._linear(weights["own_linear"]),
        )
        return Ranker(self.means, self.scales, *(tensor.numpy() for tensor in tensors))


def mean_of(networks: list[Network]) -> Network:
    """Networks that were tuned from one start lie close enough to be averaged."""
    first = networks[0]
    weights = {k: torch.stack([n.weights[k] for n in networks]).mean(0) for k in first.weights}
    return Network(first.means, first.scales, weights)


@dataclass(frozen=True)
class Schedule:
    """Fewer examples are gone over more often, and pulled harder back to the starting weights."""

    rate: float
    most_epochs: int
    least_pull: float
    pull_for_one: float  # example

    def steps(self, examples: int) -> int:
        return max(
            min(_USUAL_STEPS, self.most_epochs * examples // _TRUE + 1), _EPOCHS * examples // _TRUE
        )

    def pull(self, examples: int) -> float:
        return self.least_pull + self.pull_for_one / examples


FIRST_FIT, TUNING = Schedule(0.01, 32, 0.1, 1000), Schedule(0.005, 24, 0.3, 3300)


def fit(
    start: Network,
    examples: Examples,
    true: Ints,
    emphasis: Doubles,
    schedule: Schedule,
    rng: np.random.Generator,
    budget: Budget,
) -> Network:
    """Learns from the labelled rows `true`. Each relation's questions weigh as its `emphasis`."""
    if not len(true) or examples.labels.all():
        return start
    weights = {name: tensor.clone().requires_grad_() for name, tensor in start.weights.items()}
    network, batches = (
        Network(start.means, start.scales, weights),
        _Batches(examples, true, emphasis),
    )
    optimiser = _Adam(list(weights.values()), list(start.weights.values()))
    began, allowed, step, done = monotonic(), budget.left + 1e-9, 0, 0.0
    while done < 1:
        rate = schedule.rate * min(10 * done + 0.05, (1 - done) / 0.9)
        optimiser.step(batches.loss(network, rng), rate, min(1, rate * schedule.pull(len(true))))
        step += 1
        done = max(
            step / schedule.steps(len(true)),
            min(step / _FEWEST_STEPS, (monotonic() - began) / allowed),
        )
    return Network(start.means, start.scales, {k: tensor.detach() for k, tensor in weights.items()})


class _Adam:
    """Decays towards the anchors."""

    def __init__(self, weights: list[Tensor], anchors: list[Tensor]) -> None:
        self._weights, self._anchors, self._steps = weights, anchors, 0
        self._means, self._squares = ([torch.zeros_like(w) for w in weights] for _ in range(2))

    def step(self, loss: Tensor, rate: float, pull: float) -> None:
        gradients = torch.autograd.grad(loss, self._weights)
        self._steps += 1
        for weight, anchor, mean, square, gradient in zip(
            self._weights, self._anchors, self._means, self._squares, gradients, strict=True
        ):
            adam_step(weight.data, gradient, mean, square, self._steps, rate)
            weight.data.lerp_(anchor, pull)


class _Batches:
    def __init__(self, examples: Examples, true: Ints, emphasis: Doubles) -> None:
        self._examples, self._true = examples, true
        relations, weights = examples.directed // 2, examples.weights
        self._found = np.bincount(examples.owners[examples.labels], minlength=len(weights))
        self._idle = np.flatnonzero(self._found == 0)
        asked = relations[examples.owners[true]]
        self._odds = emphasis[asked].cumsum() / emphasis[asked].sum()
        # An idle question counts against the hidden links of its relation that were drawn.
        sampling = np.ones(len(emphasis))
        sampling[asked] = weights[examples.owners[true]]
        idle = (weights / sampling[relations]).clip(max=_HEAVIEST_IDLE) * emphasis[relations]
        labelled = (emphasis[relations] * self._found).sum()
        self._idle_weights = idle * len(self._idle) / labelled * _TRUE / _IDLE

    def loss(self, network: Network, rng: np.random.Generator) -> Tensor:
        examples, (starts, false) = self._examples, self._examples.false
        true = self._true[self._odds.searchsorted(rng.random(_TRUE)).clip(max=len(self._true) - 1)]
        idle = rng.choice(self._idle, _IDLE if len(self._idle) else 0)
        asked = np.append(examples.owners[true], idle)
        counts = (starts[asked + 1] - starts[asked])[:, None]
        stride = np.maximum(1, counts / _RIVALS)
        places = ((np.arange(_RIVALS) + rng.random((len(asked), 1))) * stride).astype(np.int64)
        rivals = false.take(starts[asked, None] + places, mode="clip")
        rows = np.column_stack([np.append(true, rivals[_TRUE:, 0]), rivals])
        kept = (rng.random((len(asked), _UNITS)) > _DROPOUT).astype(np.float32)
        kept /= 1 - _DROPOUT
        scores = network.scores(
            examples.features.take(rows, 0), examples.directed[asked] // 2, kept
        )

        stands_for, shares, visible, offsets = (
            torch.from_numpy(array).float()
            for array in (
                (places < counts) * stride,
                np.append(1 / self._found[asked[:_TRUE]], self._idle_weights[idle]),
                examples.visible[asked, None],
                examples.offsets[asked, None],
            )
        )
        # Padding must weigh exactly nothing: Intel's CPUs crawl on tiny gradients.
        gaps = scores[:_TRUE, 1:] - scores[:_TRUE, :1] + stands_for[:_TRUE].log().clamp(min=-1e4)
        order = -(_LENIENCY * logsigmoid(-gaps.logsumexp(1))).exp().sum() / _LENIENCY
        logits = scores + offsets
        unlabelled = (1 + 1e-6 - visible * logits[:, 1:].sigmoid()).log() * stands_for
        odds = -logsigmoid(logits[:_TRUE, 0]).sum() - unlabelled.sum(1) @ shares
        loss: Tensor = (order + _ODDS_WEIGHT * odds) / _TRUE
        return loss
