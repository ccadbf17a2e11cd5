"""Writes predicted links to a sink as a run that can be undone."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Protocol, TypeAlias

from kgplugin.options import WriteOptions
from kgplugin_connectors.errors import Error, PartlyWrittenError, UnknownNameError, UsageError
from kgplugin_connectors.locations import open_sink, sink_origin
from kgplugin_connectors.records import RUN_TAG, Origin, PredictedLink

Links: TypeAlias = list[PredictedLink]
Proposals: TypeAlias = Sequence[Mapping[str, Any]]

_CAUTIOUS = 0.5
_LOOK = "write --dry-run --min-score 0 --top 1"
_UNTYPED_PATTERNS = "Your own patterns without a type, such as (a)-->(b), now match PREDICTED too."
_BARE_MERGE = (
    f"To keep a materialized link past undo, remove its {RUN_TAG} or give it a property. "
    "A bare MERGE onto it cannot be seen."
)
_SKIPPED = "Skipped links were written before, are facts by now, or join nodes that no key finds."


@dataclass(frozen=True)
class Run:
    id: str
    target: Origin
    model: str
    training: str  # tells a model's retrainings apart
    selection: dict[str, Any]
    undone: bool = False


class Journal(Protocol):
    """A run is recorded before the store is touched, so that a killed one can be undone."""

    def runs(self) -> list[Run]: ...

    def links(self, run: str, replaced: bool = False) -> Links: ...

    def record(self, run: Run, links: Links, replaced: Links) -> None: ...

    def mark(self, run: Run) -> None: ...

    def forget(self, run: str) -> None: ...


def _count(links: Iterable[PredictedLink]) -> int:
    """A link and its materialized copy count once."""
    return len({link[:3] for link in links})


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
        query: str | None = None,
    ) -> None:
        self._journal, self._model, self._training, self._options = (
            journal,
            model,
            training,
            options,
        )
        self._target, self._query = None, {"query": query} if query else {}
        if options.to or not options.dry_run or (len(synced) == 1 and synced[0].is_store):
            self._target = sink_origin(options.to, synced)
            open_sink(self._target, options.materialize)

    def preview(self, relations: list[str], rows: Proposals) -> list[str]:
        stale = _count(self._stale(self._run(relations), rows)) if self._target else 0
        replacing = f"A write would also remove {stale:,} stale links of this model's earlier runs."
        return [*self._advice(rows), *([replacing] if stale else [])]

    def write(self, relations: list[str], rows: Proposals) -> dict[str, Any]:
        run, journal = self._run(relations), self._journal
        links = [
            PredictedLink(
                row["head"], row["relation"], row["tail"], row["score"], run.model, run.id, copy
            )
            for row in rows
            for copy in ((False, True) if self._options.materialize else (False,))
        ]
        sink, stale = open_sink(run.target), self._stale(run, rows)
        journal.record(run, links, [])
        try:
            written = sink.write(links)
        except (PartlyWrittenError, KeyboardInterrupt) as error:
            cause = str(error) or "Interrupted. Some links may have been written."
            raise PartlyWrittenError(f"{cause} To remove them: kgplugin undo {run.id}") from error
        except Error:
            journal.forget(run.id)
            raise
        journal.record(run, written, stale)
        replaced = sink.retract(stale) if stale else []
        if len(replaced) < len(stale):
            journal.record(run, written, replaced)
        warnings = [_SKIPPED] if _count(written) < len(rows) else []
        if written and run.target.kind == "neo4j":
            warnings += [_UNTYPED_PATTERNS, *([_BARE_MERGE] if self._options.materialize else [])]
        return {
            "run": run.id,
            "written": _count(written),
            "skipped": len(rows) - _count(written),
            "replaced": _count(replaced),
            "model": run.model,
            "target": run.target.location,
            "notes": [*self._advice(rows), *warnings],
        }

    def _advice(self, rows: Proposals) -> list[str]:
        if rows or not self._options.min_score:
            return []
        command = "query --write --dry-run --min-score 0" if self._query else _LOOK
        return [
            f"No new link reaches the score {self._options.min_score:g}. See the best there are "
            f"with `{command}`, then choose a --min-score."
        ]

    def _run(self, relations: list[str]) -> Run:
        assert self._target
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        selection = self._options.model_dump(include={"min_score", "top", "materialize"})
        return Run(
            name,
            self._target,
            self._model,
            self._training,
            selection | {"relations": relations} | self._query,
        )

    def _stale(self, run: Run, rows: Proposals) -> Links:
        """What the model's earlier trainings wrote for this selection, and this one does not."""
        journal = self._journal
        alike = [
            earlier
            for earlier in journal.runs()
            if (earlier.target.location, earlier.model, earlier.selection, earlier.undone)
            == (run.target.location, run.model, run.selection, False)
        ]
        gone = {link for earlier in alike for link in journal.links(earlier.id, replaced=True)}
        proposed = {(row["head"], row["relation"], row["tail"]) for row in rows}
        return [
            link
            for earlier in alike
            if earlier.training != run.training
            for link in journal.links(earlier.id)
            if link[:3] not in proposed and link not in gone
        ]


def find_run(journal: Journal, name: str) -> Run:
    runs = {run.id: run for run in journal.runs()}
    if name not in runs:
        listing = (
            f"The latest are {', '.join([*runs][-5:])}." if runs else "Use the one that wrote it."
        )
        raise UnknownNameError(f"This workspace has no run {name!r}. {listing}")
    return runs[name]


def undo(journal: Journal, run: Run) -> dict[str, Any]:
    sink = open_sink(run.target)
    removed = sink.undo(run.id)
    standing = {earlier.id for earlier in journal.runs() if not earlier.undone}
    replaced = journal.links(run.id, replaced=True) if run.id in standing else []
    restorable = [link for link in replaced if link.run in standing]
    restored = _count(sink.write(restorable)) if restorable else 0
    journal.mark(replace(run, undone=True))
    missing = run.id in standing and not removed and journal.links(run.id)
    return {
        "run": run.id,
        "removed": removed,
        "restored": restored,
        "target": run.target.location,
        "notes": ["Its links are not there: they were replaced, or moved."] if missing else [],
    }


RUN_COLUMNS = ["run", "model", "links", "undone", "relations", "min_score", "target"]


def list_runs(journal: Journal) -> list[dict[str, Any]]:
    return [
        {
            "run": run.id,
            "model": run.model,
            "links": _count(journal.links(run.id)),
            "undone": run.undone,
            "relations": run.selection["relations"],
            "min_score": run.selection["min_score"],
            "target": run.target.location,
        }
        for run in reversed(journal.runs())
    ]
