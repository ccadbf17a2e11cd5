"""DGL graphs, out of a snapshot and into one."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from kgplugin.arrays import Ints
from kgplugin_connectors.errors import SourceError, UsageError
from kgplugin_connectors.records import Batch, Column, Edges, Entities, Origin, Types, column

_RELATION_FIELDS = ("etype", "_TYPE", "rel_type", "edge_type", "type")


def import_dgl() -> Any:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or DGL prints advice and writes to ~/.dgl
    try:
        import dgl
    except (ImportError, OSError) as error:
        raise UsageError(
            f"DGL cannot be imported: {error}. On Python 3.11, run `pip install dgl==1.1.1`; "
            "later releases do not load beside current torch."
        ) from error
    return dgl


def to_dgl(links: Ints, entities: list[str], relations: list[str]) -> Any:
    dgl = import_dgl()
    heads, kinds, tails = (dgl.backend.tensor(codes.copy()) for codes in links.T)
    graph = dgl.graph((heads, tails), num_nodes=len(entities))
    graph.edata["etype"] = graph.edata[dgl.ETYPE] = kinds
    graph.entity_ids, graph.relation_ids = list(entities), list(relations)
    return graph


def _coded(codes: Any, texts: Sequence[str]) -> Column:
    return pa.DictionaryArray.from_arrays(np.asarray(codes, np.int32), column(texts))


@dataclass(frozen=True)
class DglSource:
    """Nodes are `Type:number`; with one node type, `entity_ids` if present, else the number."""

    graph: Any

    def read(self) -> Iterator[Batch]:
        graph = self.graph
        ids = {kind: self._ids(kind) for kind in graph.ntypes}
        for kind, texts in ids.items():
            yield Entities(column(texts))
            if len(ids) > 1:
                yield Types(column(texts), _coded(np.zeros(len(texts)), [kind]))
        for triplet in graph.canonical_etypes:
            heads, tails = (ends.cpu().numpy() for ends in graph.edges(etype=triplet))
            relations = _coded(np.zeros(len(heads)), [triplet[1]])
            if graph.is_homogeneous and (
                fields := [f for f in _RELATION_FIELDS if f in graph.edata]
            ):
                relations = self._relations(graph.edata[fields[0]].cpu().numpy().reshape(-1))
            yield Edges(_coded(heads, ids[triplet[0]]), relations, _coded(tails, ids[triplet[2]]))
        yield Origin("memory", "a DGL graph")

    def _ids(self, kind: str) -> list[str]:
        numbers = range(self.graph.num_nodes(kind))
        if len(self.graph.ntypes) > 1:
            return [f"{kind}:{number}" for number in numbers]
        ids = [str(name) for name in getattr(self.graph, "entity_ids", numbers)]
        if not len(ids) == len(set(ids)) == len(numbers):
            raise SourceError(
                "The DGL graph's entity_ids do not fit its nodes. Give one id a node."
            )
        return ids

    def _relations(self, codes: Ints) -> Column:
        count = int(codes.max(initial=-1)) + 1
        names = [str(name) for name in getattr(self.graph, "relation_ids", range(count))]
        if len(codes) != self.graph.num_edges() or codes.min(initial=0) < 0 or count > len(names):
            raise SourceError(
                "The DGL graph's edge types do not fit. Give each edge one number from 0, "
                "in edata['etype'], and name every number if you set relation_ids."
            )
        return _coded(codes, names)
