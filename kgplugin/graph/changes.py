"""What differs between two snapshots."""

import numpy as np

from kgplugin.arrays import Ints
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.vocabulary import Vocabulary


def recoded(links: Ints, entities: Vocabulary, relations: Vocabulary, graph: Snapshot) -> Ints:
    """Links of other vocabularies in a graph's codes, with -1 for what the graph lacks."""
    ends = np.append(graph.entities.codes(entities.texts), -1)
    kinds = np.append(graph.relations.codes(relations.texts), -1)
    return np.stack([ends[links[:, 0]], kinds[links[:, 1]], ends[links[:, 2]]], 1)


def changes(old: Snapshot | None, new: Snapshot) -> dict[str, object]:
    shared = dict.fromkeys(("entities", "relations", "triples"), 0)
    if old and old.hash == new.hash:
        shared = _sizes(new)
    elif old:
        links = recoded(old.links, old.entities, old.relations, new)
        shared = {
            "entities": int((new.entities.codes(old.entities.texts) >= 0).sum()),
            "relations": int((new.relations.codes(old.relations.texts) >= 0).sum()),
            "triples": int(new.adjacency.holds(links).sum()),
        }
    added, removed = (
        {name: _sizes(graph)[name] - n if graph else 0 for name, n in shared.items()}
        for graph in (new, old)
    )
    return {"changed": not old or old.hash != new.hash, "added": added, "removed": removed}


def _sizes(graph: Snapshot) -> dict[str, int]:
    return {
        "entities": len(graph.entities),
        "relations": len(graph.relations),
        "triples": len(graph.links),
    }
