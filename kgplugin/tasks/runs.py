"""The runs that `write` has made: listing them, and undoing one."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.arrays import Bools
from kgplugin.progress import OnProgress, Progress
from kgplugin_connectors.errors import UnknownNameError
from kgplugin_connectors.locations import open_sink
from kgplugin_connectors.records import Links, Origin, PredictedLink, Triple

COLUMNS = ["run", "model", "links", "undone", "finished", "relations", "min_score", "target"]
_BATCH = 5_000


@dataclass(frozen=True)
class Run:
    id: str
    target: Origin
    model: str
    training: str  # tells a model's retrainings apart
    selection: dict[str, Any]
    undone: bool = False
    finished: bool = True
    snapshot: str | None = None
    links_a_second: float | None = None

    def stands_beside(self, other: "Run") -> bool:
        """Whether it is not undone, and the two may replace each other's links."""
        purposes = ((run.target.location, run.model, run.selection) for run in (self, other))
        return not self.undone and next(purposes) == next(purposes)


class Journal(Protocol):
    """A run is recorded before the store is touched, so that a killed one can be resumed or undone.

    Its tables have the fields of a PredictedLink.
    """

    def runs(self) -> list[Run]: ...

    def links(self, run: str, replaced: bool = False) -> pa.Table: ...

    def record(self, run: Run, links: pa.Table, replaced: pa.Table) -> None: ...

    def mark(self, run: Run) -> None: ...


def count(links: pa.Table) -> int:
    """A link and its materialized copy count once."""
    if not pc.any(links["materialized"]).as_py():
        return len(links)
    return len(links.unify_dictionaries().group_by(["head", "relation", "tail"]).aggregate([]))


def applied(
    action: Callable[[Iterable[Links]], Iterator[list[bool]]],
    links: pa.Table,
    stage: str,
    on_progress: OnProgress = lambda _: None,
) -> Bools:
    """Gives a sink the links, a batch at a time, and gathers its marks."""

    def batches() -> Iterator[Links]:
        for start in range(0, len(links), _BATCH):
            on_progress(Progress(stage, start, len(links)))
            yield list(map(PredictedLink, *map(_listed, links.slice(start, _BATCH).columns)))

    return np.fromiter(chain.from_iterable(action(batches()) if len(links) else ()), bool)


def _listed(cells: Any) -> list[Any]:
    """Decoding a dictionary in Arrow is many times as fast as one value at a time."""
    plain = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
    return list(plain.to_numpy().tolist())


def list_runs(journal: Journal) -> list[dict[str, Any]]:
    return [
        {
            "run": run.id,
            "model": run.model,
            "links": count(journal.links(run.id)),
            "undone": run.undone,
            "finished": run.finished,
            "relations": run.selection["relations"],
            "min_score": run.selection["min_score"],
            "target": run.target.location,
        }
        for run in reversed(journal.runs())
    ]


def find_run(journal: Journal, name: str) -> Run:
    runs = {run.id: run for run in journal.runs()}
    if name not in runs:
        listing = (
            f"The latest are {', '.join([*runs][-5:])}." if runs else "Use the one that wrote it."
        )
        raise UnknownNameError(f"This workspace has no run {name!r}. {listing}")
    return runs[name]


def undo(journal: Journal, run: Run, rejected: Collection[Triple]) -> dict[str, Any]:
    sink, replaced = open_sink(run.target), journal.links(run.id, replaced=True)
    standing = {earlier.id for earlier in journal.runs() if not earlier.undone}
    later = (other for other in journal.runs() if other.id > run.id and other.stands_beside(run))
    restores = not run.undone and all(other.training == run.training for other in later)
    removed = sink.undo(run.id)
    links = zip(
        *(_listed(replaced[name]) for name in ("head", "relation", "tail", "run")), strict=True
    )
    wanted = [restores and link[3] in standing and link[:3] not in rejected for link in links]
    restorable = replaced.filter(pa.array(wanted, pa.bool_()))
    restored = count(restorable.filter(applied(sink.write, restorable, "Restoring")))
    journal.mark(replace(run, undone=True))
    missing = run.finished and not run.undone and not removed and len(journal.links(run.id))
    return {
        "run": run.id,
        "removed": removed,
        "restored": restored,
        "target": run.target.location,
        "notes": ["Its links are not there: they were replaced, or moved."] if missing else [],
    }


def targets_of(journal: Journal, link: Triple) -> list[Origin]:
    """Where runs that still stand may have put a link."""

    def has(links: pa.Table) -> bool:
        ends = (
            pc.field(name).cast(pa.string()) == id_
            for name, id_ in zip(PredictedLink._fields, link, strict=False)
        )
        return bool(len(links.filter(next(ends) & next(ends) & next(ends))))

    runs = (run for run in journal.runs() if not run.undone and has(journal.links(run.id)))
    return list({run.target.location: run.target for run in runs}.values())
