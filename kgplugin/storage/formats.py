"""JSON, Arrow and safetensors files."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from kgplugin.graph.vocabulary import Vocabulary
from kgplugin_connectors.errors import WorkspaceError
from kgplugin_connectors.files import replacing
from kgplugin_connectors.records import Graphs, Key, Origin

LESSONS = "+lessons-"  # starts their folder's name, as no model's can
_CHECKSUMS = "checksums.json"


@contextmanager
def decoding(path: Path, *faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, ValueError, KeyError, pa.ArrowException, *faults) as error:
        raise WorkspaceError(
            f"{path} is missing or damaged ({error}). Restore it from a backup, or {_remedy(path)}."
        ) from error


def _remedy(path: Path) -> str:
    if path.parent.name.startswith(LESSONS):
        return "run `kgplugin teach` again"
    remedies = {
        "snapshots": "sync again",
        "models": "train that model again, or use `kgplugin models rollback`",
        "checkpoints": "train without --resume",
        "runs": "delete its folder, after which that run can no longer be undone",
    }
    return remedies.get(path.parent.parent.name, "delete it, and then sync and train again")


@contextmanager
def sealing(folder: Path) -> Iterator[Path]:
    """Gives a scratch folder, which appears whole and with the checksum of each file."""
    folder.parent.mkdir(exist_ok=True)
    with replacing(folder) as scratch:
        scratch.mkdir()
        yield scratch
        write_json(
            scratch / _CHECKSUMS, {file.name: _checksum(file) for file in sorted(scratch.iterdir())}
        )


def verify(folder: Path) -> None:
    if not (folder / _CHECKSUMS).exists():  # format 1 had none
        return
    for name, checksum in read_json(folder / _CHECKSUMS).items():
        with decoding(folder / name):
            if _checksum(folder / name) != checksum:
                raise ValueError("its checksum has changed")


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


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
    graphs = Graphs(**{side: tuple(names) for side, names in fields.get("graphs", {}).items()})
    return Origin(fields["kind"], fields["location"], keys, fields.get("update_url"), graphs)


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
