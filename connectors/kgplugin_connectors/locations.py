"""Chooses the connector for a location, by its scheme or ending."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from kgplugin_connectors import datasets
from kgplugin_connectors.errors import SourceError, UsageError, suggestion
from kgplugin_connectors.files import uncompressed_name, user_path
from kgplugin_connectors.rdf import link_file, oxigraph
from kgplugin_connectors.rdf.documents import SYNTAXES, RdfFile
from kgplugin_connectors.rdf.rdflib_graph import RdflibGraph
from kgplugin_connectors.records import (
    PATIENCE_SECONDS,
    Batch,
    Note,
    Origin,
    Reading,
    Sink,
    Source,
    Store,
)
from kgplugin_connectors.sparql.sink import SparqlSink
from kgplugin_connectors.tables.delimited import TABLE_ENDINGS
from kgplugin_connectors.tables.folder import PARQUET, SplitFolder, table
from kgplugin_connectors.tables.link_file import SEPARATORS, TableLinkFile
from kgplugin_connectors.tables.pykeen_triples import PykeenTriples, is_pykeens
from kgplugin_connectors.tables.typed import DataFrame

_SECRET = re.compile(r"^[^/?#]*@|[?&;][\w.-]*(token|key|pass|pwd|secret|auth|sig)[\w.-]*=", re.I)
_SPARQL_LOGIN = "SPARQL_USERNAME and SPARQL_PASSWORD, or SPARQL_TOKEN,"
_OXIGRAPH = "oxigraph:"
_NEO4J = {base + security for base in ("bolt", "neo4j") for security in ("", "+s", "+ssc")}


def locate(location: str | os.PathLike[str], base: Path = Path()) -> Origin:
    """A location's kind and its absolute form. Relative paths start from `base`."""
    text = os.fspath(location)
    if text.startswith(datasets.PREFIX):
        return Origin("file", datasets.PREFIX + datasets.dataset_name(text))
    if text.startswith(_OXIGRAPH):
        folder = base / user_path(text.removeprefix(_OXIGRAPH))
        return Origin("oxigraph", f"{_OXIGRAPH}{folder.resolve()}")
    scheme, is_url, rest = text.partition("://")
    if not is_url:
        return Origin("file", str((base / user_path(text)).resolve()))
    if (scheme := scheme.lower()) not in (*_NEO4J, "http", "https"):
        raise UsageError(
            f"{scheme[:20]}:// addresses are not supported. Use bolt:// or neo4j:// for Neo4j, and "
            "http:// or https:// for a SPARQL endpoint."
        )
    is_neo4j = scheme in _NEO4J
    # A password may hold a slash, which then seems to end the host.
    if _SECRET.search(rest) or ("@" in rest and (is_neo4j or re.match(r"[^/]*:(?!\d+/)", rest))):
        names = "NEO4J_USERNAME and NEO4J_PASSWORD" if is_neo4j else _SPARQL_LOGIN
        raise UsageError(
            f"The address holds a user, password or token, which would be saved and shown. Set "
            f"{names} instead."
        )
    return (
        Origin("neo4j", f"{scheme}://{rest.rstrip('/')}")
        if is_neo4j
        else Origin("sparql", f"{scheme}://{rest}")
    )


def endpoint_address(address: str) -> str:
    if (origin := locate(address)).kind != "sparql":
        raise UsageError("--update-url is no http:// or https:// address. Correct it.")
    return origin.location


def open_source(
    source: Any,
    position: int,
    reading: Reading,
    previous: Sequence[Origin] = (),
    on_rows: Callable[[int], None] = lambda _: None,
) -> Source:
    """`position` keeps the blank nodes of one sync's sources apart. `previous` keys are kept.

    A source that yields nothing until it has read all reports its progress to `on_rows`.
    """
    scope = f"s{position}"
    if hasattr(source, "iloc"):
        return DataFrame(source, reading)
    if hasattr(source, "namespace_manager"):
        return RdflibGraph(source, scope, reading.graphs)
    if is_pykeens(source):
        return PykeenTriples(source)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"Cannot sync from a {type(source).__name__}. Give an address, a path, a DGL graph, "
            "a pandas data frame, an rdflib graph, or a PyKEEN dataset."
        )
    origin = _as_synced(locate(source), previous)
    # The drivers are slow to import.
    if origin.kind == "neo4j":
        from kgplugin_connectors.neo4j.source import Neo4jSource

        return Neo4jSource(origin.location, reading, origin.keys)
    if origin.kind == "sparql":
        from kgplugin_connectors.sparql.source import EndpointSource

        reading = replace(reading, update_url=reading.update_url or origin.update_url)
        return EndpointSource(origin.location, scope, reading, on_rows)
    if origin.kind == "oxigraph":
        return oxigraph.OxigraphSource(_folder(origin), scope, reading)
    if origin.location.startswith(datasets.PREFIX):
        name = datasets.dataset_name(origin.location)
        path, credit = datasets.dataset_path(name, on_rows), datasets.DATASETS[name].credit
        note = f"{name} is from {credit}, and stays under their terms. Its copy here is {path}."
        return _Noted(_open_path(path, scope, reading), note)
    return _open_path(user_path(source), scope, reading)


@dataclass(frozen=True)
class _Noted:
    source: Source
    note: str

    def read(self) -> Iterator[Batch]:
        yield from self.source.read()
        yield Note(self.note)


def _open_path(path: Path, scope: str, reading: Reading) -> Source:
    if path.is_dir():
        return SplitFolder(path, reading)
    if not path.exists():
        beside = (file.name for file in path.parent.glob("*"))
        remedy = suggestion(path.name, beside, "Check the path.")
        raise SourceError(f"There is no file or folder {path}. {remedy}")
    ending = uncompressed_name(path).suffix
    if ending in SYNTAXES:
        return RdfFile(path, scope, reading.graphs)
    if ending in (*TABLE_ENDINGS, PARQUET):
        return table(path, reading)
    endings = ", ".join([*sorted(TABLE_ENDINGS), PARQUET, *SYNTAXES])
    raise SourceError(
        f"The ending of {path} does not say what it holds. Give it one of {endings}, then .gz, "
        ".bz2, .xz or .zst if need be."
    )


def sink_origin(target: str | os.PathLike[str] | None, synced: Sequence[Origin]) -> Origin:
    """Where links go: the target, else the one store that was synced."""
    if target is None:
        if len(synced) == 1 and synced[0].is_store:
            return synced[0]
        raise UsageError(
            "The graph did not come from a single store, and input files are never changed. "
            "Say where the links go, as in --to links.tsv."
        )
    origin = locate(target)
    if origin.location in (source.location for source in synced if source.kind == "file"):
        raise UsageError(f"{target} is an input file, and those are never changed. Name another.")
    return _as_synced(origin, synced)


def open_store(origin: Origin) -> Store:
    if origin.kind == "neo4j":
        from kgplugin_connectors.neo4j.sink import Neo4jSink

        return Neo4jSink(origin.location, origin.keys)
    if origin.kind == "sparql":
        from kgplugin_connectors.sparql.client import Endpoint

        opened = partial(Endpoint, origin.location, origin.update_url, PATIENCE_SECONDS)
        return SparqlSink(opened, origin.graphs)
    return SparqlSink(partial(oxigraph.opened, _folder(origin)), origin.graphs)


def open_sink(origin: Origin, materialize: bool = False) -> Sink:
    if origin.is_store:
        return open_store(origin)
    path = Path(origin.location)
    if not path.parent.is_dir():
        raise SourceError(f"There is no folder {path.parent} to write in. Create it first.")
    if materialize and path.suffix.lower() not in (".nq", ".trig", ".jsonld"):
        raise UsageError(
            f"{path.name} has no named graphs to keep materialized links apart from facts. "
            "Write to a .trig or .nq file, or leave out --materialize."
        )
    if path.suffix.lower() in SEPARATORS:
        return TableLinkFile(path)
    if path.suffix.lower() in SYNTAXES.keys() - {".json", ".xml"}:
        return SparqlSink(partial(link_file.editing, path))
    raise UsageError(
        f"Cannot write links to {path.name}. End its name in .tsv, .csv, .nt, .nq, .ttl, .trig, "
        ".rdf or .jsonld."
    )


def _folder(origin: Origin) -> Path:
    return Path(origin.location.removeprefix(_OXIGRAPH))


def _as_synced(origin: Origin, synced: Sequence[Origin]) -> Origin:
    return next((source for source in synced if source.location == origin.location), origin)
