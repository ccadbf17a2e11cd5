"""Streams a Neo4j database's nodes and relationships."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import neo4j
import pyarrow as pa

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.neo4j import identity
from kgplugin_connectors.neo4j.identity import Node
from kgplugin_connectors.neo4j.session import IS_MATERIALIZED, IS_PREDICTION, connected
from kgplugin_connectors.rdf.statements import OUR_WRITES
from kgplugin_connectors.records import (
    BATCH_ROWS,
    RUN_TAG,
    Batch,
    Edges,
    Entities,
    Key,
    Literals,
    Origin,
    Skipped,
    Types,
    column,
)
from kgplugin_connectors.values import spell, spell_properties

NODES = "MATCH (n) RETURN elementId(n), labels(n), properties(n)"
RELATIONSHIPS = f"""
MATCH (a)-[r]->(b)
RETURN elementId(a), type(r), elementId(b),
       CASE WHEN {IS_PREDICTION} OR {IS_MATERIALIZED} THEN null ELSE properties(r) END
"""
_CONSTRAINTS = """
SHOW CONSTRAINTS YIELD type, entityType, labelsOrTypes, properties
WHERE entityType = 'NODE' AND size(properties) = 1
  AND (type CONTAINS 'UNIQUE' OR type CONTAINS 'KEY')
RETURN labelsOrTypes[0], properties[0]
"""


@dataclass(frozen=True)
class Neo4jSource:
    url: str
    key_options: Sequence[str] = ()
    previous_keys: Mapping[str, Key] = field(default_factory=dict)

    def read(self) -> Iterator[Batch]:
        with connected(self.url) as session:
            constraints = _constraints(session)
            # Element ids join relationships to nodes, and hold within one transaction only.
            with session.begin_transaction() as transaction:
                nodes = [Node(*row) for row in transaction.run(NODES)]
                options = identity.parse_key_options(self.key_options)
                keys = identity.choose_keys(nodes, options, constraints, self.previous_keys)
                ids = identity.entity_ids(nodes, keys)
                for label, count in identity.keyless(nodes, ids).items():
                    why = "no key, so no link is written to them; see --key"
                    yield Skipped(f"lasting ids of {label} nodes ({why})", count)
                for start in range(0, len(nodes), BATCH_ROWS):
                    part = slice(start, start + BATCH_ROWS)
                    yield from _node_batches(ids[part], nodes[part])
                positions = {node.element: position for position, node in enumerate(nodes)}
                del nodes
                yield from _edge_batches(iter(transaction.run(RELATIONSHIPS)), positions, ids)
        yield Origin("neo4j", self.url, keys)


def _constraints(session: neo4j.Session) -> dict[str, list[str]]:
    constraints: dict[str, list[str]] = {}
    try:
        for label, name in session.run(_CONSTRAINTS):
            constraints.setdefault(label, []).append(name)
    except neo4j.exceptions.Forbidden:
        pass  # a reader role may not list them; keys are then found from the data
    return constraints


def _node_batches(ids: list[str], nodes: list[Node]) -> Iterator[Batch]:
    yield Entities(column(ids))
    pairs = list(zip(ids, nodes, strict=True))
    if types := [(entity, label) for entity, node in pairs for label in node.labels]:
        yield Types(*map(column, zip(*types, strict=True)))
    if literals := [
        (entity, name, *spell(value), "")
        for entity, node in pairs
        for name, value in node.properties.items()
    ]:
        yield Literals(*map(column, zip(*literals, strict=True)))


def _edge_batches(
    rows: Iterator[neo4j.Record], positions: dict[str, int], ids: list[str]
) -> Iterator[Batch]:
    entities = column(ids)
    while True:
        heads, relations, tails, spelled, ours = [], [], [], [], 0
        # Record's own iterator checks each field in Python, which costs as much as all the rest.
        for head, relation, tail, properties in map(tuple.__iter__, islice(rows, BATCH_ROWS)):
            if properties is None:
                ours += 1
                continue
            properties.pop(RUN_TAG, None)
            heads.append(positions.get(head))
            relations.append(relation)
            tails.append(positions.get(tail))
            spelled.append(spell_properties(properties))
        if not heads and not ours:
            return
        ends = [entities.take(pa.array(end, pa.int64())) for end in (heads, tails)]
        if any(end.null_count for end in ends):
            raise SourceError(
                "Nodes were added to the database while it was being read, so the snapshot "
                "would be incomplete. Run sync again, at a quieter time if this repeats."
            )
        yield Skipped(OUR_WRITES, ours)
        yield Edges(ends[0], column(relations), ends[1], column(spelled))
