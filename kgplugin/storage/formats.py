"""JSON, Arrow and safetensors files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from kgplugin.graph.vocabulary import Vocabulary
from kgplugin_connectors.errors import WorkspaceError
from kgplugin_connectors.records import Key, Origin


@contextmanager
def decoding(path: Path, *faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, ValueError, KeyError, pa.ArrowException, *faults) as error:
        raise WorkspaceError(
            f"{path} is missing or damaged ({error}). Restore it from a backup, or repeat the "
            "command that made it."
        ) from error


def read_json(path: Path) -> Any:
    with decoding(path):
        return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def read_table(path: Path) -> Any:
    """Maps the file rather than reading it."""
    with decoding(path, OSError):
        return pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)


def write_table(path: Path, columns: dict[str, Any]) -> None:
    batch = pa.record_batch(columns)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)


def read_vocabulary(folder: Path, name: str) -> Vocabulary:
    return Vocabulary(read_table(folder / f"{name}.arrow")["text"])


def write_vocabulary(folder: Path, name: str, vocabulary: Vocabulary) -> None:
    write_table(folder / f"{name}.arrow", {"text": vocabulary.texts})


def origin_from(fields: dict[str, Any]) -> Origin:
    keys = {label: Key(**key) for label, key in fields["keys"].items()}
    return Origin(fields["kind"], fields["location"], keys)


def write_arrays(
    path: Path, tensors: dict[str, Any], metadata: dict[str, str] | None = None
) -> None:
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from error


def read_arrays(path: Path) -> dict[str, Any]:
    with decoding(path, SafetensorError):
        return load_file(path)
