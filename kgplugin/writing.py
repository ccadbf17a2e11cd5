"""What `write` and `query --write` share: a checked target, then a dry run or a recorded one."""

from collections.abc import Mapping, Sequence
from typing import Any

from kgplugin.options import WriteOptions, check
from kgplugin.results import Report, Rows
from kgplugin.storage.home import Home, OpenGraph, OpenModel
from kgplugin.tasks.predict import COLUMNS
from kgplugin.tasks.writeback import Job, with_threshold


class Writer:
    def __init__(
        self,
        home: Home,
        opened: OpenGraph,
        chosen: OpenModel,
        given: Mapping[str, Any],
        query: str | None = None,
    ) -> None:
        self._home, self._chosen = home, chosen
        calibrated = chosen.bound.trained.card["calibrated"]
        self.options = with_threshold(check(WriteOptions, given), chosen.name, calibrated)
        self.min_score = self.options.min_score or 0
        self.codes = opened.names.of_relations(self.options.relation)
        self.relations = [opened.graph.relations[code] for code in self.codes]
        origins = home.catalog.current().origins
        self._job = Job(home.journal, origins, chosen.name, chosen.folder, self.options, query)

    def write(self, links: list[dict[str, Any]], notes: Sequence[str] = ()) -> Report | Rows:
        job, chosen = self._job, self._chosen
        notes = [*notes, *chosen.notes]
        if self.options.dry_run:
            return Rows(links, COLUMNS, chosen.name, job.preview(self.relations, links) + notes)
        with self._home.catalog.lock("write"):
            report = job.write(self.relations, links)
        return Report(report, notes=report["notes"] + notes)
