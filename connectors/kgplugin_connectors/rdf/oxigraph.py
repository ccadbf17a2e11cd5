"""An embedded Oxigraph store."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyoxigraph as ox

from kgplugin_connectors.errors import SourceError, UsageError
from kgplugin_connectors.rdf.statements import StatementReader, canonical_lines
from kgplugin_connectors.records import Batch, Heeded, Origin, Reading
from kgplugin_connectors.sparql.dataset import MATERIALIZED, PREDICTIONS, chosen_by
from kgplugin_connectors.sparql.triples import Triples

_MOST_BRACKETS = 500


class Embedded:
    """It answers as an endpoint does."""

    def __init__(self, store: ox.Store) -> None:
        self.store = store

    def select(self, query: str) -> list[dict[str, str]]:
        found: Any = self.store.query(query)
        names = [variable.value for variable in found.variables]
        return [
            {n: term.value for n, term in zip(names, row, strict=True) if term is not None}
            for row in found
        ]

    def update(self, text: str) -> None:
        self.store.update(text)
        for graph in (
            ox.NamedNode(name[1:-1])
            for name in (PREDICTIONS, MATERIALIZED)
            if "DELETE" in text and name in text
        ):
            emptied = next(self.store.quads_for_pattern(None, None, None, graph), None) is None
            if emptied and self.store.contains_named_graph(graph):
                self.store.remove_graph(graph)


@contextmanager
def opened(folder: Path) -> Iterator[Embedded]:
    """Only for the block, since one process at a time can have it open."""
    embedded = Embedded(_open(folder))
    try:
        yield embedded
    finally:
        del embedded.store  # a traceback would otherwise keep it locked


@dataclass(frozen=True)
class OxigraphSource:
    folder: Path
    scope: str
    reading: Reading

    def read(self) -> Iterator[Batch]:
        with opened(self.folder) as embedded:
            if self.reading.query:
                yield from self._selected(embedded, self.reading.query)
            else:
                reader = StatementReader(None, has_graphs=True, graphs=self.reading.graphs)
                for lines in canonical_lines(embedded.store):
                    yield from reader.batches(lines)
        yield Origin("oxigraph", f"oxigraph:{self.folder.resolve()}", graphs=self.reading.graphs)

    def _selected(self, embedded: Embedded, query: str) -> list[Batch]:
        triples = Triples(self.scope)
        if sum(map(query.count, "{([")) > _MOST_BRACKETS:  # deep nesting crashes the parser
            raise UsageError(f"--query has over {_MOST_BRACKETS} brackets. Simplify it.")
        try:
            found: Any = embedded.store.query(chosen_by(embedded, query).query("?s ?p ?o"))
            results = json.loads(found.serialize(format=ox.QueryResultsFormat.JSON))
            triples.add(results["results"]["bindings"])
        except (SyntaxError, SourceError) as error:
            raise UsageError(f"--query gives no triples: {error}. Correct it.") from error
        return [*triples.batches, Heeded("query")]


def _open(folder: Path) -> ox.Store:
    if not (folder / "CURRENT").is_file():  # opening would create a store there
        raise SourceError(
            f"There is no Oxigraph store in {folder}. Name the folder that was given to "
            "`oxigraph load --location` or to pyoxigraph.Store."
        )
    try:
        return ox.Store(folder)
    except (OSError, RuntimeError) as error:
        if "lock" in str(error).lower():
            raise SourceError(
                f"The Oxigraph store in {folder} is locked: it is open elsewhere. Stop the server "
                "or close the Store that has it, or use the server's http:// address."
            ) from error
        raise SourceError(
            f"Cannot open the Oxigraph store in {folder}: {error}. "
            "Check its permissions, and that Oxigraph 0.5 can open it."
        ) from error
