"""Indexes that follow from a snapshot or a model, kept so that a command need not build them."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from kgplugin.arrays import Arrays, Keeper, afresh
from kgplugin.storage.formats import read_arrays, sealing, verify, write_arrays
from kgplugin_connectors.errors import WorkspaceError

FEWEST_EDGES = 100_000  # with fewer, building is as quick as reading
_VERSION = 1  # goes up when an index changes its meaning
_FILE = "index.safetensors"


def keeper(owner: Path, edges: int, variant: str = "") -> Keeper:
    """Within the `owner`'s folder, which keeps one variant of each index."""
    return _Folder(owner / "indexes", f"{_VERSION}{variant}") if edges >= FEWEST_EDGES else afresh


@dataclass(frozen=True)
class _Folder:
    """Nothing depends on it: an index that cannot be read or written is built again."""

    path: Path
    variant: str

    def __call__(self, name: str, make: Callable[[], Arrays]) -> Arrays:
        folder = self.path / f"{name}-{self.variant}"
        with suppress(WorkspaceError, OSError):
            return _read(folder)
        made = make()
        with suppress(WorkspaceError, OSError):
            self.path.mkdir(exist_ok=True)
            with FileLock(self.path / f"{name}.lock", blocking=False):
                for stale in self.path.glob(f"{name}-*"):
                    shutil.rmtree(stale)
                with sealing(folder) as scratch:
                    write_arrays(scratch / _FILE, made)
            return _read(folder)  # mapped, so that processes share it
        return made


def _read(folder: Path) -> Arrays:
    verify(folder)
    return read_arrays(folder / _FILE)
