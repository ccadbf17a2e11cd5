"""`workspace.json`, which names the current snapshot and models. Replacing it commits a change."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kgplugin.storage.formats import decoding, origin_from, read_json, write_json
from kgplugin_connectors.errors import UnknownNameError, WorkspaceError, suggestion
from kgplugin_connectors.files import replacing
from kgplugin_connectors.records import Key, Origin

FORMAT = 2  # adds kinds of model and lessons to 1, which therefore reads as it is


@dataclass
class Contents:
    format: int = FORMAT
    snapshot: str | None = None  # a folder under snapshots/
    origins: list[Origin] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)
    synced: str | None = None
    last_sync: dict[str, Any] | None = None  # its sources and options, unless they were in memory
    models: dict[str, str] = field(default_factory=dict)  # name: folder under models/
    previous: dict[str, str] = field(default_factory=dict)  # likewise, for a rollback
    default_model: str | None = None
    rejected: list[list[str]] = field(default_factory=list)
    lessons: str | None = None  # a folder under models/, of what `teach` learnt

    def folders(self) -> set[str]:
        models = *self.models.values(), *self.previous.values(), self.lessons
        return {f"snapshots/{self.snapshot}", *(f"models/{name}" for name in models)}

    @property
    def keys(self) -> dict[str, Key]:
        return {label: key for origin in self.origins for label, key in origin.keys.items()}

    def model_name(self, name: str | None) -> str:
        if self.default_model is None:
            raise WorkspaceError("No model has been trained. Run `kgplugin train` first.")
        if name is not None and name not in self.models:
            remedy = suggestion(name, self.models, f"The models are {', '.join(self.models)}.")
            raise UnknownNameError(f"No model named {name!r} has been trained. {remedy}")
        return name or self.default_model


class Catalog:
    def __init__(self, root: Path) -> None:
        self.root, self._file = root, root / "workspace.json"
        self._cached: tuple[tuple[int, int], Contents] | None = None

    def current(self) -> Contents:
        """Follows what other processes commit, at the cost of one stat."""
        try:
            status = self._file.stat()
        except FileNotFoundError:
            return Contents()
        version = status.st_ino, status.st_mtime_ns
        if self._cached is None or self._cached[0] != version:
            self._cached = version, self._read()
        return self._cached[1]

    def _read(self) -> Contents:
        fields = read_json(self._file)
        with decoding(self._file, TypeError):
            if fields["format"] > FORMAT:
                raise WorkspaceError(
                    f"{self.root} has format {fields['format']}, from a later kgplugin. Upgrade."
                )
            return Contents(**fields | {"origins": list(map(origin_from, fields["origins"]))})

    @contextmanager
    def lock(self, name: str, busy: str | None = None) -> Iterator[None]:
        """Waits for the lock or, given a `busy` message, fails with it."""
        try:
            held = FileLock(self.root / "locks" / name).acquire(blocking=busy is None)
        except Timeout as error:
            raise WorkspaceError(busy) from error
        with held:
            yield

    @contextmanager
    def changing(self) -> Iterator[Contents]:
        """Gives contents to change, and commits them if the block ends well."""
        if not self._file.exists():
            self._claim()
        with self.lock("catalog"):
            contents = self._read() if self._file.exists() else Contents()
            before = contents.folders()
            contents.format = FORMAT
            yield contents
            with replacing(self._file) as scratch:
                write_json(scratch, asdict(contents))
            self._cached = None
            # What was current until now stays for one more change, for commands that have it open.
            kept = {self.root / folder for folder in before | contents.folders()}
            for folder in {*self.root.glob("snapshots/*"), *self.root.glob("models/*")} - kept:
                shutil.rmtree(folder, ignore_errors=True)

    def _claim(self) -> None:
        """Old snapshots and models are deleted, so folders of those names must be ours."""
        theirs = [
            name
            for name in ("snapshots", "models", "checkpoints", "runs")
            if (self.root / name).exists()
        ]
        if theirs and not (self.root / "locks/catalog").exists():
            raise WorkspaceError(
                f"{self.root} is not a workspace, and has a folder {theirs[0]!r} of its own. "
                "Name a new or empty folder with -w."
            )
        (self.root / "locks").mkdir(parents=True, exist_ok=True)


class PinnedCatalog(Catalog):
    """Goes on giving the contents as they were when it was made."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._contents = super().current()

    def current(self) -> Contents:
        return self._contents
