"""A model's vectors with their ids: as Parquet, NumPy or projector TSV, or onto Neo4j's nodes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kgplugin.arrays import Floats
from kgplugin.graph.names import Names
from kgplugin.models.scorers.vectors import on_host
from kgplugin.models.trained import BoundModel
from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.files import replacing
from kgplugin_connectors.locations import sink_origin
from kgplugin_connectors.records import VECTOR_PREFIX, Origin
from kgplugin_connectors.tables.link_file import as_text

_ENDINGS = ".parquet", ".npz", ".tsv"


def _vectors(model: BoundModel, of_relations: bool) -> tuple[list[str], list[str], Floats]:
    """Ids, names and rows. A relation's row is its forward one, then its inverse's."""
    source: Any = model.embedding or model.network
    table = getattr(source, "relation_table" if of_relations else "entity_table", None)
    table = getattr(source, "table", None) if table is None and not of_relations else table
    if table is None:
        raise UsageError(
            f"{model.trained.card['kind']} has no vector for each "
            f"{'relation' if of_relations else 'entity'}. Export another kind, such as complex."
        )
    graph, names = model.graph, Names(model.graph)
    if of_relations:
        codes = np.flatnonzero(source.relations)
        shown = [names.shown("relations", code) for code in codes.tolist()]
        return graph.relations.spell(codes), shown, table.reshape(len(table) // 2, -1)[codes]
    codes = np.flatnonzero(source.entities)
    shown = [name or "" for name in names.of_entities(codes)]
    return graph.entities.spell(codes), shown, on_host(table)[codes]


def export(
    name: str, model: BoundModel, to: str, of_relations: bool, synced: Sequence[Origin]
) -> dict[str, Any]:
    target = sink_origin(to, synced)
    path = Path(target.location)
    if target.kind != "neo4j" and (target.is_store or path.suffix.lower() not in _ENDINGS):
        raise UsageError(
            f"Cannot export vectors to {to}. Name a file that ends in {', '.join(_ENDINGS)}, or "
            "the Neo4j database that was synced."
        )
    if target.is_store and of_relations:
        raise UsageError("Relations have no nodes to hold their vectors. Export them to a file.")
    if not target.is_store and not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent} to write in. Create it first.")
    labels = path.with_suffix(".metadata.tsv")
    for old in () if target.is_store else (path, labels)[: 1 + (path.suffix.lower() == ".tsv")]:
        if old.exists() and not _is_an_export(old):
            raise UsageError(f"{old} holds something else, and was left as it is. Name a new file.")
    ids, names, vectors = _vectors(model, of_relations)
    report = {"model": name, "exported": len(ids), "dim": vectors.shape[1], "to": target.location}
    if target.is_store:
        return report | _to_nodes(target, name, ids, vectors)
    with replacing(path) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() == ".parquet":
            lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            pq.write_table(pa.table({"id": ids, "name": names, "vector": lists}), file)
        elif path.suffix.lower() == ".npz":
            np.savez(file, ids=np.array(ids, str), vectors=vectors)
        else:
            report["metadata"] = str(labels)
            np.savetxt(file, vectors, "%.8g", "\t")
            _write_labels(labels, ids, names)
    return report


def _is_an_export(path: Path) -> bool:
    with suppress(ValueError, OSError, EOFError, AttributeError, pa.ArrowException):
        if path.suffix.lower() == ".parquet":
            return bool(pq.read_schema(path).names == ["id", "name", "vector"])
        if path.suffix.lower() == ".npz":
            return list(np.load(path)) == ["ids", "vectors"]
        with path.open(encoding="utf-8") as lines:
            first = lines.readline()
        if path.name.endswith(".metadata.tsv"):
            return first == "id\tname\n"
        return bool([*map(float, first.split("\t"))]) and path.with_suffix(".metadata.tsv").exists()
    return False


def _write_labels(path: Path, ids: list[str], names: list[str]) -> None:
    """The projector knows no quoting."""
    rows = zip(["id", *ids], ["name", *names], strict=True)
    lines = ("\t".join(as_text(re.sub(r"[\t\r\n]", " ", cell)) for cell in row) for row in rows)
    with replacing(path) as scratch:
        scratch.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _to_nodes(target: Origin, model: str, ids: list[str], vectors: Floats) -> dict[str, Any]:
    from kgplugin_connectors.neo4j.sink import Neo4jSink

    name = VECTOR_PREFIX + re.sub(r"\W", "_", model)
    done = Neo4jSink(target.location, target.keys).set_vectors(name, ids, vectors)
    options = f"{{`vector.dimensions`: {vectors.shape[1]}, `vector.similarity_function`: 'cosine'}}"
    notes = [
        f"To index a label: CREATE VECTOR INDEX FOR (n:Label) ON n.{name} "
        f"OPTIONS {{indexConfig: {options}}}",
        f"To remove them: MATCH (n) REMOVE n.{name}",
    ]
    return {"exported": done, "skipped": len(ids) - done, "property": name, "notes": notes}
