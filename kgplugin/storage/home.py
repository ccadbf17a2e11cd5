"""A workspace's folder, with its current snapshot and models kept in memory."""

import secrets
from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from kgplugin.engine.facts import Facts
from kgplugin.engine.values.terms import Terms
from kgplugin.graph.builder import Pull
from kgplugin.graph.names import Names
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.predictor import can_score
from kgplugin.models.probability import LinkModel
from kgplugin.models.rejecting import Rejecting, rejections
from kgplugin.storage.catalog import Catalog, PinnedCatalog
from kgplugin.storage.checkpoints import CheckpointFolder, interrupted
from kgplugin.storage.formats import LESSONS, verify
from kgplugin.storage.indexes import keeper
from kgplugin.storage.journal import RunFolders
from kgplugin.storage.lessons import Lessons, load_lessons, save_lessons
from kgplugin.storage.snapshots import load_snapshot, save_snapshot
from kgplugin_connectors.errors import UsageError, WorkspaceError

if TYPE_CHECKING:  # models load Numba, which `sync` and `info` can do without
    from kgplugin.models.trained import BoundModel, TrainedModel


@dataclass
class OpenModel:
    name: str
    folder: str
    bound: "BoundModel"
    rejected: list[list[str]]

    @cached_property
    def links(self) -> LinkModel:
        if not self.rejected:
            return self.bound.links
        return Rejecting(self.bound.links, rejections(self.bound.graph, self.rejected))

    @cached_property
    def notes(self) -> list[str]:
        predictor = self.bound.predictor
        if predictor.entities.all() and predictor.relations.all():
            return []
        links = self.bound.graph.links
        if not (unknown := ~can_score(predictor, links)).any():
            return []
        from kgplugin.models.catalogue import FOR_NEW_ENTITIES

        by_entity = predictor.relations[links[unknown, 1]].any()
        return [
            f"{unknown.sum():,} of the graph's {len(links):,} links have an entity or relation "
            "that is new to the model, and nothing is predicted for those. "
            + (FOR_NEW_ENTITIES if by_entity else "Train it again.")
        ]


@dataclass
class OpenGraph:
    folder: str
    graph: Snapshot
    models: dict[str, OpenModel] = field(default_factory=dict)
    interpreter: tuple[str | None, Any] | None = None  # of questions, with its lessons' folder

    @cached_property
    def names(self) -> Names:
        return Names(self.graph)

    @cached_property
    def facts(self) -> Facts:
        return Facts(Terms(self.graph, self.names))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Home:
    def __init__(self, root: Path) -> None:
        self.root, self.catalog, self.journal = root, Catalog(root), RunFolders(root / "runs")
        self._open: OpenGraph | None = None
        self._loading = Lock()

    def pinned(self) -> "Home":
        """At the newest commit, for good. It shares what is open here and still current."""
        home = Home(self.root)
        home.catalog = PinnedCatalog(self.root)
        contents = home.catalog.current()
        if self._open and self._open.folder == contents.snapshot:
            home._open = copy(self._open)
            models = self._open.models.copy().items()
            home._open.models = {n: m for n, m in models if contents.models.get(n) == m.folder}
        return home

    @property
    def open_models(self) -> list[str]:
        return list(self._open.models) if self._open else []

    def open_graph(self) -> OpenGraph:
        folder = self.catalog.current().snapshot
        if folder is None:
            raise WorkspaceError(
                f"The workspace {self.root} holds no graph. Run `kgplugin sync SOURCE` first."
            )
        if self._open is None or self._open.folder != folder:
            try:
                self._open = OpenGraph(folder, load_snapshot(self.root / "snapshots" / folder))
            except (WorkspaceError, FileNotFoundError):
                if self.catalog.current().snapshot == folder:
                    raise
                return self.open_graph()  # other commands have replaced it, and then deleted it
        return self._open

    def open_model(self, opened: OpenGraph, name: str | None) -> OpenModel:
        contents = self.catalog.current()
        name = contents.model_name(name)
        folder = contents.models[name]
        chosen = opened.models.get(name)
        if chosen and chosen.folder == folder and chosen.rejected is contents.rejected:
            return chosen
        with self._loading:  # or each of many first callers would load a copy
            chosen = opened.models.get(name)
            if chosen and chosen.folder == folder:
                bound = chosen.bound
            else:
                edges = len(opened.graph.tables["edges"]["head"])
                keep = keeper(self.root / "models" / folder, edges, f"-{opened.folder}")
                bound = self.load(name).bind(opened.graph, keep=keep)
            opened.models[name] = chosen = OpenModel(name, folder, bound, contents.rejected)
        return chosen

    def load(self, name: str) -> "TrainedModel":
        from kgplugin.storage.models import load_model

        return load_model(self.root / "models" / self.catalog.current().models[name])

    def open_rules(self, opened: OpenGraph, name: str | None) -> OpenModel:
        """The model named, or else the default if it has rules, or else the first that has."""
        chosen, having = (
            self.catalog.current().model_name(name),
            [n for n, card in self.cards().items() if "rules" in card],
        )
        if chosen not in having and (name or not having):
            remedy = (
                f"Use --model {having[0]}." if having else "Run `kgplugin train --model rules`."
            )
            raise UsageError(f"This needs rules, and the model {chosen!r} has none. {remedy}")
        return self.open_model(opened, chosen if chosen in having else having[0])

    def card(self, name: str) -> dict[str, Any]:
        from kgplugin.storage.models import read_card

        return read_card(self.root / "models" / self.catalog.current().models[name])

    def cards(self) -> dict[str, dict[str, Any]]:
        return {name: self.card(name) for name in self.catalog.current().models}

    def checkpoint(self, name: str) -> CheckpointFolder:
        return CheckpointFolder(self.root / "checkpoints" / name)

    def interrupted(self) -> list[str]:
        return interrupted(self.root / "checkpoints")

    def commit_graph(self, pull: Pull, arguments: dict[str, Any] | None) -> None:
        # A new folder even for the same hash, so that syncing again repairs a damaged one.
        folder = f"{pull.graph.hash}-{secrets.token_hex(4)}"
        with self.catalog.changing() as contents:
            save_snapshot(self.root / "snapshots" / folder, pull.graph)
            contents.snapshot, contents.synced = folder, _now()
            contents.origins, contents.skipped = pull.origins, pull.skipped
            contents.last_sync = arguments
        self._open = OpenGraph(folder, load_snapshot(self.root / "snapshots" / folder))

    def commit_model(self, name: str, model: "TrainedModel") -> None:
        from kgplugin.storage.models import save_model

        folder = f"{name}-{secrets.token_hex(4)}"
        model.card["trained"] = _now()
        with self.catalog.changing() as contents:
            save_model(self.root / "models" / folder, model)
            contents.previous |= {name: contents.models[name]} if name in contents.models else {}
            contents.models[name] = folder
            contents.default_model = contents.default_model or name

    def lessons(self) -> Lessons | None:
        folder = self.catalog.current().lessons
        return load_lessons(self.root / "models" / folder) if folder else None

    def commit_lessons(self, lessons: Lessons) -> None:
        with self.catalog.changing() as contents:
            contents.lessons = f"{LESSONS}{secrets.token_hex(4)}"
            save_lessons(self.root / "models" / contents.lessons, lessons)

    def roll_back(self, name: str | None) -> None:
        """Swaps a model with its previous training, so doing it again rolls forward."""
        name = self.catalog.current().model_name(name)
        with self.catalog.changing() as contents:
            if name not in contents.previous:
                raise UsageError(
                    f"The model {name!r} has been trained once, so there is none to go back to."
                )
            verify(self.root / "models" / contents.previous[name])
            contents.models[name], contents.previous[name] = (
                contents.previous[name],
                contents.models[name],
            )
