"""An rdflib graph as a source."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyoxigraph as ox

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.rdf.statements import StatementReader, canonical_lines
from kgplugin_connectors.records import Batch, Graphs, Origin


@dataclass(frozen=True)
class RdflibGraph:
    graph: Any
    scope: str
    graphs: Graphs

    def read(self) -> Iterator[Batch]:
        text = self.graph.serialize(format="nquads" if self.graph.context_aware else "nt")
        reader = StatementReader(self.scope, has_graphs=True, graphs=self.graphs)
        quads = ox.parse("\n".join(sorted(text.split("\n"))), ox.RdfFormat.N_QUADS)
        try:
            for lines in canonical_lines(quads):
                yield from reader.batches(lines)
        except SyntaxError as error:
            raise SourceError(
                f"The rdflib graph is not valid RDF: {error.msg}. Correct that term."
            ) from error
        yield Origin("memory", "an rdflib graph")
