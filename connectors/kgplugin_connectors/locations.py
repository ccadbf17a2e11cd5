"""Chooses the connector for a location, by its scheme or ending."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kgplugin_connectors import memory
from kgplugin_connectors.errors import SourceError, UsageError, suggestion
from kgplugin_connectors.files import uncompressed_name, user_path
from kgplugin_connectors.rdf.documents import SYNTAXES, RdfFile
from kgplugin_connectors.rdf.link_file import RdfLinkFile
from kgplugin_connectors.rdf.oxigraph import OxigraphStore
from kgplugin_connectors.records import Key, Origin, Sink, Source
from kgplugin_connectors.tables.delimited import TABLE_ENDINGS, TripleTable
from kgplugin_connectors.tables.folder import SplitFolder
from kgplugin_connectors.tables.link_file import SEPARATORS, TableLinkFile

_OXIGRAPH = "oxigraph:"
_NEO4J = {base + security for base in ("bolt", "neo4j") for security in ("", "+s", "+ssc")}


def locate(location: str | os.PathLike[str], base: Path = Path()) -> Origin:
    """A location's kind and its absolute form. Relative paths start from `base`."""
    text = os.fspath(location)
    if text.startswith(_OXIGRAPH):
        folder = base / user_path(text.removeprefix(_OXIGRAPH))
        return Origin("oxigraph", f"{_OXIGRAPH}{folder.resolve()}")
    scheme, is_url, _ = text.partition("://")
    if not is_url:
        return Origin("file", str((base / user_path(text)).resolve()))
    if scheme not in _NEO4J:
        raise UsageError(
            f"{scheme}:// addresses are not supported. Use bolt:// or neo4j:// for Neo4j; for an "
            "RDF store, use oxigraph:DIR or a dump of it."
        )
    if "@" in text:
        raise UsageError(
            "The Neo4j address holds a user or password, which would be saved and shown. "
            "Set NEO4J_USERNAME and NEO4J_PASSWORD instead."
        )
    return Origin("neo4j", text.rstrip("/"))


def open_source(
    source: Any,
    position: int,
    keys: Sequence[str],
    columns: Sequence[str] | None,
    previous: Sequence[Origin],
) -> Source:
    """`position` keeps the blank nodes of one sync's sources apart. `previous` keys are kept."""
    scope = f"s{position}"
    if hasattr(source, "iloc"):
        return memory.DataFrame(source, columns)
    if hasattr(source, "namespace_manager"):
        return memory.RdflibGraph(source, scope)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"Cannot sync from a {type(source).__name__}. Give an address, a path, a DGL graph, "
            "a pandas data frame or an rdflib graph."
        )
    origin = locate(source)
    if origin.kind == "neo4j":
        from kgplugin_connectors.neo4j.source import Neo4jSource  # the driver is slow to import

        return Neo4jSource(origin.location, keys, _keys(origin, previous))
    if origin.kind == "oxigraph":
        return _oxigraph(origin)
    return _open_path(user_path(source), scope, columns)


def _open_path(path: Path, scope: str, columns: Sequence[str] | None) -> Source:
    if path.is_dir():
        return SplitFolder(path, columns)
    if not path.exists():
        beside = (file.name for file in path.parent.glob("*"))
        remedy = suggestion(path.name, beside, "Check the path.")
        raise SourceError(f"There is no file or folder {path}. {remedy}")
    ending = uncompressed_name(path).suffix
    if ending in SYNTAXES:
        return RdfFile(path, scope)
    if ending in TABLE_ENDINGS:
        return TripleTable(path, columns)
    raise SourceError(
        f"The ending of {path} does not say what it holds. Give it one of "
        f"{', '.join([*sorted(TABLE_ENDINGS), *SYNTAXES])}, then .gz, .bz2, .xz or .zst if need be."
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
    return Origin(origin.kind, origin.location, _keys(origin, synced))


def open_sink(origin: Origin, materialize: bool = False) -> Sink:
    if origin.kind == "neo4j":
        from kgplugin_connectors.neo4j.sink import Neo4jSink

        return Neo4jSink(origin.location, origin.keys)
    if origin.kind == "oxigraph":
        return _oxigraph(origin)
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
        return RdfLinkFile(path)
    raise UsageError(
        f"Cannot write links to {path.name}. End its name in .tsv, .csv, .nt, .nq, .ttl, .trig, "
        ".rdf or .jsonld."
    )


def _oxigraph(origin: Origin) -> OxigraphStore:
    return OxigraphStore(Path(origin.location.removeprefix(_OXIGRAPH)))


def _keys(origin: Origin, synced: Sequence[Origin]) -> dict[str, Key]:
    return next((source.keys for source in synced if source.location == origin.location), {})
