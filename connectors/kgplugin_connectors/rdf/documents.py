"""Reads RDF files in the six usual syntaxes."""

import codecs
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TypeVar
from xml.etree import ElementTree
from xml.parsers import expat

import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph as ox

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.files import line_blocks, reading, uncompressed_name
from kgplugin_connectors.rdf.statements import StatementReader, canonical_lines, split_lines
from kgplugin_connectors.records import Batch, Graphs, Literals, Origin, column
from kgplugin_connectors.values import RDF

Result = TypeVar("Result")

SYNTAXES = {
    ".nt": ox.RdfFormat.N_TRIPLES,
    ".nq": ox.RdfFormat.N_QUADS,
    ".ttl": ox.RdfFormat.TURTLE,
    ".trig": ox.RdfFormat.TRIG,
    ".rdf": ox.RdfFormat.RDF_XML,
    ".owl": ox.RdfFormat.RDF_XML,
    ".xml": ox.RdfFormat.RDF_XML,
    ".jsonld": ox.RdfFormat.JSON_LD,
    ".json": ox.RdfFormat.JSON_LD,
}

_MOST_THREADS = 8
_IRI = r'<[^\x00-\x20<>"\\]*>'
_SIMPLE_LITERAL = rf'"[^\x00-\x1f"\\]*"(@[a-z]{{2,3}}|\^\^{_IRI})?'
_CANONICAL_LINE = rf"^{_IRI} {_IRI} ({_IRI}|{_SIMPLE_LITERAL}) \.\n$"


@dataclass(frozen=True)
class RdfFile:
    path: Path
    scope: str
    graphs: Graphs

    def read(self) -> Iterator[Batch]:
        syntax = SYNTAXES[uncompressed_name(self.path).suffix]
        reader = StatementReader(self.scope, syntax.supports_datasets, self.graphs)
        try:
            if syntax == ox.RdfFormat.RDF_XML:  # its parser takes a file that was cut between tags
                with reading(self.path) as stream:
                    expat.ParserCreate().ParseFile(stream)
            with reading(self.path) as stream:
                if syntax == ox.RdfFormat.N_TRIPLES:
                    yield from self._read_ntriples(stream, reader)
                else:
                    for lines in canonical_lines(self._parse(stream, syntax)):
                        batches = reader.batches(lines)
                        yield from (
                            map(_exclusive, batches) if syntax == ox.RdfFormat.RDF_XML else batches
                        )
        except (SyntaxError, expat.ExpatError) as error:
            raise SourceError(
                f"{self.path} is not valid {syntax.name}: {error.args[0]}. "
                "Correct it, or give the file the ending of its syntax."
            ) from error
        yield Origin("file", str(self.path.resolve()))

    def _parse(self, stream: IO[bytes], syntax: ox.RdfFormat) -> Iterator[ox.Quad]:
        _skip_byte_order_mark(stream)
        return ox.parse(stream, syntax, base_iri=self.path.resolve().as_uri())

    def _read_ntriples(self, stream: IO[bytes], reader: StatementReader) -> Iterator[Batch]:
        """Most lines of a dump are canonical already, so only the others need the parser."""
        _skip_byte_order_mark(stream)

        def taken_apart(block: bytes) -> tuple[list[Batch], str]:
            """Canonical lines have no blank node, so the order of this work does not matter."""
            (lines := split_lines(block)).validate(full=True)
            canonical = pc.match_substring_regex(lines, _CANONICAL_LINE)
            others = "".join(lines.filter(pc.invert(canonical)).to_pylist())
            return list(reader.batches(lines.filter(canonical), check_iris=True)), others

        try:
            for batches, others in _ahead(taken_apart, line_blocks(stream)):
                yield from batches
                for parsed in canonical_lines(ox.parse(others, ox.RdfFormat.N_TRIPLES)):
                    yield from reader.batches(parsed)
        except (SyntaxError, ValueError) as error:
            # Only a parser that has read the whole file can name the line.
            with reading(self.path) as again:
                for _ in self._parse(again, ox.RdfFormat.N_TRIPLES):
                    pass
            raise SyntaxError(str(error)) from error


def _ahead(work: Callable[[bytes], Result], blocks: Iterator[bytes]) -> Iterator[Result]:
    """In order, on a few cores. `Executor.map` would read all the blocks at once."""
    threads, coming = min(_MOST_THREADS, pa.cpu_count()), deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            coming.append(pool.submit(work, block))
            if len(coming) > threads:
                yield coming.popleft().result()
        yield from (each.result() for each in coming)


def _exclusive(batch: Batch) -> Batch:
    """The parser declares every namespace in an XML literal. The standard wants only those used."""
    if not isinstance(batch, Literals):
        return batch
    is_xml = pc.and_(
        pc.equal(batch.datatype, RDF + "XMLLiteral"), pc.match_substring(batch.value, " xmlns")
    )

    def canonical(text: str) -> str:
        try:
            return ElementTree.canonicalize(f"<_>{text}</_>", with_comments=True)[3:-4]
        except ElementTree.ParseError:
            return text

    texts = column(list(map(canonical, batch.value.filter(is_xml).to_pylist())))
    return replace(batch, value=pc.replace_with_mask(batch.value, is_xml, texts))


def _skip_byte_order_mark(stream: IO[bytes]) -> None:
    if stream.peek(3).startswith(codecs.BOM_UTF8):  # type: ignore[attr-defined]
        stream.read(3)
