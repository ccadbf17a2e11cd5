"""A network's settings: the user's, or else those that follow from the graph's size."""

from dataclasses import fields, replace
from typing import Any

from kgplugin.graph.descriptions import numeric_properties
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.catalogue import own_settings
from kgplugin.models.networks import kinds
from kgplugin.models.scorers import scorer_class
from kgplugin.models.sentences import chosen_encoder, open_encoder
from kgplugin.options import TrainOptions
from kgplugin.training.given import OPTIONS, sort_settings, validated
from kgplugin.training.recipe import Recipe, sized
from kgplugin.training.torch_optimisers import usual_rate
from kgplugin_connectors.errors import UsageError

_TUNED_TEXTS = 128  # links in a batch, and negatives: each passes through the encoder
_SPARSE = 3  # links for each entity
_VALUES_A_PASS = 1 << 28  # arcs * dim. A larger graph has its neighbours sampled.
_FANOUT = 10
_ENTITIES_AN_ANCHOR, _FEWEST_ANCHORS, _MOST_ANCHORS = 15, 100, 10_000
_MOST_CYCLES, _FEWEST_BASES = 400_000, 4


def given_settings(options: TrainOptions, defaults: dict[str, Any]) -> kinds.NetworkSettings:
    kind, of_kind = options.model, kinds.NETWORKS[options.model]
    scorer = getattr(of_kind, "scorer", None)
    scorer = scorer and str(options.settings.get("scorer", scorer))
    given, names = (
        sort_settings(options, own_settings(kind), scorer),
        {f.name for f in fields(of_kind)},
    )
    chosen = {name: value for name, value in defaults.items() if name in names}
    chosen["recipe"] = given.recipe
    if (recipe := Recipe(**given.recipe)).optimiser:
        chosen["rate"] = usual_rate(recipe)
        if "decay" in given.own:
            raise UsageError(
                "decay is the default optimiser's. Set optimiser.weight_decay instead."
            )
    if scorer:
        its = scorer_class(scorer)
        chosen["scoring"] = given.scoring
        chosen["dim"] = -(-min(of_kind.dim, max(8, its.widest)) // its.dim_step) * its.dim_step
    chosen |= options.model_dump(include=OPTIONS, exclude_none=True) | given.own
    return validated(kind, of_kind, chosen | {"kind": kind})


def reading_of(settings: kinds.NetworkSettings, graph: Snapshot) -> kinds.NetworkSettings:
    """With what follows from the graph's literals, or from the sentence encoder."""
    if isinstance(settings, kinds.LiteralSettings):
        return replace(settings, properties=numeric_properties(graph))
    if isinstance(settings, kinds.TextSettings):
        encoder = open_encoder(settings.encoder or chosen_encoder())
        width, tuned = encoder.sizes(settings.fine_tune)
        return replace(settings, encoder=encoder.name, text_width=width, tuned=tuned)
    return settings


def choose_network(options: TrainOptions, links: int, entities: int) -> kinds.NetworkSettings:
    preset = kinds.PUBLISHED_TRANSFORMER if options.settings.get("preset") == "published" else {}
    usual = given_settings(options, preset)
    defaults: dict[str, Any] = preset | {
        "batch": min(usual.batch, max(32, links // 32)),
        "anchors": min(_MOST_ANCHORS, max(_FEWEST_ANCHORS, entities // _ENTITIES_AN_ANCHOR)),
        "fanout": _FANOUT if 2 * links * usual.dim > _VALUES_A_PASS else 0,
    }
    if isinstance(usual, kinds.EncodedSettings):
        is_tuned = getattr(usual, "fine_tune", 0)
        most = _TUNED_TEXTS if is_tuned else usual.negatives
        limits = min(most, scorer_class(usual.scorer).negatives), defaults["batch"], entities
        negatives, batch = sized(Recipe(**usual.recipe), options.negatives, *limits)
        defaults |= {"negatives": negatives, "batch": min(batch, most) if is_tuned else batch}
    if isinstance(usual, kinds.NbfNetSettings) and links < _SPARSE * entities:
        defaults["layers"] = 6
    if isinstance(usual, kinds.TransformerSettings):
        defaults["relay"] = True
    if isinstance(usual, kinds.CbgnnSettings):
        defaults["bases"] = min(usual.bases, max(_FEWEST_BASES, _MOST_CYCLES // links))
    if isinstance(usual, kinds.TransformerSettings) and (
        usual.width % usual.heads or usual.dim % 2
    ):
        raise UsageError(f"--dim must be even, and width a multiple of the {usual.heads} heads.")
    chosen = dict(vars(given_settings(options, defaults)))
    chosen |= {name: min(chosen[name], entities) for name in {"anchors", "negatives"} & {*chosen}}
    return type(usual)(**chosen)
