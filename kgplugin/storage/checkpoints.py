"""The checkpoint of a training under way."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from kgplugin.storage.formats import decoding, read_arrays, write_arrays
from kgplugin_connectors.errors import WorkspaceError
from kgplugin_connectors.files import replacing


def interrupted(checkpoints: Path) -> list[str]:
    """The names of the models whose training can be resumed."""
    return sorted(path.parent.name for path in checkpoints.glob("*/state.safetensors"))


@dataclass(frozen=True)
class CheckpointFolder:
    folder: Path

    def load(self) -> tuple[dict[str, Any], dict[str, Any]]:
        path = self.folder / "state.safetensors"
        if not path.exists():
            others = " or ".join(f"--name {name}" for name in interrupted(self.folder.parent))
            raise WorkspaceError(
                f"There is no interrupted training of {self.folder.name!r} to resume. "
                + (f"Did you mean {others}?" if others else "Train without --resume.")
            )
        with decoding(path, SafetensorError), safe_open(path, "np") as file:
            state = json.loads(file.metadata()["state"])
        return read_arrays(path), state

    def save(self, tensors: dict[str, Any], state: dict[str, Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / "state.safetensors") as scratch:
            write_arrays(scratch, tensors, {"state": json.dumps(state)})

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
