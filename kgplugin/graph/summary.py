"""Describes a snapshot."""

from dataclasses import asdict
from typing import Any

import numpy as np

from kgplugin.arrays import Ints
from kgplugin.graph.selection import schema_relations
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin_connectors.records import Origin

NO_LINKS = (
    "The graph has no links between entities, so there is nothing to learn from. It can be "
    "queried with --top 0."
)


def _counts(vocabulary: Vocabulary, codes: Ints) -> dict[str, int]:
    counts = np.bincount(codes, minlength=len(vocabulary)).tolist()
    return dict(sorted(zip(vocabulary.all, counts, strict=True), key=lambda pair: -pair[1]))


def summarise(graph: Snapshot, origins: list[Origin], skipped: dict[str, int]) -> dict[str, Any]:
    tables = graph.tables
    return {
        "entities": len(graph.entities),
        "relations": len(graph.relations),
        "triples": len(graph.links),
        "edges": len(tables["edges"]["head"]),
        "types": len(graph.types),
        "literals": len(tables["literals"]["value"]),
        "schema_triples": int(schema_relations(graph)[graph.links[:, 1]].sum()),
        "blank_nodes": int(graph.blank.sum()),
        "splits": {name: size for name in ("valid", "test") if (size := len(tables[name]["head"]))},
        "hash": graph.hash,
        "skipped": dict(skipped),
        "sources": [origin.location for origin in origins],
        "keys": {label: asdict(key) for origin in origins for label, key in origin.keys.items()},
        "triples_by_relation": _counts(graph.relations, graph.links[:, 1]),
        "entities_by_type": _counts(graph.types, tables["memberships"]["type"]),
    } | ({} if len(graph.relations) else {"notes": [NO_LINKS]})
