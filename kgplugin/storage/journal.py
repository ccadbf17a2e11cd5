"""The record of write-back runs: a JSON file and two tables for each."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa

from kgplugin.storage.formats import decoding, origin_from, read_json, read_table, write_json
from kgplugin.tasks.runs import Run
from kgplugin_connectors.files import replacing


@dataclass(frozen=True)
class RunFolders:
    root: Path

    def runs(self) -> list[Run]:
        return list(map(_read_run, sorted(self.root.glob("*/run.json"))))

    def links(self, run: str, replaced: bool = False) -> pa.Table:
        from pyarrow import parquet

        path = self._table(run, replaced)
        if (earlier_format := path.with_suffix(".arrow")).exists():
            return pa.table(read_table(earlier_format))
        with (
            decoding(path, OSError),
            parquet.ParquetFile(path, page_checksum_verification=True) as file,
        ):
            return file.read()

    def record(self, run: Run, links: pa.Table, replaced: pa.Table) -> None:
        from pyarrow import parquet

        for folder in self.root.glob("*"):
            if not (folder / "run.json").exists():  # killed before it wrote anything
                shutil.rmtree(folder, ignore_errors=True)
        (self.root / run.id).mkdir(parents=True, exist_ok=True)
        for is_replaced, table in ((False, links), (True, replaced)):
            with replacing(self._table(run.id, is_replaced)) as scratch:
                parquet.write_table(table, scratch, write_page_checksum=True)
        self.mark(run)

    def mark(self, run: Run) -> None:
        with replacing(self.root / run.id / "run.json") as scratch:
            write_json(scratch, asdict(run))

    def _table(self, run: str, replaced: bool) -> Path:
        return self.root / run / ("replaced.parquet" if replaced else "links.parquet")


def _read_run(path: Path) -> Run:
    fields = read_json(path)
    with decoding(path, TypeError):
        return Run(**fields | {"target": origin_from(fields["target"])})
