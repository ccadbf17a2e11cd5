"""The verbs that pull and describe the graph."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kgplugin import options
from kgplugin.graph.changes import changes
from kgplugin.graph.names import Kind
from kgplugin.graph.summary import summarise
from kgplugin.options import check
from kgplugin.results import Report, Rows
from kgplugin.tasks.sync import read_sources, repeatable
from kgplugin.workspace.base import Base, Place, Several, verb
from kgplugin_connectors.errors import WorkspaceError
from kgplugin_connectors.locations import locate


class GraphVerbs(Base):
    @verb
    def sync(
        self,
        *sources: Any,
        key: Several | Mapping[str, Several] = None,
        columns: Several = None,
        relation: str | None = None,
        include_relation: Several = None,
        exclude_relation: Several = None,
        include_type: Several = None,
        exclude_type: Several = None,
        include_graph: Several = None,
        exclude_graph: Several = None,
        type_predicate: Several = None,
        where: Several = None,
        skip: Several = None,
        query: str | None = None,
        update_url: str | None = None,
        timeout: str | float | None = None,
    ) -> Report:
        """Replaces the snapshot with the union of the sources, and says what changed.

        Without sources it repeats the last sync, with its options.
        """
        given = {n: value for n, value in locals().items() if n in options.ReadOptions.model_fields}
        given, contents = (
            {n: v for n, v in given.items() if v not in (None, ())},
            self._home.catalog.current(),
        )
        listed = [
            s for group in sources for s in (group if isinstance(group, list | tuple) else [group])
        ]
        if not sources and contents.last_sync:
            given = contents.last_sync | given
            listed = given.pop("sources")
        chosen = check(options.ReadOptions, given)
        pull, old = read_sources(listed, chosen, contents.origins, self._on_progress), None
        with suppress(WorkspaceError):  # a sync also repairs a damaged snapshot
            old = self.graph
        self._home.commit_graph(pull, repeatable(listed, chosen))
        report = Report(self.info(), **changes(old, pull.graph))
        return Report(report, notes=report.get("notes", []) + pull.notes)

    def _sync_as(self, job: options.SyncOptions, base: Path) -> Report:
        locations = [locate(source, base).location for source in job.sources]
        return self.sync(locations, **job.model_dump(exclude={"sources"}))

    @verb
    def info(self) -> Report:
        contents = self._home.catalog.current()
        return Report(
            summarise(self.graph, contents.origins, contents.skipped),
            synced=contents.synced,
            last_sync=contents.last_sync,
        )

    @verb
    def names(self, ids: Sequence[str], *, of_all: bool = False) -> dict[str, str]:
        """The readable names of those of the entities that have one.

        With `of_all`, also of relations and types, and an id's last part where there is no name.
        """
        opened = self._home.open_graph()
        return opened.names.readable(ids) if of_all else opened.names.given(ids)

    @verb
    def complete(self, text: str, *, top: int = 10, kind: Sequence[Kind] = ()) -> Rows:
        """Relations, types, properties and entities that have the text in their names."""
        from kgplugin.tasks.phrases import COMPLETION_COLUMNS, Phrases

        limits, opened = check(options.ListOptions, {"top": top}), self._home.open_graph()
        phrases = Phrases(opened.graph, opened.names, self._home.catalog.current().keys)
        return Rows(phrases.completions(text, limits.top, kind), COMPLETION_COLUMNS)

    @verb
    def examples(self) -> Rows:
        """Queries to start from, made from this graph, in both languages."""
        from kgplugin.tasks.phrases import EXAMPLE_COLUMNS, Phrases

        opened, contents = self._home.open_graph(), self._home.catalog.current()
        model = self._home.open_model(opened, None).links if contents.models else None
        phrases = Phrases(opened.graph, opened.names, contents.keys)
        return Rows(list(phrases.examples(model)), EXAMPLE_COLUMNS)

    @verb
    def split_inductive(
        self, folder: Place, *, share: float = 0.3, holdout: float = 0.1, seed: int = 0
    ) -> Report:
        """Cuts the graph into `training` and `inference` folders that share no entity."""
        from kgplugin.tasks.inductive_split import write_inductive_split

        given = {"folder": os.fspath(folder), "share": share, "holdout": holdout, "seed": seed}
        return Report(write_inductive_split(self.graph, check(options.CutOptions, given)))
