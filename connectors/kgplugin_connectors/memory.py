"""Sources that are Python objects: data frames and rdflib graphs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyoxigraph as ox

from kgplugin_connectors.errors import SourceError, UsageError
from kgplugin_connectors.rdf.statements import StatementReader, canonical_lines
from kgplugin_connectors.records import Batch, Edges, Origin, Skipped, column
from kgplugin_connectors.tables.layout import named_columns
from kgplugin_connectors.values import spell_properties


@dataclass(frozen=True)
class DataFrame:
    frame: Any
    columns: Sequence[str] | None

    def read(self) -> Iterator[Batch]:
        header = [str(name) for name in self.frame.columns]
        positions = named_columns(header, self.columns)
        if positions is None and (self.columns or len(header) != 3):
            raise UsageError(
                f"Cannot tell head, relation and tail among the columns {header}. "
                "Name them, in that order, with columns=[...]."
            )
        # A gap turns a column of integers into floats, which convert_dtypes turns back.
        ids = self.frame.iloc[:, list(positions or range(3))].convert_dtypes().astype("string")
        ids = ids.mask(ids.fillna("") == "")
        empty = ids.isna().all(axis=1)
        if len(gaps := ids.index[ids.isna().any(axis=1) & ~empty]):
            raise SourceError(f"Row {gaps[0]} of the data frame lacks an id. Fill or drop it.")
        yield Skipped("empty rows", int(empty.sum()))
        head, relation, tail = (column(ids[~empty].iloc[:, i].tolist()) for i in range(3))
        others = self.frame[~empty].drop(columns=ids.columns)
        properties = None
        if len(others.columns):
            rows = others.astype(object).where(others.notna(), None).to_dict("records")
            present = ({str(k): v for k, v in row.items() if v is not None} for row in rows)
            properties = column([spell_properties(row) for row in present])
        yield Edges(head, relation, tail, properties)
        yield Origin("memory", "a data frame")


@dataclass(frozen=True)
class RdflibGraph:
    graph: Any
    scope: str

    def read(self) -> Iterator[Batch]:
        text = self.graph.serialize(format="nquads" if self.graph.context_aware else "nt")
        reader = StatementReader(self.scope, has_graphs=True)
        quads = ox.parse("\n".join(sorted(text.split("\n"))), ox.RdfFormat.N_QUADS)
        try:
            for lines in canonical_lines(quads):
                yield from reader.batches(lines)
        except SyntaxError as error:
            raise SourceError(
                f"The rdflib graph is not valid RDF: {error.msg}. Correct that term."
            ) from error
        yield Origin("memory", "an rdflib graph")
