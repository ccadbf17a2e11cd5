"""The version of the workspace being served. A new one is made ready beside it, then swapped in."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import datetime

from kgplugin import Report, Rows, Workspace
from kgplugin.memory import release_memory
from kgplugin.service.telemetry import Metrics, log

_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Version:
    """A request takes one and keeps to it."""

    id: str
    workspace: Workspace
    info: Report | None  # None before the first sync
    models: Rows

    @classmethod
    def after(cls, workspace: Workspace) -> "Version":
        pinned = workspace.pinned()
        return cls(
            pinned.version, pinned, pinned.info() if pinned.has_graph else None, pinned.models()
        )

    @property
    def default_model(self) -> dict[str, str] | None:
        return next((model for model in self.models if model["default"]), None)


class Versions:
    def __init__(self, workspace: Workspace, metrics: Metrics) -> None:
        self._live, self._metrics, self._lock = workspace, metrics, asyncio.Lock()
        self.fault: str | None = None  # why the newest version is not the one being served
        self._serve(Version.after(workspace))
        self._tried = self.current.id

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self.refresh()

    async def refresh(self) -> None:
        async with self._lock:
            try:
                if (newest := self._live.version) == self._tried:
                    return
                self._tried = newest
                if self.current.info and not self._live.has_graph:
                    raise FileNotFoundError(f"The workspace {self._live.path} is gone.")
                self._serve(await asyncio.to_thread(Version.after, self.current.workspace))
            except Exception as error:  # whatever it is, the last good version goes on answering
                if self.fault != str(error):
                    self.fault = str(error)
                    self._metrics.swaps.labels("failed").inc()
                    log("swap failed", logging.ERROR, error=self.fault, serving=self.current.id)
                return
            self._metrics.swaps.labels("done").inc()
            # Requests that still use the old version soon end.
            asyncio.get_running_loop().call_later(1, release_memory)

    def _serve(self, version: Version) -> None:
        self.current, self.fault, metrics = version, None, self._metrics
        if info := version.info:
            metrics.triples.set(info["triples"])
            metrics.synced.set(datetime.fromisoformat(info["synced"]).timestamp())
        if model := version.default_model:
            metrics.trained.set(datetime.fromisoformat(model["trained"]).timestamp())
        log("loaded", version=version.id, model=model["model"] if model else None)
