"""The memory that a training needs, and the refusal of one that cannot fit."""

from dataclasses import dataclass, replace
from itertools import islice
from math import inf

import torch

from kgplugin.graph.snapshot import Snapshot
from kgplugin.memory import GB, memory_limit
from kgplugin.models.networks.kinds import (
    Convolving,
    EncodedSettings,
    NetworkSettings,
    QuerySettings,
)
from kgplugin.models.scorers import scorer_class
from kgplugin.training.contests import floats_in_a_step
from kgplugin.training.learner import Settings
from kgplugin.training.learners import AnySettings, check_placement, has_table
from kgplugin.training.placement import Placement
from kgplugin_connectors.errors import UsageError

# Bytes, fitted to the peaks of the `scale` benchmark.
_LIBRARIES, _RANKER = 0.7 * GB, 1.0 * GB
_A_LINK, _A_LINK_FOR_RULES, _A_LINK_FOR_NETWORKS = 150, 100, 200
_A_FOLLOWERS_LINK = 40
_TABLE_COPIES, _DENSE_COPIES = 4, 9  # the roles; and with gradients and Adam's state
_STEP_COPIES = 6
_GPU_SHARE, _NARROWEST = 0.9, 16


@dataclass(frozen=True)
class Needs:
    """In bytes."""

    graph: float  # with its indexes, and the libraries
    table: float  # of entities, with the optimiser's state
    rest: float  # other weights, and a step's work
    follower: float = 0  # a further rank's libraries and links

    def on_host(self, placement: Placement) -> float:
        """On the leader's machine. A GPU's table is there too, at the start and in a checkpoint."""
        ranks, on_cpu = placement.neighbours + 1, placement.device.type == "cpu"
        shares = self.table / placement.size + self.rest * on_cpu
        return self.graph + placement.neighbours * self.follower + ranks * shares

    def on_gpu(self, placement: Placement) -> float:
        return self.table / placement.size * (not placement.host_table) + self.rest


def needs_of(settings: AnySettings | None, graph: Snapshot, has_rules: bool) -> Needs:
    links, entities, relations = len(graph.links), len(graph.entities), len(graph.relations)
    fixed = _LIBRARIES + links * _A_LINK
    if has_rules:
        fixed += _RANKER * min(1, links / 200_000) + links * _A_LINK_FOR_RULES
    if settings is None:
        return Needs(fixed, 0, 0)
    negatives, dim = settings.negatives, settings.dim
    step = floats_in_a_step(settings.batch, negatives, dim)
    if settings.recipe.get("regime") == "slcwa":
        step += settings.batch * negatives * dim // 3
    if isinstance(settings, NetworkSettings):
        fixed += links * _A_LINK_FOR_NETWORKS
    if isinstance(settings, EncodedSettings):  # every entity's vector is computed, in each layer
        step += entities * dim * (settings.layers if isinstance(settings, Convolving) else 1) // 3
    table = entities * dim * isinstance(settings, Settings | QuerySettings)
    others = _weights(settings, 0 if table else entities, relations)
    table *= _TABLE_COPIES if has_table(settings) else _DENSE_COPIES
    return Needs(
        fixed,
        4 * table,
        4 * (others * _DENSE_COPIES + step * _STEP_COPIES),
        _LIBRARIES + links * _A_FOLLOWERS_LINK,
    )


def _weights(settings: AnySettings, entities: int, relations: int) -> int:
    """Of the relations and the layers."""
    with torch.device("meta"):  # which allocates nothing
        if isinstance(settings, NetworkSettings):
            return sum(each.numel() for each in settings.build(entities, relations).parameters())
        scorer = scorer_class(settings.kind)(settings.dim, **settings.scoring)
    layers = sum(each.numel() for each in scorer.weights().values())
    return int(2 * relations * scorer.relation_width() + layers)


def gpu_limit(device: torch.device) -> float:
    return _GPU_SHARE * (torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device))


def arranged(needs: Needs, settings: AnySettings | None, placement: Placement) -> Placement:
    """A table that is too large for the GPU stays on the host."""
    if (
        placement.device.type != "cuda"
        or placement.size > 1
        or not (settings and has_table(settings))
    ):
        return placement
    is_large = needs.on_gpu(placement) > gpu_limit(placement.device)
    return replace(placement, host_table=placement.host_table or is_large)


def refusal(
    settings: AnySettings | None, graph: Snapshot, has_rules: bool, placement: Placement
) -> str | None:
    """Why it cannot fit, and what would."""
    limit, needs = memory_limit(), needs_of(settings, graph, has_rules)
    on_gpu = gpu_limit(placement.device) if settings and placement.device.type == "cuda" else inf

    def fits(needs: Needs, placement: Placement) -> bool:
        return needs.on_host(placement) <= limit and needs.on_gpu(placement) <= on_gpu

    if fits(needs, placement):
        return None
    remedies = []
    if settings:
        dims = (1 << power for power in reversed(range((settings.dim - 1).bit_length())))
        smaller = (replace(settings, dim=dim) for dim in dims if dim >= _NARROWEST)
        fitting = (s for s in smaller if fits(needs_of(s, graph, has_rules), placement))
        remedies += [f"--dim {narrower.dim}" for narrower in islice(fitting, 1)]
        if has_table(settings):
            teams = (replace(placement, size=1 << power, neighbours=0) for power in range(1, 11))
            enough = (team.size for team in teams if fits(needs, team))
            remedies += [f"`train` on {size} such machines" for size in islice(enough, 1)]
            remedies += ["--host-table"] * fits(needs, replace(placement, host_table=True))
        remedies += ["--model rules"] * (needs_of(None, graph, True).graph <= limit)
    remedy = (
        f"It would fit with {', or '.join(remedies)}." if remedies else "No settings would fit."
    )
    if (wanted := needs.on_host(placement)) <= limit:
        return (
            f"This training needs about {needs.on_gpu(placement) / GB:.1f} GB of the GPU, which "
            f"can spare {on_gpu / GB:.1f} GB. {remedy} --device cpu needs none."
        )
    return (
        f"This training needs about {wanted / GB:.2f} GB of memory, and there are {limit / GB:.2f} "
        f"GB. {remedy} Otherwise use a larger machine or, if more can be used here, set "
        "KGPLUGIN_MEMORY."
    )


def placed(
    settings: AnySettings | None, graph: Snapshot, has_rules: bool, placement: Placement
) -> Placement:
    """Where it will fit; or else an error."""
    check_placement(settings, len(graph.links), placement)
    placement = arranged(needs_of(settings, graph, has_rules), settings, placement)
    if reason := refusal(settings, graph, has_rules, placement):
        raise UsageError(reason)
    return placement
