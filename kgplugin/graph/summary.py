"""Describes a snapshot."""

from dataclasses import asdict
from typing import Any

import numpy as np

from kgplugin.arrays import Arrays, Ints
from kgplugin.graph.selection import schema_relations
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin_connectors.records import Origin

NO_LINKS = (
    "The graph has no links between entities, so there is nothing to learn from. It can be "
    "queried with --top 0."
)


def _by_size(vocabulary: Vocabulary, counts: Ints) -> dict[str, int]:
    return dict(
        sorted(zip(vocabulary.all, counts.tolist(), strict=True), key=lambda pair: -pair[1])
    )


def _counted(graph: Snapshot) -> Arrays:
    return {
        "links": np.bincount(graph.links[:, 1], minlength=len(graph.relations)),
        "members": np.bincount(graph.tables["memberships"]["type"], minlength=len(graph.types)),
        "blank": np.array([graph.blank.sum()]),
    }


def summarise(graph: Snapshot, origins: list[Origin], skipped: dict[str, int]) -> dict[str, Any]:
    tables, counts = graph.tables, graph.keep("counts", lambda: _counted(graph))
    return {
        "entities": len(graph.entities),
        "relations": len(graph.relations),
        "triples": int(counts["links"].sum()),
        "edges": len(tables["edges"]["head"]),
        "types": len(graph.types),
        "literals": len(tables["literals"]["value"]),
        "schema_triples": int(counts["links"][schema_relations(graph)].sum()),
        "blank_nodes": int(counts["blank"][0]),
        "splits": {name: size for name in ("valid", "test") if (size := len(tables[name]["head"]))},
        "hash": graph.hash,
        "skipped": dict(skipped),
        "sources": [origin.location for origin in origins],
        "keys": {label: asdict(key) for origin in origins for label, key in origin.keys.items()},
        "triples_by_relation": _by_size(graph.relations, counts["links"]),
        "entities_by_type": _by_size(graph.types, counts["members"]),
    } | ({} if len(graph.relations) else {"notes": [NO_LINKS]})
