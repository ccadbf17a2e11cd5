"""Streams a Neo4j database's nodes and relationships."""

import gc
import operator
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import neo4j
import pyarrow.compute as pc

from kgplugin_connectors.neo4j import identity
from kgplugin_connectors.neo4j.identity import Node
from kgplugin_connectors.neo4j.selected import selected_rows
from kgplugin_connectors.neo4j.session import IS_MATERIALIZED, IS_PREDICTION, connected
from kgplugin_connectors.rdf.statements import OUR_WRITES
from kgplugin_connectors.records import (
    BATCH_ROWS,
    RUN_TAG,
    VECTOR_PREFIX,
    Batch,
    Column,
    Edges,
    Entities,
    Heeded,
    Key,
    Literals,
    Note,
    Origin,
    Reading,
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
RETURN elementId(a), types, tails, CASE WHEN any(m IN maps WHERE m <> {{}}) THEN maps END
"""
_CONSTRAINTS = """
SHOW CONSTRAINTS YIELD type, entityType, labelsOrTypes, properties
WHERE entityType = 'NODE' AND (type CONTAINS 'UNIQUE' OR type CONTAINS 'KEY')
RETURN labelsOrTypes[0], properties
"""
_SIZES = "RETURN COUNT { MATCH (n) }, COUNT { MATCH ()-[r]->() }"
_DRIFT = (
    "The database changed while it was read, by {:+,} nodes and {:+,} relationships. The snapshot "
    "may have only some of those changes."
)
_LATE = "relationships of nodes that were created during the read"


@dataclass(frozen=True)
class Neo4jSource:
    url: str
    reading: Reading
    previous_keys: Mapping[str, Key]

    def read(self) -> Iterator[Batch]:
        with connected(self.url, neo4j.READ_ACCESS) as session, _without_collecting():
            constraints = _constraints(session)
            # Element ids join relationships to nodes, and hold within one transaction only.
            with session.begin_transaction() as transaction:
                before = transaction.run(_SIZES).values()[0]
                nodes = list(_nodes(transaction))
                rows: Iterable[Any] = ()
                options = identity.parse_key_options(self.reading.keys)
                keys = identity.choose_keys(nodes, options, constraints, self.previous_keys)
                if query := self.reading.query:
                    rows = list(selected_rows(transaction, query))
                    linked = {end for head, _, (tail,), _ in rows for end in (head, tail)}
                    nodes = [node for node in nodes if node.element in linked]
                ids = identity.entity_ids(nodes, keys)
                for label, count in identity.keyless(nodes, ids).items():
                    why = "no key, so no link is written to them; see --key"
                    yield Skipped(f"lasting ids of {label} nodes ({why})", count)
                for start in range(0, len(nodes), BATCH_ROWS):
                    part = slice(start, start + BATCH_ROWS)
                    yield from _node_batches(ids[part], nodes[part])
                elements = column([node.element for node in nodes])
                del nodes
                rows = rows if query else transaction.run(RELATIONSHIPS)
                yield from _edge_batches(iter(rows), elements, column(ids))
                if (after := transaction.run(_SIZES).values()[0]) != before:
                    yield Note(_DRIFT.format(*map(operator.sub, after, before)))
        yield from (Heeded("query"), Origin("neo4j", self.url, keys))


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The rows have no cycles, and looking for some among them takes a tenth of the time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def _nodes(transaction: neo4j.Transaction) -> Iterator[Node]:
    """Without the vectors that we exported, which stay in the database."""
    names = transaction.run("CALL db.propertyKeys()").value()
    ours = [name for name in names if re.fullmatch(rf"{VECTOR_PREFIX}\w+", name, re.ASCII)]
    if not ours:
        return (Node(*row) for row in transaction.run(NODES))
    blanked = f"n {{.*, {', '.join(f'{name}: null' for name in ours)}}}"
    return (
        Node(element, labels, {n: value for n, value in found.items() if value is not None})
        for element, labels, found in transaction.run(NODES.replace("properties(n)", blanked))
    )


def _constraints(session: neo4j.Session) -> dict[str, list[list[str]]]:
    constraints: dict[str, list[list[str]]] = {}
    try:
        for label, names in session.run(_CONSTRAINTS):
            constraints.setdefault(label, []).append(names)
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
    rows: Iterator[tuple[Any, ...]], elements: Column, ids: Column
) -> Iterator[Batch]:
    while True:
        heads, relations, tails, maps = [], [], [], list[str | None]()
        # Record's own iterator checks each field in Python, which costs as much as all the rest.
        for head, types, ends, properties in map(tuple.__iter__, rows):
            heads += [head] * len(types)
            relations += types
            tails += ends
            maps += map(_spell, properties) if properties else ["{}"] * len(types)
            if len(heads) >= max(BATCH_ROWS, len(ids)):  # each batch looks all the nodes up
                break
        if not heads:
            return
        spelled = column(maps)
        both = ids.take(pc.index_in(column(heads + tails), elements))
        columns = both[: len(heads)], column(relations), both[len(heads) :], spelled
        found = pc.and_(columns[0].is_valid(), columns[2].is_valid())
        kept = pc.and_(found, spelled.is_valid())
        yield Skipped(OUR_WRITES, spelled.null_count)
        yield Skipped(_LATE, kept.false_count - spelled.null_count)
        yield Edges(*(part.filter(kept) for part in columns))


def _spell(properties: dict[str, Any] | Literal[False]) -> str | None:
    """None for one of our own writes."""
    if not properties:
        return None if properties is False else "{}"
    properties.pop(RUN_TAG, None)
    return spell_properties(properties)
