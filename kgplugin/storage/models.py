"""A model's folder, and the checkpoint of a training under way."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from kgplugin.graph.splits import Splits
from kgplugin.models.embedding import Embedding
from kgplugin.models.probability import Calibration
from kgplugin.models.scorers import Array, scorer_of
from kgplugin.models.trained import TrainedModel
from kgplugin.storage.formats import (
    decoding,
    read_json,
    read_vocabulary,
    write_json,
    write_vocabulary,
)
from kgplugin_connectors.errors import WorkspaceError
from kgplugin_connectors.files import replacing


def _save(path: Path, tensors: dict[str, Array], metadata: dict[str, str] | None = None) -> None:
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from error


def _load(path: Path) -> dict[str, Array]:
    with decoding(path, SafetensorError):
        return load_file(path)


def save_model(folder: Path, model: TrainedModel) -> None:
    fitted = model.calibration
    calibration = {
        "slope": fitted.slope,
        "weights": list(fitted.weights),
        "biases": list(fitted.biases),
    }
    splits = {name: links.astype(np.int32) for name, links in vars(model.splits).items()}
    folder.parent.mkdir(exist_ok=True)
    with replacing(folder) as scratch:
        scratch.mkdir()
        write_json(scratch / "model.json", model.card)
        write_json(scratch / "calibration.json", calibration)
        write_vocabulary(scratch, "entities", model.entities)
        write_vocabulary(scratch, "relations", model.relations)
        _save(scratch / "splits.safetensors", splits)
        _save(scratch / "serving.safetensors", model.serving.arrays())
        if model.measured is not model.serving:
            _save(scratch / "measured.safetensors", model.measured.arrays())


def load_model(folder: Path) -> TrainedModel:
    card, fitted = read_json(folder / "model.json"), read_json(folder / "calibration.json")

    def weights(name: str) -> Embedding:
        return Embedding(scorer_of(card["kind"]), **_load(folder / f"{name}.safetensors"))

    serving = weights("serving")
    return TrainedModel(
        card,
        read_vocabulary(folder, "entities"),
        read_vocabulary(folder, "relations"),
        Splits(**_load(folder / "splits.safetensors")),
        weights("measured") if card["held_out"] else serving,
        serving,
        Calibration(fitted["slope"], np.array(fitted["weights"]), np.array(fitted["biases"])),
    )


def interrupted(checkpoints: Path) -> list[str]:
    """The names of the models whose training can be resumed."""
    return sorted(path.parent.name for path in checkpoints.glob("*/state.safetensors"))


@dataclass(frozen=True)
class CheckpointFolder:
    folder: Path

    def load(self) -> tuple[dict[str, Array], dict[str, Any]]:
        path = self.folder / "state.safetensors"
        if not path.exists():
            others = " or ".join(f"--name {name}" for name in interrupted(self.folder.parent))
            raise WorkspaceError(
                f"There is no interrupted training of {self.folder.name!r} to resume. "
                + (f"Did you mean {others}?" if others else "Train without --resume.")
            )
        with decoding(path, SafetensorError), safe_open(path, "np") as file:
            state = json.loads(file.metadata()["state"])
        return _load(path), state

    def save(self, tensors: dict[str, Array], state: dict[str, Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / "state.safetensors") as scratch:
            _save(scratch, tensors, {"state": json.dumps(state)})

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
