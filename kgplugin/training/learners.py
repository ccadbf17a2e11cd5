"""Makes the learner that some settings call for."""

from dataclasses import replace
from typing import TypeAlias

from torch import Tensor

from kgplugin.arrays import Ints
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.networks.kinds import NetworkSettings, QuerySettings, TransformerSettings
from kgplugin.training.learner import Learner, Settings, degrees_in
from kgplugin.training.networks.learner import NetworkLearner
from kgplugin.training.networks.queries import QueryLearner
from kgplugin.training.networks.transformer import TransformerLearner
from kgplugin.training.placement import Placement
from kgplugin_connectors.errors import UsageError

AnySettings: TypeAlias = Settings | NetworkSettings
AnyLearner: TypeAlias = Learner | NetworkLearner

_LINKS_A_RANK = 16


def has_table(settings: AnySettings) -> bool:
    """Whether a step touches only some rows of a table of entities."""
    return isinstance(settings, Settings | QuerySettings) and "optimiser" not in settings.recipe


def check_placement(settings: AnySettings | None, links: int, placement: Placement) -> None:
    if (placement.size > 1 or placement.host_table) and not (settings and has_table(settings)):
        what = "Several ranks" if placement.size > 1 else "--host-table"
        raise UsageError(
            f"{what} can only train a table of entities, under the default optimiser: auto, an "
            "embedding or a query model. Choose one, or do without."
        )
    if placement.size > 1 and links < _LINKS_A_RANK * placement.size:
        raise UsageError(f"A rank needs {_LINKS_A_RANK} links or more. Start fewer ranks.")


def learner_for(
    settings: AnySettings,
    links: Ints,
    sizes: tuple[int, int],
    tensors: dict[str, Tensor],
    placement: Placement,
    graph: Snapshot | None = None,
) -> AnyLearner:
    """For that many entities and relations. Without `tensors`, it starts afresh."""
    if isinstance(settings, NetworkSettings):
        kind = QueryLearner if isinstance(settings, QuerySettings) else NetworkLearner
        kind = TransformerLearner if isinstance(settings, TransformerSettings) else kind
        return kind(settings, links, sizes, tensors, placement, graph)
    own, rows = replace(settings, seed=settings.seed + placement.rank), placement.rows_for(sizes[0])
    tensors = placement.placed(tensors or Learner.initial(own, rows, sizes[1]))
    return Learner(settings, links, tensors, degrees_in(links, sizes[0]), placement)


def going_on(learner: AnyLearner) -> dict[str, Tensor]:
    """Tensors that start from its kept weights and leave those alone, if nothing is validated."""
    for role in ("current", "average"):
        learner.copy("kept", role)
    tensors, kept = learner.tensors, [name for name in learner.tensors if name.startswith("kept")]
    return tensors | {name: tensors[name.replace("kept", "average", 1)] for name in kept}
