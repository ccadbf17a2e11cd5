"""An embedded Oxigraph store, as a source and a sink."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyoxigraph as ox

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.rdf.predictions import StoreSink
from kgplugin_connectors.rdf.statements import StatementReader, canonical_lines
from kgplugin_connectors.records import Batch, Origin, PredictedLink


@dataclass(frozen=True)
class OxigraphStore:
    """Holds the store open only during a call, since one process at a time can have it."""

    folder: Path

    def read(self) -> Iterator[Batch]:
        reader = StatementReader(scope=None, has_graphs=True)
        for lines in canonical_lines(self._open()):
            yield from reader.batches(lines)
        yield Origin("oxigraph", f"oxigraph:{self.folder.resolve()}")

    def write(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        return StoreSink(self._open()).write(links)

    def retract(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        return StoreSink(self._open()).retract(links)

    def undo(self, run: str) -> int:
        return StoreSink(self._open()).undo(run)

    def _open(self) -> ox.Store:
        if not (self.folder / "CURRENT").is_file():  # opening would create a store there
            raise SourceError(
                f"There is no Oxigraph store in {self.folder}. Name the folder that was given to "
                "`oxigraph load --location` or to pyoxigraph.Store."
            )
        try:
            return ox.Store(self.folder)
        except (OSError, RuntimeError) as error:
            if "lock" in str(error).lower():
                raise SourceError(
                    f"The Oxigraph store in {self.folder} is locked: it is open elsewhere. "
                    "Stop the server or close the Store that has it, and try again."
                ) from error
            raise SourceError(
                f"Cannot open the Oxigraph store in {self.folder}: {error}. "
                "Check its permissions, and that Oxigraph 0.5 can open it."
            ) from error
