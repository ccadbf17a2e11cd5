"""The links that the user's own Cypher returns."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import neo4j
from neo4j.graph import Node, Relationship

from kgplugin_connectors.errors import UsageError
from kgplugin_connectors.neo4j.session import IS_MATERIALIZED, IS_PREDICTION
from kgplugin_connectors.records import RUN_TAG

_OURS = f"MATCH ()-[r]->() WHERE {IS_PREDICTION} OR {IS_MATERIALIZED} RETURN DISTINCT type(r)"
_RELATIONSHIP = re.compile(r"\)\s*<?-\s*(?:-|\[((?:`[^`]*`|(?!\bWHERE\b)[^]{])*))", re.IGNORECASE)
_SHAPE = (
    "--query must return a node, a relationship or the name of one, and a node, as in "
    "MATCH (a)-[r:RATED]->(b) WHERE r.stars > 3 RETURN a, 'LIKES', b."
)


def selected_rows(transaction: neo4j.Transaction, query: str) -> Iterator[tuple[Any, ...]]:
    """Shaped as those of a whole pull, with False for the properties of what we wrote."""
    hazard = _hazard(transaction, query)
    try:
        result = transaction.run(query)
        if len(result.keys()) != 3:
            raise UsageError(_SHAPE)
        for head, relation, tail in result:
            if not (
                isinstance(head, Node)
                and isinstance(tail, Node)
                and isinstance(relation, Relationship | str)
                and relation != ""
            ):
                raise UsageError(f"{_SHAPE} It gave {[head, relation, tail]!r:.200}.")
            stored = relation if isinstance(relation, Relationship) else None
            if hazard and (stored is None or len(_RELATIONSHIP.findall(query)) != 1):
                raise UsageError(hazard)
            name, properties = (relation, {}) if stored is None else (stored.type, dict(stored))
            is_ours = properties.keys() == {RUN_TAG} or (
                name == "PREDICTED" and {"run", "relation"} <= properties.keys()
            )
            yield head.element_id, [name], [tail.element_id], [False if is_ours else properties]
    except neo4j.exceptions.ClientError as error:
        raise UsageError(f"Neo4j refused --query, which may only read: {error.message}") from error


def _hazard(transaction: neo4j.Transaction, query: str) -> str | None:
    """How the query could match our own writes. Returning the one relationship settles that."""
    types = {name for (name,) in transaction.run(_OURS)}
    exposed = Counter[str]()
    for inside in _RELATIONSHIP.findall(query) or [""]:
        is_typed = re.match(r"[^:]*:[^!%]*$", inside)
        seen = [name for name in types if not is_typed or name in inside]
        exposed.update({"PREDICTED" if name == "PREDICTED" else RUN_TAG for name in seen})
    if all(query.count(word) >= patterns for word, patterns in exposed.items()):
        return None
    return (
        f"The database holds {' and '.join(sorted(types))} relationships that kgplugin wrote, and "
        "--query would read them as facts. Match one relationship and return it, or give every "
        f"relationship in the query a test such as type(r) <> 'PREDICTED' AND r.{RUN_TAG} IS NULL."
    )
