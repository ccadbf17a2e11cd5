"""The steps behind the verbs that change a store: `write`, `accept` and `reject`."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kgplugin.models.rejecting import rejections
from kgplugin.options import ChosenLinks, WriteOptions, check
from kgplugin.progress import OnProgress
from kgplugin.results import Report, Rows
from kgplugin.storage.home import Home, OpenGraph, OpenModel
from kgplugin.tasks.predict import COLUMNS
from kgplugin.tasks.proposals import Proposals, left_out, propose, scored
from kgplugin.tasks.runs import targets_of
from kgplugin.tasks.writeback import Job, with_threshold
from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.locations import open_sink, open_store
from kgplugin_connectors.records import Origin, Triple


class Writer:
    def __init__(
        self,
        home: Home,
        opened: OpenGraph,
        chosen: OpenModel,
        given: Mapping[str, Any],
        selection: object = None,
        on_progress: OnProgress = lambda _: None,
    ) -> None:
        """A `selection` tells its writes from all others, so that only its own links go stale."""
        self._home, self._opened, self._chosen, self._on_progress = (
            home,
            opened,
            chosen,
            on_progress,
        )
        calibrated = chosen.bound.trained.card["calibrated"]
        self._options = with_threshold(check(WriteOptions, given), chosen.name, calibrated)
        self.min_score = self._options.min_score or 0
        self._codes = opened.names.of_relations(self._options.relation)
        self.relations = [opened.graph.relations[code] for code in self._codes]
        origins = home.catalog.current().origins
        query = hashlib.sha256(repr(selection).encode()).hexdigest()[:16] if selection else None
        self._job = Job(
            home.journal, origins, chosen.name, chosen.folder, self._options, query, on_progress
        )

    def write_best(self) -> Report | Rows:
        graph, names, options = self._opened.graph, self._opened.names, self._options
        members = [graph.of_type(names.require("types", name)) for name in options.type]
        limits = np.logical_or.reduce(members) if members else None, options.top, self.min_score
        links = propose(graph, self._chosen.links, self._codes, *limits, self._on_progress)
        return self.write(links, [] if self._codes else left_out(graph))

    def write(self, links: Proposals, notes: Sequence[str] = ()) -> Report | Rows:
        job, chosen = self._job, self._chosen
        notes = [*notes, *chosen.notes]
        if self._options.dry_run:
            links, advice = job.preview(self.relations, links)
            return Rows(links.rows(), COLUMNS, chosen.name, advice + notes)
        with self._home.catalog.lock("write"):
            rejected = self._home.catalog.current().rejected
            if rejected and rejected != chosen.rejected:  # while the links were being predicted
                links = links.where(~rejections(self._opened.graph, rejected).holds(links.links))
            report = job.write(self.relations, links)
        return Report(report, notes=report["notes"] + notes)


def write_chosen(
    home: Home, opened: OpenGraph, chosen: OpenModel, given: Mapping[str, Any], links: object
) -> Report | Rows:
    if given.get("relation") or given.get("type") or "top" in given:
        raise UsageError("`links` says what to write. Leave out `relation`, `type` and `top`.")
    picked = check(ChosenLinks, {"links": links}).links
    writer = Writer(home, opened, chosen, {"min_score": 0, **given}, sorted(picked))
    codes = {opened.names.of_link(*link) for link in picked}
    found = scored(opened.graph, chosen.links, np.array(list(codes)), writer.min_score)
    why = "stored, rejected, ruled out by types, or under the score"
    note = f"Left out {len(codes) - len(found):,} of the links: {why}."
    return writer.write(found, [note] * (len(found) < len(codes)))


def _ids(home: Home, link: Sequence[str | None]) -> Triple:
    if None in link:
        raise UsageError("Name the link with all of --head, --relation and --tail.")
    opened = home.open_graph()
    graph, (head, relation, tail) = opened.graph, map(str, link)
    find = opened.names.require
    return (
        graph.entities[find("entities", head)],
        graph.relations[find("relations", relation)],
        graph.entities[find("entities", tail)],
    )


def _forget(home: Home, link: Triple, stores: Sequence[Origin]) -> int:
    targets = {origin.location: origin for origin in (*targets_of(home.journal, link), *stores)}
    return sum(open_sink(target).forget(link) for target in targets.values())


def accept(home: Home, given: Sequence[str | None]) -> Report:
    link, origins = _ids(home, given), home.catalog.current().origins
    if len(origins) != 1 or not origins[0].is_store:
        raise UsageError(
            "The graph did not come from a single store, and input files are never changed. Add "
            "the link to your data, and sync again."
        )
    with home.catalog.lock("write"):
        is_new = open_store(origins[0]).assert_fact(link)
        removed = _forget(home, link, origins)
        if list(link) in home.catalog.current().rejected:
            clear(home, link)
    note = "Queries have it as a fact after the next sync." if is_new else "It was a fact already."
    if (home.catalog.current().last_sync or {}).keys() & {"query", "where"}:
        note = (
            "It is in the store, but a sync reads it only if it passes your --query or --where. "
            "Give it the properties that those ask for."
        )
    return Report(
        zip(COLUMNS, link, strict=False), accepted=int(is_new), removed=removed, notes=[note]
    )


def reject(home: Home, given: Sequence[str | None]) -> Report:
    link, opened = _ids(home, given), home.open_graph()
    if opened.graph.adjacency.holds(np.array([opened.names.of_link(*link)]))[0]:
        raise UsageError(
            "That link is a stored fact. To be rid of it, delete it in the store, and sync."
        )
    with home.catalog.lock("write"):
        with home.catalog.changing() as contents:
            is_new = list(link) not in contents.rejected
            contents.rejected += [list(link)] * is_new
        removed = _forget(home, link, [])
    return Report(zip(COLUMNS, link, strict=False), rejected=int(is_new), removed=removed)


def clear(home: Home, given: Sequence[str | None]) -> Report:
    """Without a link, all rejections."""
    home.open_graph()
    is_listed = (
        not any(given) or list(given) in home.catalog.current().rejected
    )  # its ends may be gone
    link = list(given if is_listed else _ids(home, given))
    with home.catalog.changing() as contents:
        kept = [other for other in contents.rejected if any(link) and other != link]
        cleared, contents.rejected = len(contents.rejected) - len(kept), kept
    return Report(cleared=cleared)
