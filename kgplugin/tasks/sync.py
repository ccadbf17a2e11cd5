"""Pulls sources of any kind into a snapshot."""

import os
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any
from urllib.parse import urlsplit

from kgplugin.graph.builder import Pull, pull
from kgplugin.graph.dgl_graph import DglSource
from kgplugin.graph.selection import Choice, Chosen, Typed
from kgplugin.options import ReadOptions
from kgplugin.progress import OnProgress, Progress
from kgplugin_connectors.errors import SourceError, UsageError, suggestion
from kgplugin_connectors.locations import endpoint_address, locate, open_source
from kgplugin_connectors.records import Graphs, Heeded, Origin, Reading, Source

_CONCERNS = {
    "query": "Neo4j and RDF stores",
    "update_url": "a SPARQL endpoint",
    "relation": "tables without a relation column; for two of three columns, add --columns 1,2. "
    "To keep only some relations, use --include-relation",
}


def read_sources(
    sources: Sequence[Any],
    options: ReadOptions,
    previous: Sequence[Origin],
    on_progress: OnProgress,
) -> Pull:
    if not sources:
        raise UsageError("There is nothing to sync from. Name an address, a file or a folder.")
    _check_addresses(sources, options)
    counts = {"Downloading": 0, "Reading edges": 0}

    def count(more: int, stage: str = "Reading edges") -> None:
        counts[stage] += more
        on_progress(Progress(stage, counts[stage]))

    count(0)
    graphs = Graphs(tuple(options.include_graph), tuple(options.exclude_graph))
    update_url = options.update_url and endpoint_address(options.update_url)
    reading = Reading(
        options.key,
        options.columns,
        options.relation,
        options.query,
        graphs,
        update_url,
        options.timeout,
    )
    opened = [
        DglSource(source)
        if hasattr(source, "canonical_etypes")
        else open_source(source, position, reading, previous, lambda n: count(n, "Downloading"))
        for position, source in enumerate(sources)
    ]
    pulled = pull(opened, count)
    _check_heeded(options, pulled.heeded)
    choice = Choice(**{field.name: getattr(options, field.name) for field in fields(Choice)})
    if options.type_predicate:
        pulled = _narrowed(pulled, Typed(pulled.graph, options.type_predicate))
    if choice:
        pulled = _narrowed(pulled, Chosen(pulled.graph, choice))
    _check_not_empty(pulled)
    return pulled


def _narrowed(pulled: Pull, part: Source) -> Pull:
    again = pull([part])
    return replace(pulled, graph=again.graph, skipped=again.skipped | pulled.skipped)


def _check_addresses(sources: Sequence[Any], options: ReadOptions) -> None:
    origins = [locate(source) for source in sources if isinstance(source, str | os.PathLike)]
    servers = {urlsplit(origin.location).netloc for origin in origins if origin.kind == "sparql"}
    if len(servers) > 1 and (
        options.update_url or {"SPARQL_TOKEN", "SPARQL_PASSWORD"} & os.environ.keys()
    ):
        raise UsageError(
            "The credentials or --update-url would apply to several servers. Sync from one "
            "endpoint, and give the others as dumps."
        )


def _check_heeded(options: ReadOptions, heeded: set[Heeded]) -> None:
    for name, concern in _CONCERNS.items():
        if getattr(options, name) and Heeded(name) not in heeded:
            flag = f"--{name.replace('_', '-')}"
            raise UsageError(f"{flag} fits none of the sources. It is for {concern}.")
    graphs = sorted(mark.value or "" for mark in heeded if mark.option == "graph")
    for name in (*options.include_graph, *options.exclude_graph):
        if name not in graphs:
            listing = (
                f"There are {', '.join(graphs[:10])}."
                if graphs
                else "It is for RDF without --query."
            )
            raise UsageError(
                f"No source has the graph {name!r}. {suggestion(name, graphs, listing)}"
            )


def _check_not_empty(pulled: Pull) -> None:
    graph = pulled.graph
    if not (len(graph.relations) or len(graph.properties) or len(graph.types)):
        places = ", ".join(origin.location for origin in pulled.origins)
        reasons = "".join(f" Skipped {count:,} {why}." for why, count in pulled.skipped.items())
        raise SourceError(
            f"Found no links between entities in {places}.{reasons} Sync a source that has some."
        )


def repeatable(sources: Sequence[Any], options: ReadOptions) -> dict[str, Any] | None:
    """What a later sync needs to read the same again. Keys are kept with the origins."""
    if not all(isinstance(source, str | os.PathLike) for source in sources):
        return None
    given = options.model_dump(exclude_defaults=True, exclude={"key"})
    return {"sources": [locate(source).location for source in sources], **given}
