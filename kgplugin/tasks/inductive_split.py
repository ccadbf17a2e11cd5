"""Cuts a graph into two that share no entity: one to train on, and one to measure on."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kgplugin.arrays import Bools, Ints, distinct
from kgplugin.graph.arcs import Arcs
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import split
from kgplugin.options import CutOptions
from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.files import replacing, user_path

_SEEDS, _GROWTH_STEPS = 0.1, 12
_FEWEST_LINKS = 10


def write_inductive_split(graph: Snapshot, options: CutOptions) -> dict[str, Any]:
    folder, links = user_path(options.folder), graph.links
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is in use. Name a new or empty folder.")
    arcs = Arcs.of(links, len(graph.entities), len(graph.relations))
    new = _patches(arcs, options.share, np.random.default_rng(options.seed))[links[:, ::2]]
    training = links[~new.any(axis=1)]
    sides = {
        "training": training,
        "inference": links[new.all(axis=1) & np.isin(links[:, 1], training[:, 1])],
    }
    if (fewest := min(map(len, sides.values()))) < _FEWEST_LINKS:
        raise UsageError(
            f"One of the two graphs would have {fewest} links, and needs {_FEWEST_LINKS}. Use a "
            "larger graph, or a --share nearer to 0.5."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder) as scratch:
        counts = {
            name: _write(scratch / name, graph, side, options.holdout)
            for name, side in sides.items()
        }
    steps = (
        f"To measure a model, in another workspace: `sync {folder / 'training'}`, `train`, and "
        f"`evaluate --on {folder / 'inference'}`."
    )
    cut = len(links) - sum(map(len, sides.values()))
    return {"folder": str(folder), **counts, "links_cut": cut, "notes": [steps]}


def _patches(arcs: Arcs, share: float, rng: np.random.Generator) -> Bools:
    """Marks a share of the linked entities, in connected patches, so that fewer links are cut."""
    linked, patches = np.flatnonzero(arcs.degrees), np.arange(arcs.entities)
    joined = rng.random(arcs.entities) < _SEEDS
    for _ in range(_GROWTH_STEPS):
        free = linked[~joined[linked]]
        others = arcs.targets[arcs.starts[free] + rng.integers(arcs.degrees[free])]
        patches[free] = np.where(
            joined[others], patches[others], np.minimum(*patches[[free, others]])
        )
        joined[free] = joined[others]
    order = linked[np.argsort(rng.random(arcs.entities)[patches[linked]], kind="stable")]
    return np.isin(np.arange(arcs.entities), order[: round(share * len(order))])


def _write(folder: Path, graph: Snapshot, links: Ints, holdout: float) -> dict[str, int]:
    side, entities = graph.keeping(graph.index(links)), distinct(links[:, ::2].ravel())
    nothing = {name: codes[:0] for name, codes in graph.tables["test"].items()}
    side = Snapshot(side.vocabularies, side.tables | {"valid": nothing, "test": nothing})
    parts = vars(split(side, holdout))
    folder.mkdir(parents=True)
    texts = {"head": graph.entities, "relation": graph.relations, "tail": graph.entities}
    for name, part in parts.items():
        columns = {
            end: texts[end].texts.take(codes) for end, codes in zip(texts, part.T, strict=True)
        }
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    members = graph.tables["memberships"]
    if (typed := np.isin(members["entity"], entities)).any():
        pairs = {
            "entity": graph.entities.texts.take(members["entity"][typed]),
            "type": graph.types.texts.take(members["type"][typed]),
        }
        pq.write_table(pa.table(pairs), folder / "entity_types.parquet")
    return {"entities": len(entities)} | {name: len(part) for name, part in parts.items()}
