"""What the verbs that write share: a checked target, then a dry run or a recorded one."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from kgplugin.options import ChosenLinks, WriteOptions, check
from kgplugin.results import Report, Rows
from kgplugin.storage.home import Home, OpenGraph, OpenModel
from kgplugin.tasks.predict import COLUMNS, scored
from kgplugin.tasks.writeback import Job, with_threshold
from kgplugin_connectors.errors import UsageError


class Writer:
    def __init__(
        self,
        home: Home,
        opened: OpenGraph,
        chosen: OpenModel,
        given: Mapping[str, Any],
        selection: object = None,
    ) -> None:
        """A `selection` tells its writes from all others, so that only its own links go stale."""
        self._home, self._chosen = home, chosen
        calibrated = chosen.bound.trained.card["calibrated"]
        self.options = with_threshold(check(WriteOptions, given), chosen.name, calibrated)
        self.min_score = self.options.min_score or 0
        self.codes = opened.names.of_relations(self.options.relation)
        self.relations = [opened.graph.relations[code] for code in self.codes]
        origins = home.catalog.current().origins
        query = hashlib.sha256(repr(selection).encode()).hexdigest()[:16] if selection else None
        self._job = Job(home.journal, origins, chosen.name, chosen.folder, self.options, query)

    def write(self, links: list[dict[str, Any]], notes: Sequence[str] = ()) -> Report | Rows:
        job, chosen = self._job, self._chosen
        notes = [*notes, *chosen.notes]
        if self.options.dry_run:
            return Rows(links, COLUMNS, chosen.name, job.preview(self.relations, links) + notes)
        with self._home.catalog.lock("write"):
            report = job.write(self.relations, links)
        return Report(report, notes=report["notes"] + notes)


def write_chosen(
    home: Home, opened: OpenGraph, chosen: OpenModel, given: Mapping[str, Any], links: object
) -> Report | Rows:
    if given.get("relation") or "top" in given:
        raise UsageError("`links` says what to write. Leave out `relation` and `top`.")
    picked, find = check(ChosenLinks, {"links": links}).links, opened.names.require
    writer = Writer(home, opened, chosen, {"min_score": 0, **given}, sorted(picked))
    codes = [(find("entities", h), find("relations", r), find("entities", t)) for h, r, t in picked]
    rows = scored(opened.graph, chosen.bound.links, codes, writer.min_score)
    left_out = len(set(codes)) - len(rows)
    note = f"Left out {left_out:,} of the links: stored, ruled out by types, or under the score."
    return writer.write(rows, [note] if left_out else [])
