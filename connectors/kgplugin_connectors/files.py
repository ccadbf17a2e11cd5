"""Opening input files, plain or compressed, and replacing output files whole."""

import bz2
import glob
import gzip
import io
import lzma
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from kgplugin_connectors.errors import SourceError

_BLOCK_BYTES = 1 << 23
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: io.BufferedReader(pa.input_stream(str(path), compression="zstd")),
}


def user_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)


def uncompressed_name(path: Path) -> Path:
    """The file's name in lower case, without a compression ending."""
    name = Path(path.name.lower())
    return Path(name.stem) if name.suffix in _DECOMPRESSORS else name


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    decompress = _DECOMPRESSORS.get(path.suffix.lower())
    try:
        with decompress(path) if decompress else path.open("rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        remedy = "is whole, and compressed as its ending says" if decompress else "is readable"
        raise SourceError(f"Cannot read {path}: {error}. Check that it {remedy}.") from error


def line_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """The stream in large blocks of whole lines, each ending in a newline."""
    while block := stream.read(_BLOCK_BYTES):
        yield b"".join([block, stream.readline().removesuffix(b"\n"), b"\n"])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a scratch path for a file or a new folder, which becomes `path` only if complete."""
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):  # from a kill
        _remove(leftover)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield scratch
        for file in filter(Path.is_file, [scratch, *scratch.rglob("*")]):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        if path.is_file():
            shutil.copymode(path, scratch)
        scratch.replace(path)
        if os.name == "posix":  # the rename must be on disk before anything that relies on it
            os.fsync(folder := os.open(path.parent, os.O_RDONLY))
            os.close(folder)
    finally:
        _remove(scratch)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink(missing_ok=True)
