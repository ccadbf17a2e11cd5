"""Streams a Neo4j database's nodes and relationships."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import neo4j
import pyarrow.compute as pc

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.neo4j import identity
from kgplugin_connectors.neo4j.identity import Node
from kgplugin_connectors.neo4j.session import IS_MATERIALIZED, IS_PREDICTION, connected
from kgplugin_connectors.rdf.statements import OUR_WRITES
from kgplugin_connectors.records import (
    BATCH_ROWS,
    RUN_TAG,
    Batch,
    Column,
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
_MOST_GROUPED = 10_000  # a hub's relationships would make a row too large for the server's heap
# The driver's cost is mostly for each row, so a node's relationships travel together.
_PROPERTIES = f"CASE WHEN {IS_PREDICTION} OR {IS_MATERIALIZED} THEN false ELSE properties(r) END"
RELATIONSHIPS = f"""
MATCH (a) WITH a, COUNT {{ (a)-->() }} > {_MOST_GROUPED} AS hub
CALL {{
    WITH a, hub WITH a WHERE NOT hub MATCH (a)-[r]->(b)
    RETURN collect(type(r)) AS types, collect(elementId(b)) AS tails, collect({_PROPERTIES}) AS maps
    UNION ALL
    WITH a, hub WITH a WHERE hub MATCH (a)-[r]->(b)
    RETURN [type(r)] AS types, [elementId(b)] AS tails, [{_PROPERTIES}] AS maps
}}
WITH * WHERE types <> []
RETURN elementId(a), types, tails, maps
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
                elements = column([node.element for node in nodes])
                del nodes
                yield from _edge_batches(
                    iter(transaction.run(RELATIONSHIPS)), elements, column(ids)
                )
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


def _edge_batches(rows: Iterator[neo4j.Record], elements: Column, ids: Column) -> Iterator[Batch]:
    while True:
        heads, relations, tails, maps = [], [], [], []
        # Record's own iterator checks each field in Python, which costs as much as all the rest.
        for head, types, ends, properties in map(tuple.__iter__, rows):
            heads += [head] * len(types)
            relations += types
            tails += ends
            maps += properties
            if len(heads) >= max(BATCH_ROWS, len(ids)):  # each batch looks all the nodes up
                break
        if not heads:
            return
        spelled = column(
            [_spell(each) if each else None if each is False else "{}" for each in maps]
        )
        both = ids.take(pc.index_in(column(heads + tails), elements))
        if both.null_count:
            raise SourceError(
                "Nodes were added to the database while it was being read, so the snapshot "
                "would be incomplete. Run sync again, at a quieter time if this repeats."
            )
        yield Skipped(OUR_WRITES, spelled.null_count)
        columns = both[: len(heads)], column(relations), both[len(heads) :], spelled
        yield Edges(*(part.filter(spelled.is_valid()) for part in columns))


def _spell(properties: dict[str, Any]) -> str:
    properties.pop(RUN_TAG, None)
    return spell_properties(properties)
