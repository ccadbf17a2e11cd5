"""Writes predicted links to a sink as a run that can be undone."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from time import monotonic
from typing import Any

import numpy as np
import pyarrow as pa

from kgplugin.options import WriteOptions
from kgplugin.progress import OnProgress
from kgplugin.tasks.proposals import Proposals
from kgplugin.tasks.runs import Journal, Run, applied, count
from kgplugin_connectors.errors import Error, PartlyWrittenError, SourceError, UsageError
from kgplugin_connectors.locations import open_sink, sink_origin
from kgplugin_connectors.records import Origin

_CAUTIOUS = 0.5
_TIMED_LINKS = 1_000  # fewer say little of a store's speed
_CHECKS_A_WRITE, _FILE_LINKS_A_SECOND = 3, 100_000  # until a run has shown the real rate
_TEXTS = ["head", "relation", "tail", "model", "run"]
_IDENTITY = [*_TEXTS, "materialized"]
_LOOK = "write --dry-run --min-score 0 --top 1"
_UNTYPED_PATTERNS = "Your own patterns without a type, such as (a)-->(b), now match PREDICTED too."
_BARE_MERGE = (
    "To keep a materialized link past undo, use `kgplugin accept`. "
    "A bare MERGE onto it cannot be seen."
)
_SKIPPED = "Skipped links were written before, are facts by now, or join nodes that no key finds."


def with_threshold(options: WriteOptions, model: str, calibrated: bool) -> WriteOptions:
    if options.min_score is None and not calibrated:
        raise UsageError(
            f"The model {model!r} is not calibrated, as its graph has too few links, so no score "
            "is known to be safe. Look at `write --dry-run --min-score 0 --top 1`, then give an "
            "explicit --min-score."
        )
    return (
        options.model_copy(update={"min_score": _CAUTIOUS})
        if options.min_score is None
        else options
    )


class Job:
    """Made before the links are predicted, so that a bad target is refused at once."""

    def __init__(
        self,
        journal: Journal,
        synced: Sequence[Origin],
        model: str,
        training: str,
        options: WriteOptions,
        query: str | None,
        on_progress: OnProgress,
    ) -> None:
        self._journal, self._model, self._training = journal, model, training
        self._options, self._on_progress, self._began = options, on_progress, monotonic()
        self._target, self._query = None, {"query": query} if query else {}
        if options.to or not options.dry_run or (len(synced) == 1 and synced[0].is_store):
            self._target = sink_origin(options.to, synced)
            open_sink(self._target, options.materialize)

    def preview(self, relations: list[str], links: Proposals) -> tuple[Proposals, list[str]]:
        """Without the links that the store has by now; and notes."""
        notes, predicted = self._advice(links), monotonic()
        if not self._target:
            return links, notes
        run = self._run(relations, links)
        if stale := count(self._stale(run, links)):
            notes.append(
                f"A write would also remove {stale:,} stale links of this model's earlier runs."
            )
        try:
            table = links.table(run.model, run.id)
            missing = applied(open_sink(run.target).missing, table, "Checking", self._on_progress)
        except SourceError as error:
            return links, [
                *notes,
                f"These were not checked against the store, as a write's are. {error}",
            ]
        if known := int((~missing).sum()):
            notes.append(
                f"Left out {known:,} links that are facts by now, or whose nodes no key finds."
            )
        seconds = (
            predicted
            - self._began
            + self._seconds(run, len(links) + stale, monotonic() - predicted)
        )
        return links.where(missing), [*notes, f"A write would take about {max(1, seconds):,.0f} s."]

    def _seconds(self, run: Run, links: int, checking: float) -> float:
        links *= 1 + self._options.materialize
        for earlier in reversed(self._journal.runs()):
            if earlier.target.location == run.target.location and earlier.links_a_second:
                return links / earlier.links_a_second
        return _CHECKS_A_WRITE * checking + links / _FILE_LINKS_A_SECOND

    def write(self, relations: list[str], links: Proposals) -> dict[str, Any]:
        journal, materialize = self._journal, self._options.materialize
        sink, fresh = open_sink((run := self._run(relations, links)).target), run.id
        run = next(
            (r for r in journal.runs() if replace(r, id=fresh) == run), run
        )  # if interrupted
        sink.check(links.entities, links.relations if materialize else [])
        links = links.by_head() if run.target.is_store else links
        table, stale = links.table(run.model, run.id, materialize), self._stale(run, links)
        journal.record(run, table, stale)
        try:
            started = monotonic()
            written = table.filter(applied(sink.write, table, "Writing", self._on_progress))
            rate = len(table) / (monotonic() - started) if len(written) >= _TIMED_LINKS else None
            removed = applied(sink.retract, stale, "Replacing", self._on_progress)
            replaced = stale.filter(removed) if run.id == fresh else stale
            journal.record(replace(run, finished=True, links_a_second=rate), written, replaced)
        except (Error, OSError, KeyboardInterrupt) as error:
            raise PartlyWrittenError(
                f"{str(error).rstrip('.') or 'Interrupted'}. Some links may have been written. To "
                f"go on, repeat the command. To remove them: kgplugin undo {run.id}"
            ) from error
        notes = self._advice(links) + [_SKIPPED] * (count(written) < len(links))
        notes += ["This run had been interrupted, and is now complete."] * (run.id != fresh)
        if len(written) and run.target.kind == "neo4j":
            notes += [_UNTYPED_PATTERNS, *[_BARE_MERGE] * materialize]
        return {
            "run": run.id,
            "written": count(written),
            "skipped": len(links) - count(written),
            "replaced": count(replaced),
            "model": run.model,
            "target": run.target.location,
            "notes": notes,
        }

    def _advice(self, links: Proposals) -> list[str]:
        if len(links) or not self._options.min_score:
            return []
        command = "query --write --dry-run --min-score 0" if self._query else _LOOK
        return [
            f"No new link reaches the score {self._options.min_score:g}. See the best there are "
            f"with `{command}`, then choose a --min-score."
        ]

    def _run(self, relations: list[str], links: Proposals) -> Run:
        assert self._target
        name = (
            f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + secrets.token_hex(2)[1:]
        )  # ids sort by time
        selection = self._options.model_dump(include={"min_score", "top", "materialize"})
        selection |= {"relations": relations} | self._query
        selection |= {"types": sorted(self._options.type)} if self._options.type else {}
        return Run(
            name,
            self._target,
            self._model,
            self._training,
            selection,
            finished=False,
            snapshot=links.graph.hash,
        )

    def _stale(self, run: Run, links: Proposals) -> pa.Table:
        """What other trainings wrote for this selection and this one does not propose again."""
        journal, graph = self._journal, links.graph
        alike = [earlier for earlier in journal.runs() if earlier.stands_beside(run)]
        parts, proposed = (
            [_plain(links.where(links.scores < 0).table("", ""))],
            graph.index(links.links),
        )
        vocabularies = graph.entities, graph.relations, graph.entities
        for earlier in alike:
            if (earlier.training, earlier.snapshot) == (run.training, run.snapshot):
                continue
            table = journal.links(earlier.id)
            codes = np.column_stack(
                [
                    part.codes(cells)
                    for part, cells in zip(vocabularies, table.columns, strict=False)
                ]
            )
            kept = (
                (codes >= 0).all(axis=1)
                if earlier.training == run.training
                else proposed.holds(codes)
            )
            parts.append(_plain(table.filter(~kept)))
        stale = pa.concat_tables(parts)
        for later in (later for later in alike if later.finished and len(stale)):
            gone = _plain(journal.links(later.id, replaced=True))
            stale = stale.join(gone, _IDENTITY, join_type="left anti")
        return stale


def _plain(links: pa.Table) -> pa.Table:
    return links.cast(
        pa.schema({f.name: pa.string() if f.name in _TEXTS else f.type for f in links.schema})
    )
