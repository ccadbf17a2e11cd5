"""An RDF file of predicted links."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyoxigraph as ox

from kgplugin_connectors.files import replacing
from kgplugin_connectors.rdf.documents import SYNTAXES
from kgplugin_connectors.rdf.predictions import MATERIALIZED, PREDICTIONS, StoreSink
from kgplugin_connectors.records import PredictedLink
from kgplugin_connectors.tables.link_file import not_ours
from kgplugin_connectors.values import NAMESPACE


@dataclass(frozen=True)
class RdfLinkFile:
    path: Path

    @property
    def _syntax(self) -> ox.RdfFormat:
        return SYNTAXES[self.path.suffix.lower()]

    def write(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        with self._editing() as sink:
            return sink.write(links)

    def retract(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        with self._editing() as sink:
            return sink.retract(links)

    def undo(self, run: str) -> int:
        with self._editing() as sink:
            return sink.undo(run)

    @contextmanager
    def _editing(self) -> Iterator[StoreSink]:
        store = ox.Store()
        graph = None if self._syntax.supports_datasets else PREDICTIONS
        if self.path.exists():
            try:
                store.load(path=self.path, format=self._syntax, to_graph=graph)
            except SyntaxError as error:
                raise not_ours(self.path) from error
            if not len(store) and self.path.stat().st_size:
                raise not_ours(self.path)
        for quad in store:
            if quad.graph_name != MATERIALIZED and not str(quad.subject).startswith(
                f"<{NAMESPACE}"
            ):
                raise not_ours(self.path)
        yield StoreSink(store)
        if not len(store):
            self.path.unlink(missing_ok=True)
            return
        with replacing(self.path) as scratch:
            store.dump(scratch, self._syntax, from_graph=graph, prefixes={"kg": NAMESPACE})
