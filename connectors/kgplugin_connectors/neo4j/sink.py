"""Writes predicted links to Neo4j, and removes them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias, TypeVar

import neo4j

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.neo4j import nodes
from kgplugin_connectors.neo4j.identity import as_option
from kgplugin_connectors.neo4j.session import IS_MATERIALIZED, IS_PREDICTION, connected, quoted
from kgplugin_connectors.records import RUN_TAG, Key, Links, PredictedLink, Triple

Item = TypeVar("Item")
Statement: TypeAlias = Callable[[PredictedLink], str]

BATCH = 5_000
_ENDS = """
UNWIND range(0, size($heads) - 1) AS row
MATCH (a) WHERE elementId(a) = $elements[$heads[row]]
MATCH (b) WHERE elementId(b) = $elements[$tails[row]]
WITH row, a, b, $relations[row] AS relation
"""
_MISSING = f"""{_ENDS} WHERE NOT EXISTS {{
    MATCH (a)-[r]->(b) WHERE type(r) = relation AND NOT {IS_MATERIALIZED}
}}
"""
_OUR_COPY = (
    f"(({IS_PREDICTION} AND r.relation = relation) OR (type(r) = relation AND {IS_MATERIALIZED}))"
)
_OF_RUN = f"(({IS_PREDICTION} AND r.run = $run) OR r.{RUN_TAG} = $run)"
_FIND_RUN = f"""
MATCH (a)-[r]->(b) WHERE {_OF_RUN}
RETURN elementId(r), elementId(a), elementId(b),
    CASE WHEN r.{RUN_TAG} IS NULL THEN r.relation ELSE type(r) END
"""
_UNDO = f"""
UNWIND $elements AS element MATCH ()-[r]->() WHERE elementId(r) = element AND {_OF_RUN}
WITH r, r.{RUN_TAG} IS NOT NULL AND NOT {IS_MATERIALIZED} AS spare
FOREACH (_ IN CASE WHEN spare THEN [] ELSE [1] END | DELETE r)
FOREACH (_ IN CASE WHEN spare THEN [1] ELSE [] END | REMOVE r.{RUN_TAG})
"""
_VECTORS_A_BATCH = 1_000
_SET_VECTORS = """
UNWIND range(0, size($elements) - 1) AS row MATCH (n) WHERE elementId(n) = $elements[row]
CALL db.create.setNodeVectorProperty(n, $name, $vectors[row])
"""


def _writing(link: PredictedLink) -> str:
    if link.materialized:
        merge, owner = f"[p:{quoted(link.relation)}]", f"p.{RUN_TAG}"
        settings = f"{owner} = $run"
    else:
        merge, owner = "[p:PREDICTED {relation: relation}]", "p.run"
        settings = "p.run = $run, p.score = $scores[row], p.model = $model"
    merging = f"MERGE (a)-{merge}->(b) ON CREATE SET {settings}"
    return f"{_MISSING} {merging} WITH row, p WHERE {owner} = $run"


def _retracting(link: PredictedLink) -> str:
    owner = f"r.{RUN_TAG}" if link.materialized else "r.run"
    return f"{_ENDS} MATCH (a)-[r]->(b) WHERE {_OUR_COPY} AND {owner} = $run DELETE r"


class _TooLargeError(Exception):
    """The driver would take a lack of memory for a passing fault, and try the same again."""


@dataclass(frozen=True)
class Neo4jSink:
    url: str
    keys: Mapping[str, Key]

    def check(self, entities: Sequence[str], asserted: Sequence[str]) -> None:
        for relation in asserted:
            quoted(relation)
        for label in nodes.by_label(entities):
            nodes.lookup(label, self.keys)
            if (key := self.keys[label]).chosen_by == "guess":
                raise SourceError(
                    f"Several properties of {label or 'unlabelled'} nodes are unique, and "
                    f"{key.property!r} may be so by accident. Confirm or change it: sync again "
                    f"with {as_option(label, key)}."
                )
        with connected(self.url) as session, session.begin_transaction() as trial:
            trial.run("MATCH ()-[r:PREDICTED]->() WHERE false DELETE r").consume()

    def missing(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        return self._each(batches, lambda _: _MISSING, neo4j.READ_ACCESS)

    def write(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        return self._each(batches, _writing)

    def retract(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        return self._each(batches, _retracting)

    def forget(self, link: Triple) -> bool:
        return self._once(link, f"{_ENDS} MATCH (a)-[r]->(b) WHERE {_OUR_COPY} DELETE r")

    def assert_fact(self, link: Triple) -> bool:
        self.check(link[::2], link[1:2])
        if not self._once(link, _ENDS):
            raise SourceError(
                f"{link[0]} or {link[2]} is gone, has no key, or shares its key with another node "
                "by now. Sync again, and check both."
            )
        return self._once(link, f"{_MISSING} CREATE (a)-[:{quoted(link[1])}]->(b)")

    def undo(self, run: str) -> int:
        # By run rather than by key, so that it works after a key's value has changed.
        def remove(transaction: neo4j.ManagedTransaction, rows: Sequence[Any]) -> list[bool]:
            transaction.run(_UNDO, elements=[row[0] for row in rows], run=run).consume()
            return []

        with connected(self.url) as session:
            found = session.execute_write(lambda each: each.run(_FIND_RUN, run=run).values())
            _Transactions(session.execute_write).run(found, remove)
        return len({tuple(row[1:]) for row in found})

    def set_vectors(self, name: str, entities: Sequence[str], vectors: Any) -> int:
        """As a property in the form that a vector index takes. Gives the nodes that got one."""

        def apply(transaction: neo4j.ManagedTransaction, rows: Sequence[int]) -> list[bool]:
            elements = nodes.find(transaction, [entities[row] for row in rows], self.keys)
            found = [row for row in rows if entities[row] in elements]
            given = {"elements": [elements[entities[row]] for row in found], "name": name}
            transaction.run(_SET_VECTORS, given, vectors=vectors[found].tolist()).consume()
            return [True] * len(found)

        self.check(entities, [])
        with connected(self.url) as session:
            transactions = _Transactions(session.execute_write, _VECTORS_A_BATCH)
            return len(transactions.run(range(len(entities)), apply))

    def _once(self, link: Triple, statement: str) -> bool:
        ((done,),) = self._each([[PredictedLink(*link, 0, "", "")]], lambda _: statement)
        return done

    def _each(
        self, batches: Iterable[Links], statement: Statement, access: str = neo4j.WRITE_ACCESS
    ) -> Iterator[list[bool]]:
        def apply(transaction: neo4j.ManagedTransaction, links: Links) -> list[bool]:
            return _applied(transaction, links, statement, self.keys)

        with connected(self.url, access) as session:
            reads = access == neo4j.READ_ACCESS
            transactions = _Transactions(session.execute_read if reads else session.execute_write)
            for links in batches:
                yield transactions.run(links, apply)


@dataclass
class _Transactions:
    """They get smaller if one runs out of memory, or has to be tried again."""

    execute: Callable[..., list[bool]]
    size: int = BATCH

    def run(
        self,
        items: Sequence[Item],
        work: Callable[[neo4j.ManagedTransaction, Sequence[Item]], list[bool]],
    ) -> list[bool]:
        tried: list[object] = [None]

        def attempt(transaction: neo4j.ManagedTransaction, part: Sequence[Item]) -> list[bool]:
            if len(part) > 1 and part is tried[0]:  # a commit that failed is seen only so
                raise _TooLargeError
            tried[0] = part
            try:
                return work(transaction, part)
            except neo4j.exceptions.Neo4jError as error:
                if "Memory" in str(error.code) and len(part) > 1:
                    raise _TooLargeError from error
                raise

        marks, start = list[bool](), 0
        while part := items[start : start + self.size]:
            try:
                marks += self.execute(attempt, part)
                start += len(part)
            except _TooLargeError:
                self.size = len(part) // 2
        return marks


def _applied(
    transaction: neo4j.ManagedTransaction,
    links: Links,
    statement: Statement,
    keys: Mapping[str, Key],
) -> list[bool]:
    elements = nodes.find(
        transaction, {end for link in links for end in (link.head, link.tail)}, keys
    )
    places, marks = {entity: place for place, entity in enumerate(elements)}, [False] * len(links)

    def kind(row: int) -> tuple[str, str, str]:
        return links[row].run, links[row].model, links[row].relation * links[row].materialized

    found = [row for row, link in enumerate(links) if link.head in places and link.tail in places]
    # In one order, two writers are less likely to hold each other's locks.
    for _, alike in groupby(sorted(found, key=lambda row: (kind(row), links[row][:3])), kind):
        rows = list(alike)
        heads, relations, tails, scores, *_ = zip(*(links[row] for row in rows), strict=True)
        first = links[rows[0]]
        result = transaction.run(
            f"{statement(first)} RETURN collect(DISTINCT row)",
            elements=list(elements.values()),
            heads=list(map(places.get, heads)),
            tails=list(map(places.get, tails)),
            relations=relations,
            scores=scores,
            run=first.run,
            model=first.model,
        )
        for done in result.single(strict=True)[0]:
            marks[rows[done]] = True
    return marks
