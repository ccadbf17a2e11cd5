"""A network's settings: the user's, or else those that follow from the graph's size."""

from dataclasses import fields
from typing import Any

from pydantic import ValidationError

from kgplugin.models.networks import kinds
from kgplugin.options import TrainOptions, described
from kgplugin_connectors.errors import UsageError, suggestion

_OPTIONS = {"dim", "negatives", "seed", "epochs"}
_SPARSE = 3  # links for each entity
_VALUES_A_PASS = 1 << 28  # arcs * dim. A larger graph has its neighbours sampled.
_FANOUT = 10
_ENTITIES_AN_ANCHOR, _FEWEST_ANCHORS, _MOST_ANCHORS = 15, 100, 10_000
_MOST_CYCLES, _FEWEST_BASES = 400_000, 4


def given_settings(options: TrainOptions, defaults: dict[str, Any]) -> kinds.NetworkSettings:
    of_kind = kinds.NETWORKS[options.model]
    known = [field.name for field in fields(of_kind) if field.name not in {"kind", *_OPTIONS}]
    for name in options.settings.keys() - set(known):
        remedy = suggestion(name, known, f"It has {', '.join(known)}.")
        remedy = f"Use --{name}." if name in _OPTIONS else remedy
        raise UsageError(f"{options.model} has no setting {name!r}. {remedy}")
    chosen = {name: value for name, value in defaults.items() if name in {*known, *_OPTIONS}}
    chosen |= options.model_dump(include=_OPTIONS, exclude_none=True) | options.settings
    try:
        return of_kind(kind=options.model, **chosen)
    except ValidationError as error:
        raise UsageError(described(error.errors()[0], options.model)) from error


def choose_network(options: TrainOptions, links: int, entities: int) -> kinds.NetworkSettings:
    preset = kinds.PUBLISHED_TRANSFORMER if options.settings.get("preset") == "published" else {}
    usual = given_settings(options, preset)
    defaults: dict[str, Any] = preset | {
        "batch": min(usual.batch, max(32, links // 32)),
        "anchors": min(_MOST_ANCHORS, max(_FEWEST_ANCHORS, entities // _ENTITIES_AN_ANCHOR)),
        "fanout": _FANOUT if 2 * links * usual.dim > _VALUES_A_PASS else 0,
    }
    if isinstance(usual, kinds.NbfNetSettings) and links < _SPARSE * entities:
        defaults["layers"] = 6
    if isinstance(usual, kinds.CbgnnSettings):
        defaults["bases"] = min(usual.bases, max(_FEWEST_BASES, _MOST_CYCLES // links))
    if isinstance(usual, kinds.TransformerSettings) and (
        usual.width % usual.heads or usual.dim % 2
    ):
        raise UsageError(f"--dim must be even, and width a multiple of the {usual.heads} heads.")
    chosen = dict(vars(given_settings(options, defaults)))
    chosen |= {name: min(chosen[name], entities) for name in {"anchors", "negatives"} & {*chosen}}
    return type(usual)(**chosen)
