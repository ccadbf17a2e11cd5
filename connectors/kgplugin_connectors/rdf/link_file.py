"""An RDF file of predicted links, edited as a store in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyoxigraph as ox

from kgplugin_connectors.files import replacing
from kgplugin_connectors.rdf.documents import SYNTAXES
from kgplugin_connectors.rdf.oxigraph import Embedded
from kgplugin_connectors.sparql.dataset import MATERIALIZED, PREDICTIONS
from kgplugin_connectors.tables.link_file import not_ours
from kgplugin_connectors.values import NAMESPACE


class _Edited(Embedded):
    changed = False

    def update(self, text: str) -> None:
        super().update(text)
        self.changed = True


@contextmanager
def editing(path: Path) -> Iterator[Embedded]:
    store, syntax = ox.Store(), SYNTAXES[path.suffix.lower()]
    graph = None if syntax.supports_datasets else ox.NamedNode(PREDICTIONS[1:-1])
    if path.exists():
        try:
            store.load(path=path, format=syntax, to_graph=graph)
        except SyntaxError as error:
            raise not_ours(path) from error
        if not len(store) and path.stat().st_size:
            raise not_ours(path)
    for quad in store:
        if str(quad.graph_name) != MATERIALIZED and not str(quad.subject).startswith(
            f"<{NAMESPACE}"
        ):
            raise not_ours(path)
    yield (edited := _Edited(store))
    if edited.changed and not len(store):
        path.unlink(missing_ok=True)
    elif edited.changed:
        with replacing(path) as scratch:
            store.dump(scratch, syntax, from_graph=graph, prefixes={"kg": NAMESPACE})
