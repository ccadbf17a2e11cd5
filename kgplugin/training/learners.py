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

AnySettings: TypeAlias = Settings | NetworkSettings
AnyLearner: TypeAlias = Learner | NetworkLearner


def has_table(settings: AnySettings) -> bool:
    """Whether a step touches only some rows of a table of entities."""
    return isinstance(settings, Settings | QuerySettings) and "optimiser" not in settings.recipe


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
