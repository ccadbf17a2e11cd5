"""torch's own optimisers and schedules, for a recipe that names them."""

from collections.abc import Sequence
from contextlib import suppress
from inspect import signature
from typing import Any

import torch
from torch import Tensor

from kgplugin.training.recipe import Recipe, chosen_among
from kgplugin_connectors.errors import UsageError

_UNFIT = {  # they need closures, sparse gradients, a metric, or objects for arguments
    *("optimizer", "lbfgs", "sparseadam", "muon", "lrscheduler", "reducelronplateau"),
    *("chainedscheduler", "sequentiallr", "lambdalr", "multiplicativelr"),
}
_STATE = "optimiser."


def _class(recipe: Recipe, part: str) -> Any:
    module = torch.optim if part == "optimiser" else torch.optim.lr_scheduler
    classes = {
        name.lower().removesuffix("lr"): member
        for name in module.__all__
        if isinstance(member := getattr(module, name), type) and name.lower() not in _UNFIT
    }
    return classes[chosen_among(part, getattr(recipe, part), classes, "lr")]


def _built(recipe: Recipe, part: str, target: Any, **fixed: Any) -> Any:
    cls = _class(recipe, part)
    spelt = {name.lower(): name for name in list(signature(cls).parameters)[1:] if name != "lr"}
    given = {spelt.get(n.lower(), n): value for n, value in recipe.arguments_of(part).items()}
    try:
        return cls(target, **fixed, **given)
    except (TypeError, ValueError, RuntimeError, AssertionError, ArithmeticError) as error:
        raise UsageError(
            f"torch refuses the {part} {cls.__name__}: {str(error).rstrip('.')}. Set its "
            f"arguments as {part}.NAME, among {', '.join(spelt.values())}."
        ) from error


def usual_rate(recipe: Recipe) -> float:
    return float(signature(_class(recipe, "optimiser")).parameters["lr"].default)


class Schedule:
    """The share of the rate to use, which changes with each epoch."""

    def __init__(self, recipe: Recipe, rate: float) -> None:
        self._rate, self._epoch, self._schedule = rate, 0, None
        if recipe.schedule and rate:
            self._idle = torch.optim.SGD([torch.zeros(1)], rate)
            self._schedule = _built(recipe, "schedule", self._idle)
            self._idle.step()

    def share(self, epoch: int) -> float:
        if self._schedule is None:
            return 1
        for _ in range(self._epoch, epoch):
            with suppress(ValueError):  # a schedule that has ended stays at its last rate
                self._schedule.step()
        self._epoch = max(self._epoch, epoch)
        return max(0, float(self._idle.param_groups[0]["lr"])) / self._rate


class TorchOptimiser:
    """It keeps its state in `tensors`, and so in checkpoints."""

    def __init__(self, recipe: Recipe, weights: Sequence[Tensor], tensors: dict[str, Tensor]):
        self._weights, self._tensors = weights, tensors
        self._optimiser = _built(recipe, "optimiser", weights)
        for name, tensor in tensors.items():
            if name.startswith(_STATE):
                place, key = name.removeprefix(_STATE).split(".")
                self._optimiser.state[weights[int(place)]][key] = tensor

    def step(self, gradients: Sequence[Tensor | None], rate: float) -> None:
        for weights, gradient in zip(self._weights, gradients, strict=True):
            weights.grad = gradient
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        self._optimiser.zero_grad()
        for place, weights in enumerate(self._weights):
            state = self._optimiser.state[weights].items()
            self._tensors |= {f"{_STATE}{place}.{key}": tensor for key, tensor in state}


def check_optimising(recipe: Recipe) -> None:
    """Takes a step, since torch finds some faults only then."""
    try:
        Schedule(recipe, 1).share(2)
        if recipe.optimiser:
            TorchOptimiser(recipe, [torch.ones(2, 2)], {}).step([torch.ones(2, 2)], 0.1)
    except (TypeError, ValueError, RuntimeError, AssertionError, ArithmeticError) as error:
        raise UsageError(
            f"torch cannot use the optimiser's or the schedule's arguments: {error}. Correct them."
        ) from error
