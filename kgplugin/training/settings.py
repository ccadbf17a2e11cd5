"""Training settings, whose defaults follow from the graph's size alone."""

from dataclasses import replace
from math import lcm
from typing import Annotated, Any

import torch
from pydantic import BaseModel, Field

from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.catalogue import trained_in
from kgplugin.models.networks.kinds import NETWORKS, EncodedSettings, NetworkSettings
from kgplugin.models.scorers import Scorer, scorer_class
from kgplugin.models.scorers.base import is_users
from kgplugin.options import TrainOptions
from kgplugin.training.given import Given, sort_settings, validated
from kgplugin.training.learner import Settings
from kgplugin.training.networks.settings import choose_network, given_settings, reading_of
from kgplugin.training.own_scorers import check_scorer
from kgplugin.training.placement import Placement
from kgplugin.training.recipe import Recipe, Weight, sized
from kgplugin.training.torch_optimisers import usual_rate
from kgplugin_connectors.errors import UsageError

_MOST_TABLE_VALUES = 1 << 27  # training holds four copies of the entity table
_MOST_OTHER_VALUES = 1 << 29
_NEGATIVES = 2048
_LINKS_TO_GROW, _MOST_GROWTH = 2_000_000, 4
BLENDED_SHARE = 0.45  # of the time, for the embedding of a blend
_PRODUCTS_A_THREAD, _FEWEST_EPOCHS = 1e10, 5  # products are links * negatives * dim, a second
_SPARSE = 0.0015  # links for each pair of entities


class _Overrides(BaseModel):
    batch: Annotated[int, Field(ge=2, le=65_536)] | None = None
    rate: Annotated[float, Field(gt=0, le=100)] | None = None
    layer_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    n3: Weight | None = None
    relation_weight: Weight | None = None


def _power_of_two(value: float, least: int, most: int) -> int:
    return min(most, max(least, 1 << max(0, int(value).bit_length() - 1)))


def check_training(options: TrainOptions) -> None:
    """Refuses, before any work is done, what cannot be trained."""
    device_of(options.device)
    kind = trained_in(options.model)
    if kind is None and (options.dim or options.negatives or options.epochs):
        raise UsageError("rules has no embedding. Leave out --dim, --negatives and --epochs.")
    if options.model in ("auto", "rules") and options.settings:
        raise UsageError(f"{options.model} takes no --set. Name a kind that does, such as complex.")
    step = 1 + (kind in ("betae", "complexliteral"))
    if kind in NETWORKS:
        kind = getattr(given_settings(options, {}), "scorer", None)
    elif kind:
        _given(options, kind)
    step = lcm(step, scorer_class(kind).dim_step if kind else 1)
    if options.dim and options.dim % step:
        wanted = "even" if step == 2 else f"a multiple of {step}"
        raise UsageError(f"{options.model} cuts a vector into parts, so --dim must be {wanted}.")


def _given(options: TrainOptions, kind: str) -> Given:
    given, scorer = sort_settings(options, _Overrides.model_fields, kind), scorer_class(kind)
    own, recipe = validated(kind, _Overrides, given.own), Recipe(**given.recipe)
    if own.relation_weight and not (scorer.predicts_relations and recipe.asks_both_ways):
        raise UsageError(
            "relation_weight needs complex, and the regime shared or 1vsall. Leave it out."
        )
    if own.layer_rate and (recipe.optimiser or scorer.layers is Scorer.layers):
        raise UsageError(
            "layer_rate is for a scorer with layers, under the default optimiser. Set rate instead."
        )
    return replace(given, own=own.model_dump(exclude_none=True))


def settings_of(saved: dict[str, Any]) -> Settings | NetworkSettings:
    return NETWORKS[saved["kind"]](**saved) if saved["kind"] in NETWORKS else Settings(**saved)


def choose_for(options: TrainOptions, graph: Snapshot, links: int) -> Settings | NetworkSettings:
    chosen = choose(options, links, len(graph.entities), len(graph.relations))
    if isinstance(chosen, Settings | EncodedSettings):
        _check_scorer(chosen, len(graph.relations))
    return reading_of(chosen, graph) if isinstance(chosen, NetworkSettings) else chosen


def _check_scorer(settings: Settings | EncodedSettings, relations: int) -> None:
    kind = getattr(settings, "scorer", settings.kind)
    if is_users(kind):
        check_scorer(kind, settings.dim, settings.scoring)
        return
    with torch.device("meta"):  # which allocates nothing
        scorer = scorer_class(kind)(settings.dim, **settings.scoring)
    size = 2 * relations * scorer.relation_width() + sum(
        w.numel() for w in scorer.weights().values()
    )
    if size > _MOST_OTHER_VALUES:
        raise UsageError(
            f"{kind}'s relations and layers would have {size:,} weights, and the limit is "
            f"{_MOST_OTHER_VALUES:,}. Lower --dim, or its other sizes."
        )


def choose(
    options: TrainOptions, links: int, entities: int, relations: int
) -> Settings | NetworkSettings:
    if options.model in NETWORKS:
        return choose_network(options, links, entities)
    scorer = scorer_class(kind := trained_in(options.model) or "")
    given = _given(options, kind)
    recipe = Recipe(**given.recipe)
    dim = _power_of_two(_MOST_TABLE_VALUES / entities, 64, 256 if links < 20_000 else 512)
    dim = options.dim or -(-min(dim, scorer.widest) // scorer.dim_step) * scorer.dim_step
    # Larger batches share a step's fixed costs, and learn as much while an epoch has many.
    growth = 1 if given.recipe else _power_of_two(links / _LINKS_TO_GROW, 1, _MOST_GROWTH)
    batch = _power_of_two(links / 16, 32, scorer.batch * growth)
    negatives, batch = sized(recipe, options.negatives, scorer.negatives, batch, entities)
    if (
        options.model == "auto"
        and options.time
        and not options.dim
        and device_of(options.device).type == "cpu"
    ):
        # A narrower embedding that gets a few epochs beats a wide one that does not.
        products = BLENDED_SHARE * options.time * _PRODUCTS_A_THREAD * torch.get_num_threads()
        dim = _power_of_two(products / (_FEWEST_EPOCHS * links * negatives), min(dim, 128), dim)
    # A dense graph shows each entity from many sides, and needs little regularising.
    density = links / entities**2
    restraint = min(1, max(0.12, _SPARSE / density))
    # Relation prediction pays with many well-used relations, and room to tell them apart.
    many_relations = 100 <= relations <= min(_NEGATIVES, links / 100) and dim >= 512
    # N3's weight and relation prediction suit the softmax, and would drown another loss.
    is_usual = recipe.loss == "crossentropy" and not (recipe.lp or recipe.powersum or recipe.transh)
    many_relations &= scorer.predicts_relations and not given.recipe
    usual = Settings(
        kind=kind,
        dim=dim,
        negatives=negatives,
        batch=batch,
        rate=usual_rate(recipe) if recipe.optimiser else scorer.rate,
        n3=scorer.n3 * restraint * is_usual,
        relation_weight=float(many_relations),
        seed=options.seed or 0,
        epochs=options.epochs,
        layer_rate=scorer.layer_rate,
        scoring=given.scoring,
        recipe=given.recipe,
    )
    return replace(usual, **given.own)


def device_of(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (number.isdecimal() or not number)):
        raise UsageError(f"There is no device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise UsageError(f"torch finds no CUDA device {number or 0} here. Use --device cpu.")
    return torch.device(name)


def placement_of(options: TrainOptions) -> Placement:
    return Placement(device_of(options.device), options.host_table)
