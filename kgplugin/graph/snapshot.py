"""An immutable copy of a graph: vocabularies of strings, and sorted tables of their codes."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from kgplugin.arrays import Arrays, Bools, Ints, Keeper, afresh, distinct, distinct_rows
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.domains import Domains
from kgplugin.graph.twins import Twins, twins
from kgplugin.graph.vocabulary import Vocabulary

# Each table's columns, with the vocabulary that codes them. Rows are sorted in this order.
TABLES = {
    "edges": {
        "head": "entities",
        "relation": "relations",
        "tail": "entities",
        "properties": "texts",
    },
    "memberships": {"type": "types", "entity": "entities"},
    "literals": {
        "property": "properties",
        "entity": "entities",
        "value": "texts",
        "datatype": "tags",
        "language": "tags",
    },
    "names": {"id": "texts", "name": "texts"},
    "valid": {"head": "held_out", "relation": "held_out", "tail": "held_out"},
    "test": {"head": "held_out", "relation": "held_out", "tail": "held_out"},
}
_TYPES_OF_ANYTHING = [
    "http://www.w3.org/2000/01/rdf-schema#Resource",
    "http://www.w3.org/2002/07/owl#NamedIndividual",
    "http://www.w3.org/2002/07/owl#Thing",
]
VOCABULARIES = sorted({name for columns in TABLES.values() for name in columns.values()})


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    vocabularies: dict[str, Vocabulary]
    tables: dict[str, dict[str, Any]]  # int32 arrays
    keep: Keeper = afresh

    def __repr__(self) -> str:
        return f"<graph of {len(self.entities):,} entities and {len(self.links):,} links>"

    @property
    def entities(self) -> Vocabulary:
        return self.vocabularies["entities"]

    @property
    def relations(self) -> Vocabulary:
        return self.vocabularies["relations"]

    @property
    def types(self) -> Vocabulary:
        return self.vocabularies["types"]

    @property
    def properties(self) -> Vocabulary:
        return self.vocabularies["properties"]

    @property
    def texts(self) -> Vocabulary:
        return self.vocabularies["texts"]

    @cached_property
    def links(self) -> Ints:
        """The distinct (head, relation, tail) rows, sorted."""
        columns = [self.tables["edges"][name] for name in ("head", "relation", "tail")]

        def rows() -> Arrays:
            return {"rows": np.stack(columns, axis=1)[distinct_rows(columns)].astype(np.int64)}

        links: Ints = self.keep("links", rows)["rows"]
        return links

    @cached_property
    def twins(self) -> Twins:
        return Twins(**self.keep("twins", lambda: twins(self.links, len(self.relations))._asdict()))

    @cached_property
    def adjacency(self) -> Adjacency:
        return Adjacency(self.links, len(self.entities), len(self.relations), self.keep)

    def index(self, *parts: Ints) -> Adjacency:
        """Of any links in this graph's codes, leaving out those with a -1."""
        links = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if links.min(initial=0) < 0:
            links = links[(links >= 0).all(axis=1)]
        return Adjacency(links, len(self.entities), len(self.relations))

    @cached_property
    def blank(self) -> Bools:
        return np.asarray(pc.starts_with(self.entities.texts, "_:"), bool)

    @cached_property
    def domains(self) -> Domains:
        return self.domains_of(self.adjacency, self.keep)

    def domains_of(self, adjacency: Adjacency, keep: Keeper = afresh) -> Domains:
        """The domains that some of this graph's links would give."""
        members = self.tables["memberships"]
        entities, types = (members[name].astype(np.int64) for name in ("entity", "type"))
        vague = np.bincount(types, minlength=len(self.types)) == len(distinct(entities))
        vague &= not vague.all()
        vague |= np.isin(self.types.all, _TYPES_OF_ANYTHING)
        return Domains(adjacency, entities, types, vague, self.blank, keep)

    def keeping(self, adjacency: Adjacency) -> "Snapshot":
        """With only the edges of these links, and the same codes."""
        edges = self.tables["edges"]
        links = np.column_stack([edges[name] for name in ("head", "relation", "tail")])
        kept = adjacency.holds(links.astype(np.int64))
        edges = {name: codes[kept] for name, codes in edges.items()}
        return Snapshot(self.vocabularies, self.tables | {"edges": edges})

    def of_type(self, code: int) -> Bools:
        """Marks the entities that have a type."""
        marked = np.zeros(len(self.entities), dtype=bool)
        marked[self.tables["memberships"]["entity"][self.rows_of("memberships", code)]] = True
        return marked

    def given_split(self, split: str) -> Ints:
        """The source's own `valid` or `test` links, with -1 for what the graph does not hold."""
        texts, table = self.vocabularies["held_out"].texts, self.tables[split]
        entities, relations = self.entities.codes(texts), self.relations.codes(texts)
        columns = entities[table["head"]], relations[table["relation"]], entities[table["tail"]]
        return np.stack(columns, axis=1)

    def rows_of(self, table: str, code: int) -> slice:
        """The rows of a table whose first column has a code."""
        first = next(iter(self.tables[table].values()))
        start, stop = np.searchsorted(first, np.array([code, code + 1], first.dtype))
        return slice(int(start), int(stop))

    @cached_property
    def hash(self) -> str:
        """Depends on the content alone, not on its order or its source."""
        digest = hashlib.sha256()
        for name in VOCABULARIES:
            texts = self.vocabularies[name].texts
            lengths = np.asarray(pc.binary_length(texts), dtype="<i8")
            digest.update(f"{name} {len(texts)}".encode())
            digest.update(lengths.data)
            digest.update(memoryview(texts.buffers()[2] or b"")[: int(lengths.sum())])
        for name, columns in TABLES.items():
            for column in columns:
                digest.update(f"{name} {len(self.tables[name][column])}".encode())
                digest.update(np.ascontiguousarray(self.tables[name][column], "<i4").data)
        return digest.hexdigest()[:32]

    def to_dgl(self) -> Any:
        """A DGL graph with an edge for each link and its relation in `edata["etype"]`.

        Node i is `graph.entity_ids[i]`, and relation k is `graph.relation_ids[k]`.
        """
        from kgplugin.graph.dgl_graph import to_dgl

        return to_dgl(self.links, self.entities.all, self.relations.all)
