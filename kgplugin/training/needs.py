"""The memory that a training needs, and the refusal of one that cannot fit."""

from dataclasses import dataclass, replace

import torch

from kgplugin.graph.snapshot import Snapshot
from kgplugin.memory import GB, memory_limit
from kgplugin.models.networks.kinds import EncodedSettings, NetworkSettings, QuerySettings
from kgplugin.models.scorers import scorer_class
from kgplugin.training.learner import Settings
from kgplugin.training.learners import AnySettings, has_table
from kgplugin.training.placement import Placement
from kgplugin_connectors.errors import UsageError

# Bytes, fitted to the peaks of the `scale` benchmark.
_LIBRARIES, _RANKER = 0.7 * GB, 1.0 * GB
_A_LINK, _A_LINK_FOR_RULES, _A_LINK_FOR_NETWORKS = 150, 150, 200
_TABLE_COPIES, _DENSE_COPIES = 4, 9  # the roles; and with gradients and Adam's state
_STEP_COPIES = 6
_GPU_SHARE, _NARROWEST = 0.7, 16
_LINKS_A_RANK = 16


@dataclass(frozen=True)
class Needs:
    """In bytes."""

    graph: float  # with its indexes, and the libraries
    table: float  # of entities, with the optimiser's state
    rest: float  # other weights, and a step's work

    def on_host(self, placement: Placement) -> float:
        """For the leader, which needs the most."""
        on_cpu = placement.device.type == "cpu"
        table = self.table / placement.size * (on_cpu or placement.host_table)
        return self.graph + table + self.rest * on_cpu

    def on_gpu(self, placement: Placement) -> float:
        return self.table / placement.size * (not placement.host_table) + self.rest


def needs_of(settings: AnySettings | None, graph: Snapshot, has_rules: bool) -> Needs:
    links, entities, relations = len(graph.links), len(graph.entities), len(graph.relations)
    fixed = _LIBRARIES + links * _A_LINK
    if has_rules:
        fixed += _RANKER * min(1, links / 200_000) + links * _A_LINK_FOR_RULES
    if settings is None:
        return Needs(fixed, 0, 0)
    batch, negatives, dim = 2 * settings.batch, settings.negatives, settings.dim
    is_own = settings.recipe.get("regime") == "slcwa"
    step = batch * negatives * (dim if is_own else 1) + (batch + negatives) * dim
    if isinstance(settings, NetworkSettings):
        fixed += links * _A_LINK_FOR_NETWORKS
    if isinstance(settings, EncodedSettings):  # each layer computes every entity's vector
        step += entities * dim * getattr(settings, "layers", 1)
    table = entities * dim * isinstance(settings, Settings | QuerySettings)
    others = _weights(settings, 0 if table else entities, relations)
    table *= _TABLE_COPIES if has_table(settings) else _DENSE_COPIES
    return Needs(fixed, 4 * table, 4 * (others * _DENSE_COPIES + step * _STEP_COPIES))


def _weights(settings: AnySettings, entities: int, relations: int) -> int:
    """Of the relations and the layers."""
    with torch.device("meta"):  # which allocates nothing
        if isinstance(settings, NetworkSettings):
            return sum(each.numel() for each in settings.build(entities, relations).parameters())
        scorer = scorer_class(settings.kind)(settings.dim, **settings.scoring)
    layers = sum(each.numel() for each in scorer.weights().values())
    return int(2 * relations * scorer.relation_width() + layers)


def gpu_limit(device: torch.device) -> float:
    return _GPU_SHARE * torch.cuda.mem_get_info(device)[0]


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
    if (wanted := needs.on_host(placement)) <= limit:
        return None
    remedies = []
    if settings:
        dims = (1 << power for power in reversed(range((settings.dim - 1).bit_length())))
        for dim in (dim for dim in dims if dim >= _NARROWEST):
            if needs_of(replace(settings, dim=dim), graph, has_rules).on_host(placement) <= limit:
                remedies.append(f"--dim {dim}")
                break
    if settings and has_table(settings) and (room := limit - needs.graph - needs.rest) > 0:
        remedies.append(f"{int(needs.table // room) + 1} such machines under torchrun")
    if settings and needs_of(None, graph, True).graph <= limit:
        remedies.append("--model rules")
    remedy = f"It would fit with {', or '.join(remedies)}." if remedies else "Sync a smaller graph."
    return (
        f"This training needs about {wanted / GB:.1f} GB of memory, and there are {limit / GB:.1f} "
        f"GB. {remedy} If more can be used, set KGPLUGIN_MEMORY."
    )


def check_placement(settings: AnySettings | None, links: int, placement: Placement) -> None:
    if (placement.size > 1 or placement.host_table) and not (settings and has_table(settings)):
        what = "Several ranks" if placement.size > 1 else "--host-table"
        raise UsageError(
            f"{what} can only train a table of entities, under the default optimiser: auto, an "
            "embedding or a query model. Choose one, or do without."
        )
    if placement.size > 1 and links < _LINKS_A_RANK * placement.size:
        raise UsageError(f"A rank needs {_LINKS_A_RANK} links or more. Start fewer ranks.")


def placed(
    settings: AnySettings | None, graph: Snapshot, has_rules: bool, placement: Placement
) -> Placement:
    """Where it will fit; or else an error."""
    check_placement(settings, len(graph.links), placement)
    placement = arranged(needs_of(settings, graph, has_rules), settings, placement)
    if reason := refusal(settings, graph, has_rules, placement):
        raise UsageError(reason)
    return placement
