"""How a scorer is trained: its loss, negatives, regularisers and optimiser."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from inspect import signature
from typing import Annotated, Any

from torch import Tensor

from kgplugin.bounds import Within
from kgplugin.training.losses import LOSSES, Scores
from kgplugin_connectors.errors import UsageError, suggestion

Weight = Annotated[float, Within(ge=0, le=1000)]

OPTIMISING = ("optimiser", "schedule")  # each takes torch's own arguments after a dot
_OF_LOSSES = ("margin", "negative_margin", "temperature", "focus", "balance", "smoothing")
_OWN_NEGATIVES, _MOST_SCORES = 32, 1 << 24
_CHOICES = {
    "loss": list(LOSSES),
    "regime": ["shared", "slcwa", "lcwa", "1vsall"],
    "sampler": ["degree", "uniform", "bernoulli", "typed"],
}


@dataclass(frozen=True)
class Recipe:
    loss: str = "crossentropy"
    margin: Annotated[float, Within(ge=-1000, le=1000)] | None = None
    negative_margin: Annotated[float, Within(ge=-1000, le=1000)] | None = None
    temperature: Annotated[float, Within(gt=0, le=1000)] | None = None
    focus: Annotated[float, Within(ge=0, le=10)] | None = None
    balance: Annotated[float, Within(gt=0, lt=1)] | None = None
    smoothing: Annotated[float, Within(ge=0, lt=1)] | None = None
    regime: str = "shared"
    sampler: str | None = None
    filtered: bool = False
    n3: Weight = 0
    lp: Weight = 0
    powersum: Weight = 0
    transh: Weight = 0
    power: Annotated[float, Within(ge=1, le=10)] = 2
    normalise: bool = False
    optimiser: str | None = None
    schedule: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def _loss_settings(self) -> dict[str, float]:
        given = {name: getattr(self, name) for name in _OF_LOSSES}
        return {n: v for n, v in given.items() if v is not None and (v or n != "smoothing")}

    @property
    def is_softmax(self) -> bool:
        return self.loss == "crossentropy" and not self.smoothing

    @property
    def scores_everyone(self) -> bool:
        return self.regime in ("lcwa", "1vsall")

    @property
    def asks_both_ways(self) -> bool:
        return self.regime in ("shared", "1vsall")

    def loss_of(self, scores: Scores) -> Tensor:
        return LOSSES[self.loss](scores, **self._loss_settings)

    def arguments_of(self, part: str) -> dict[str, Any]:
        pairs = ((name.partition("."), value) for name, value in self.arguments.items())
        return {name: value for (owner, _, name), value in pairs if owner == part}


NAMES = [each.name for each in fields(Recipe) if each.name != "arguments"]


def sized(
    recipe: Recipe, given: int | None, usual: int, batch: int, entities: int
) -> tuple[int, int]:
    """The negatives, and a batch whose scores fit in memory."""
    usual = _OWN_NEGATIVES if recipe.regime == "slcwa" else usual
    negatives = entities if recipe.scores_everyone else min(given or usual, entities)
    return negatives, min(batch, max(2, _MOST_SCORES // negatives))


def chosen_among(setting: str, given: Any, known: Iterable[str], ending: str = "") -> str:
    """Letter case and punctuation do not matter, so PyKEEN's and torch's class names work too."""
    name, known = re.sub("[^a-z0-9]", "", str(given).lower()), list(known)
    if (name := name if name in known else name.removesuffix(ending)) not in known:
        remedy = suggestion(name, known, f"Choose one of {', '.join(known)}.")
        raise UsageError(f"There is no {setting} {given!r}. {remedy}")
    return name


def spelt_out(given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a Recipe, from the user's settings."""
    plain = {name: value for name, value in given.items() if "." not in name}
    for setting in plain.keys() & _CHOICES.keys():
        plain[setting] = chosen_among(setting, plain[setting], _CHOICES[setting], "loss")
    dotted = {name: value for name, value in given.items() if "." in name}
    return plain | ({"arguments": dotted} if dotted else {})


def check_recipe(recipe: Recipe, scorer: str | None, has_negatives: bool) -> None:
    """Refuses a combination that makes no sense."""
    for name in recipe._loss_settings:
        having = [loss for loss, its in LOSSES.items() if name in signature(its).parameters]
        if recipe.loss not in having:
            raise UsageError(
                f"The loss {recipe.loss} has no {name}. Leave that out, or set loss to one of "
                f"{', '.join(having)}."
            )
    refusals = {
        "The learning rate is the setting rate. Set that, and not optimiser.lr.": "lr"
        in map(str.lower, recipe.arguments_of("optimiser")),
        f"The regime {recipe.regime} scores every entity, and samples none. Leave out --negatives, "
        "sampler and filtered, or set regime=slcwa.": recipe.scores_everyone
        and (has_negatives or recipe.sampler or recipe.filtered),
        f"The sampler {recipe.sampler} draws for each link by itself. Set regime=slcwa too.": (
            recipe.sampler in ("bernoulli", "typed") and recipe.regime != "slcwa"
        ),
        "The regulariser transh keeps TransH's translations in their hyperplanes. Use it with "
        "that scorer, or leave it out.": recipe.transh and scorer != "transh",
        "power and normalise shape the regularisers lp and powersum. Give one of those a weight.": (
            (recipe.normalise or recipe.power != 2) and not (recipe.lp or recipe.powersum)
        ),
        **{
            f"{part}.{name} is an argument of the {part}, and none is named. Set {part} too.": (
                not getattr(recipe, part)
            )
            for part in OPTIMISING
            for name in recipe.arguments_of(part)
        },
    }
    for refusal, applies in refusals.items():
        if applies:
            raise UsageError(refusal)
