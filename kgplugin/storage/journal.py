"""The record of write-back runs: a JSON file and two Arrow files for each."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa

from kgplugin.storage.formats import origin_from, read_json, read_table, write_json, write_table
from kgplugin.tasks.writeback import Run
from kgplugin_connectors.files import replacing
from kgplugin_connectors.records import PredictedLink

_TYPES = {"score": pa.float64(), "materialized": pa.bool_()}


@dataclass(frozen=True)
class RunFolders:
    root: Path

    def runs(self) -> list[Run]:
        records = map(read_json, sorted(self.root.glob("*/run.json")))
        return [Run(**fields | {"target": origin_from(fields["target"])}) for fields in records]

    def links(self, run: str, replaced: bool = False) -> list[PredictedLink]:
        table = read_table(self._table(run, replaced))
        return list(
            map(PredictedLink, *(table[name].to_pylist() for name in PredictedLink._fields))
        )

    def record(self, run: Run, links: list[PredictedLink], replaced: list[PredictedLink]) -> None:
        (self.root / run.id).mkdir(parents=True, exist_ok=True)
        for is_replaced, rows in ((False, links), (True, replaced)):
            columns = {
                name: pa.array([row[position] for row in rows], _TYPES.get(name, pa.string()))
                for position, name in enumerate(PredictedLink._fields)
            }
            with replacing(self._table(run.id, is_replaced)) as scratch:
                write_table(scratch, columns)
        self.mark(run)

    def mark(self, run: Run) -> None:
        with replacing(self.root / run.id / "run.json") as scratch:
            write_json(scratch, asdict(run))

    def forget(self, run: str) -> None:
        (self.root / run / "run.json").unlink()
        shutil.rmtree(self.root / run)

    def _table(self, run: str, replaced: bool) -> Path:
        return self.root / run / ("replaced.arrow" if replaced else "links.arrow")
