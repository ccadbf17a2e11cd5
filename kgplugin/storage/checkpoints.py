"""The checkpoint of a training under way."""

import json
import shutil
import zlib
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


def _checksum(tensors: dict[str, Any], state: str) -> str:
    return str(sum(zlib.crc32(data) for data in (state.encode(), *tensors.values())))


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
            metadata, tensors = file.metadata(), read_arrays(path)
            if metadata.get("checksum") not in (None, _checksum(tensors, metadata["state"])):
                raise ValueError("its checksum has changed")
            return tensors, json.loads(metadata["state"])

    def save(self, tensors: dict[str, Any], state: dict[str, Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / "state.safetensors") as scratch:
            text = json.dumps(state)
            write_arrays(scratch, tensors, {"state": text, "checksum": _checksum(tensors, text)})

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
