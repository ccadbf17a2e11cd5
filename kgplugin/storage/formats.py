"""JSON, Arrow and safetensors files."""

import json
import mmap
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from kgplugin.graph.vocabulary import Vocabulary
from kgplugin_connectors.errors import WorkspaceError
from kgplugin_connectors.files import replacing
from kgplugin_connectors.records import Graphs, Key, Origin

LESSONS = "+lessons-"  # starts their folder's name, as no model's can
LARGE_BYTES = 1 << 22
_CHECKSUMS, _VERIFIED = "checksums.json", "verified.json"
_TYPES = {f"{k}{8 * size}": f"<{k.lower()}{size}" for k in "FIU" for size in (1, 2, 4, 8)}
_TYPES["BOOL"] = "?"
_NO_RESERVE = 0x4000  # without which Linux refuses a file that is larger than its memory
_PRIVATELY: dict[str, Any] = {"access": mmap.ACCESS_COPY}
if sys.platform == "linux":
    _PRIVATELY = {"flags": mmap.MAP_PRIVATE | _NO_RESERVE}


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
        files = sorted(scratch.iterdir())
        write_json(scratch / _CHECKSUMS, {file.name: _checksum(file) for file in files})
        if stamps := _stamps(scratch):
            write_json(scratch / _VERIFIED, stamps)


def verify(folder: Path) -> None:
    """A large file is read again only if it has been touched since it was last found whole."""
    if not (folder / _CHECKSUMS).exists():  # format 1 had none
        return
    stamps, verified = _stamps(folder), {}
    with suppress(WorkspaceError):
        verified = read_json(folder / _VERIFIED)
    for name, checksum in read_json(folder / _CHECKSUMS).items():
        if name in stamps and stamps[name] == verified.get(name):
            continue
        with decoding(folder / name):
            if _checksum(folder / name) != checksum:
                raise ValueError("its checksum has changed")
    if stamps != verified:
        with suppress(OSError), replacing(folder / _VERIFIED) as scratch:  # it may be read-only
            write_json(scratch, stamps)


def _stamps(folder: Path) -> dict[str, list[int]]:
    files = [*folder.glob("*.arrow"), *folder.glob("*.safetensors")]
    return {
        file.name: [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        for file in files
        if (status := file.stat()).st_size >= LARGE_BYTES
    }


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
        save_file({n: np.asarray(a, order="C") for n, a in tensors.items()}, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from error


def read_arrays(path: Path) -> dict[str, Any]:
    """Large ones are mapped, which safetensors does only for torch. Changes stay in memory."""
    with decoding(path, SafetensorError), path.open("rb") as file:
        with safe_open(path, "np"):  # which checks the header
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        start = file.tell()
        return {name: _array(file, start, entry) for name, entry in header.items()}


def _array(file: BinaryIO, start: int, entry: dict[str, Any]) -> Any:
    """A large one has a mapping of its own, so its pages go when it does."""
    first, end = (start + offset for offset in entry["data_offsets"])
    if end - first < LARGE_BYTES:
        file.seek(first)
        return np.ndarray(entry["shape"], _TYPES[entry["dtype"]], bytearray(file.read(end - first)))
    offset = first - first % mmap.ALLOCATIONGRANULARITY
    content = mmap.mmap(file.fileno(), end - offset, offset=offset, **_PRIVATELY)
    return np.ndarray(entry["shape"], _TYPES[entry["dtype"]], content, first - offset)
