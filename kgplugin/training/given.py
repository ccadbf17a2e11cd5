"""Sorts what `--set` gives into a kind's own settings, its scorer's, and the recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from kgplugin.models.scorers import scorer_class
from kgplugin.options import TrainOptions, described
from kgplugin.training.recipe import NAMES, OPTIMISING, Recipe, check_recipe, spelt_out
from kgplugin.training.torch_optimisers import check_optimising
from kgplugin_connectors.errors import UsageError, suggestion

Built = TypeVar("Built")

OPTIONS = {"dim", "negatives", "seed", "epochs"}


@dataclass(frozen=True)
class Given:
    own: dict[str, Any]
    scoring: dict[str, Any]
    recipe: dict[str, Any]


def validated(kind: str, wanted: type[Built], given: Any) -> Built:
    try:
        return TypeAdapter(wanted).validate_python(given)
    except ValidationError as error:
        raise UsageError(described(error.errors()[0], kind)) from error


def sort_settings(options: TrainOptions, own: Iterable[str], scorer: str | None) -> Given:
    """A network's scorer has its settings after `scorer.`. Without one, only optimising applies."""
    kind, given = options.model, dict(options.settings)
    prefix, hints = "scorer." * (scorer != kind), scorer_class(scorer).settings() if scorer else {}
    known = [*own, *(prefix + name for name in hints), *(NAMES if scorer else OPTIMISING)]
    for name in hints.keys() & {*NAMES, *OPTIONS, "relation_weight"}:
        raise UsageError(f"The scorer's setting {name!r} is one of training's too. Rename it.")
    for name in given:
        if name not in known and not name.startswith(tuple(f"{part}." for part in OPTIMISING)):
            remedy = suggestion(name, known, f"It has {', '.join(dict.fromkeys(known))}.")
            remedy = f"Use --{name}." if name in OPTIONS else remedy
            raise UsageError(f"{kind} has no setting {name!r}. {remedy}")
    scoring = {
        name: validated(f"{kind}: {name}", hint, given.pop(spelt))
        for name, hint in hints.items()
        if (spelt := prefix + name) in given
    }
    for name in [name for name in hints if name not in scoring]:
        if not hasattr(its := scorer_class(scorer or kind), name):
            raise UsageError(f"{kind} has no default for {name}. Give --set {prefix}{name}=VALUE.")
        scoring[name] = getattr(its, name)
    kinds_own = {name: given.pop(name) for name in own if name in given}
    recipe = validated(kind, Recipe, given := spelt_out(given))
    check_recipe(recipe, scorer, bool(options.negatives))
    check_optimising(recipe)
    return Given(kinds_own, scoring, {name: getattr(recipe, name) for name in given})
