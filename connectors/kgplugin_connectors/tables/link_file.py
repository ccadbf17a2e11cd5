"""A TSV or CSV file of predicted links."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.files import replacing
from kgplugin_connectors.records import PredictedLink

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

    def write(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        held = {link[:3]: link for link in self._load()}
        written = [link for link in links if held.setdefault(link[:3], link).run == link.run]
        self._save(list(held.values()))
        return written

    def retract(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        held = {(link[:3], link.run): link for link in self._load()}
        retracted = [link for link in links if held.pop((link[:3], link.run), None)]
        self._save(list(held.values()))
        return retracted

    def undo(self, run: str) -> int:
        held = self._load()
        kept = [link for link in held if link.run != run]
        if kept:
            self._save(kept)
        else:
            self.path.unlink(missing_ok=True)
        return len(held) - len(kept)

    def _load(self) -> list[PredictedLink]:
        if not self.path.exists():
            return []
        with self.path.open(encoding="utf-8-sig", newline="") as stream:
            rows = csv.reader(stream, delimiter=SEPARATORS[self.path.suffix.lower()])
            try:
                if next(rows, LINK_COLUMNS) != LINK_COLUMNS:
                    raise not_ours(self.path)
                cells = ([_as_typed(cell) for cell in row] for row in rows if row)
                return [PredictedLink(h, r, t, float(p), m, run) for h, r, t, p, m, run in cells]
            except (ValueError, csv.Error) as error:
                raise not_ours(self.path) from error

    def _save(self, links: list[PredictedLink]) -> None:
        with (
            replacing(self.path) as scratch,
            scratch.open("w", encoding="utf-8", newline="") as out,
        ):
            writer = csv.writer(out, delimiter=SEPARATORS[self.path.suffix.lower()])
            writer.writerow(LINK_COLUMNS)
            writer.writerows([as_text(str(cell)) for cell in link[:6]] for link in links)
