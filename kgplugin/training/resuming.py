"""What a checkpoint holds besides the tensors, and whether a command may go on from it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Protocol

from kgplugin.arrays import Floats
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.networks.kinds import NetworkSettings
from kgplugin.options import TrainOptions
from kgplugin.training.learner import Settings
from kgplugin.training.loop import Record
from kgplugin.training.settings import settings_of
from kgplugin_connectors.errors import UsageError, WorkspaceError

_KEPT = {"model", "seed", "relation", "holdout", "split_by", "settings"}


class Checkpoint(Protocol):
    def load(self) -> tuple[dict[str, Floats], dict[str, Any]]: ...

    def save(self, tensors: dict[str, Floats], state: dict[str, Any]) -> None: ...


@dataclass
class State:
    options: TrainOptions
    settings: Settings | NetworkSettings | None = None
    record: Record = field(default_factory=Record)
    tensors: dict[str, Floats] = field(default_factory=dict)

    def save(
        self, checkpoint: Checkpoint, graph: Snapshot, tensors: dict[str, Floats], found: Any = None
    ) -> None:
        """`found` is what a tuning wants to remember of it."""
        state = {
            "found": found,
            "snapshot": graph.hash,
            "options": self.options.model_dump(include=_KEPT),
            "settings": self.settings and asdict(self.settings),
            "record": asdict(self.record),
        }
        checkpoint.save(tensors, state)


def resumed(checkpoint: Checkpoint, options: TrainOptions, graph: Snapshot) -> State:
    tensors, state = checkpoint.load()
    if state["snapshot"] != graph.hash:
        raise WorkspaceError(
            "The graph has changed since that training was interrupted. Train without --resume."
        )
    # Format 1 had embeddings only, and kept no options.
    kept = state.get("options") or {"model": state["settings"]["kind"]}
    began = kept | (state["settings"] or {})
    asked = options.model_dump(include=_KEPT | {"dim"}, exclude_defaults=True)
    if options.negatives:
        asked["negatives"] = min(options.negatives, len(graph.entities))
    for name, value in asked.items():
        if value != began.get(name):
            raise UsageError(
                f"The interrupted training has {name} {began.get(name) or 'unset'}, not {value}. "
                "Leave that option out, or train without --resume."
            )
    settings, record = (
        state["settings"] and settings_of(state["settings"]),
        Record(**state["record"]),
    )
    settings = settings and replace(settings, epochs=options.epochs or settings.epochs)
    record.stopped = record.stopped if record.stopped == "converged" else None
    return State(options.model_copy(update=kept), settings, record, tensors)
