"""Pulls sources of any kind into a snapshot."""

import os
from collections.abc import Sequence
from typing import Any

from kgplugin.graph.builder import Pull, pull
from kgplugin.graph.dgl_graph import DglSource
from kgplugin.options import ReadOptions
from kgplugin.progress import OnProgress, Progress
from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.locations import locate, open_source
from kgplugin_connectors.records import Origin


def read_sources(
    sources: Sequence[Any],
    options: ReadOptions,
    previous: Sequence[Origin],
    on_progress: OnProgress,
) -> Pull:
    if not sources:
        raise UsageError("There is nothing to sync from. Name an address, a file or a folder.")
    edges = 0

    def count(more: int) -> None:
        nonlocal edges
        on_progress(Progress("Reading edges", edges := edges + more))

    count(0)
    opened = [
        DglSource(source)
        if hasattr(source, "canonical_etypes")
        else open_source(source, position, options.key, options.columns, previous)
        for position, source in enumerate(sources)
    ]
    return pull(opened, count)


def repeatable(sources: Sequence[Any], options: ReadOptions) -> dict[str, Any] | None:
    """What a later sync needs to read the same again. Keys are kept with the origins."""
    if not all(isinstance(source, str | os.PathLike) for source in sources):
        return None
    return {"sources": [locate(source).location for source in sources], "columns": options.columns}
