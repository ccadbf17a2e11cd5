"""A TSV or CSV file of predicted links."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.files import replacing
from kgplugin_connectors.records import Links, PredictedLink, Triple

SEPARATORS = {".tsv": "\t", ".csv": ","}
LINK_COLUMNS = ["head", "relation", "tail", "score", "model", "run"]

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from running a cell as a formula. `_as_typed` reverses it."""
    return "'" + cell if _FORMULA.match(cell) else cell


def _as_typed(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def not_ours(path: Path) -> SourceError:
    return SourceError(
        f"{path} holds something other than kgplugin's predictions, and was left as it is. "
        "Name a new file with --to."
    )


@dataclass(frozen=True)
class TableLinkFile:
    path: Path

    def check(self, entities: Sequence[str], asserted: Sequence[str]) -> None:
        deque(self._held(), maxlen=0)

    def missing(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        return ([True] * len(links) for links in batches)

    def write(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        owners = {link[:3]: link.run for link in self._held()}
        with self._saving() as save:
            save(self._held())
            for links in batches:
                save(link for link in links if link[:3] not in owners)
                yield [owners.get(link[:3], link.run) == link.run for link in links]

    def retract(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        held = {(link[:3], link.run) for link in self._held()}
        for links in batches:
            yield [(link[:3], link.run) in held for link in links]
            held -= {(link[:3], link.run) for link in links}
        self._remove(lambda link: (link[:3], link.run) not in held)

    def undo(self, run: str) -> int:
        return self._remove(lambda link: link.run == run)

    def forget(self, link: Triple) -> bool:
        return self._remove(lambda held: held[:3] == link) > 0

    def _remove(self, is_removed: Callable[[PredictedLink], bool]) -> int:
        counts = Counter(map(is_removed, self._held()))
        if not counts[False]:
            self.path.unlink(missing_ok=True)
        elif counts[True]:
            with self._saving() as save:
                save(filterfalse(is_removed, self._held()))
        return counts[True]

    def _held(self) -> Iterator[PredictedLink]:
        if not self.path.exists():
            return
        with self.path.open(encoding="utf-8-sig", newline="") as stream:
            rows = csv.reader(stream, delimiter=SEPARATORS[self.path.suffix.lower()])
            try:
                if next(rows, LINK_COLUMNS) != LINK_COLUMNS:
                    raise not_ours(self.path)
                cells = ([_as_typed(cell) for cell in row] for row in rows if row)
                yield from (
                    PredictedLink(h, r, t, float(p), m, run) for h, r, t, p, m, run in cells
                )
            except (ValueError, csv.Error) as error:
                raise not_ours(self.path) from error

    @contextmanager
    def _saving(self) -> Iterator[Callable[[Iterable[PredictedLink]], None]]:
        with (
            replacing(self.path) as scratch,
            scratch.open("w", encoding="utf-8", newline="") as out,
        ):
            writer = csv.writer(out, delimiter=SEPARATORS[self.path.suffix.lower()])
            writer.writerow(LINK_COLUMNS)
            yield lambda links: writer.writerows(
                [as_text(str(c)) for c in link[:6]] for link in links
            )
