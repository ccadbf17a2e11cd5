"""Training settings, whose defaults follow from the graph's size alone."""

from dataclasses import dataclass
from typing import Any

import torch

from kgplugin.models.catalogue import trained_in
from kgplugin.models.networks.kinds import NETWORKS, NetworkSettings
from kgplugin.models.scorers import SCORERS
from kgplugin.options import TrainOptions
from kgplugin.training.networks.settings import choose_network, given_settings
from kgplugin_connectors.errors import UsageError

_MOST_TABLE_VALUES = 1 << 27  # training holds four copies of the entity table
_NEGATIVES = 2048
BLENDED_SHARE = 0.45  # of the time, for the embedding of a blend
_PRODUCTS_A_THREAD, _FEWEST_EPOCHS = 1e10, 5  # products are links * negatives * dim, a second
_SPARSE = 0.0015  # links for each pair of entities


@dataclass(frozen=True)
class Settings:
    kind: str
    dim: int
    negatives: int
    batch: int
    rate: float
    n3: float
    relation_weight: float
    seed: int
    epochs: int | None  # None stops when validation no longer improves


def _power_of_two(value: float, least: int, most: int) -> int:
    return min(most, max(least, 1 << max(0, int(value).bit_length() - 1)))


def check_training(options: TrainOptions) -> None:
    """Refuses, before any work is done, what cannot be trained."""
    device_of(options.device)
    kind = trained_in(options.model)
    if kind is None and (options.dim or options.negatives or options.epochs):
        raise UsageError("rules has no embedding. Leave out --dim, --negatives and --epochs.")
    if kind in NETWORKS:
        kind = getattr(given_settings(options, {}), "scorer", None)
    elif options.settings:
        raise UsageError(f"{options.model} takes no --set. That is for {', '.join(NETWORKS)}.")
    if options.model == "betae" and options.dim and options.dim % 2:
        raise UsageError("betae has two numbers for each distribution, so --dim must be even.")
    if kind and SCORERS[kind].is_complex and options.dim and options.dim % 2:
        raise UsageError(f"{options.model} uses complex numbers, so --dim must be even.")


def settings_of(saved: dict[str, Any]) -> Settings | NetworkSettings:
    return NETWORKS[saved["kind"]](**saved) if saved["kind"] in NETWORKS else Settings(**saved)


def choose(
    options: TrainOptions, links: int, entities: int, relations: int
) -> Settings | NetworkSettings:
    if options.model in NETWORKS:
        return choose_network(options, links, entities)
    scorer = SCORERS[kind := trained_in(options.model) or ""]
    dim = options.dim or _power_of_two(
        _MOST_TABLE_VALUES / entities, 64, 256 if links < 20_000 else 512
    )
    negatives = min(options.negatives or _NEGATIVES, entities)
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
    return Settings(
        kind=kind,
        dim=dim,
        negatives=negatives,
        batch=_power_of_two(links / 16, 32, 1024),
        rate=scorer.rate,
        n3=scorer.n3 * restraint,
        relation_weight=float(scorer.predicts_relations and many_relations),
        seed=options.seed or 0,
        epochs=options.epochs,
    )


def device_of(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (number.isdecimal() or not number)):
        raise UsageError(f"There is no device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise UsageError(f"torch finds no CUDA device {number or 0} here. Use --device cpu.")
    return torch.device(name)
