"""Writes predicted links to Neo4j, and removes them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import neo4j

from kgplugin_connectors.errors import PartlyWrittenError, SourceError
from kgplugin_connectors.neo4j.identity import label_and_key
from kgplugin_connectors.neo4j.session import (
    IS_MATERIALIZED,
    IS_PREDICTION,
    connected,
    quoted,
)
from kgplugin_connectors.records import RUN_TAG, Key, PredictedLink

_BATCH = 5_000
_ENDS = """
UNWIND $rows AS row
MATCH (a) WHERE elementId(a) = row.head
MATCH (b) WHERE elementId(b) = row.tail
"""
_NOT_A_FACT = f"""
WITH row, a, b WHERE NOT EXISTS {{
    MATCH (a)-[r]->(b) WHERE type(r) = row.relation AND NOT {IS_MATERIALIZED}
}}
"""
_REMOVE = f"""
FOREACH (_ IN CASE WHEN spare THEN [] ELSE [1] END | DELETE r)
FOREACH (_ IN CASE WHEN spare THEN [1] ELSE [] END | REMOVE r.{RUN_TAG})
"""
_SPARE = f"r.{RUN_TAG} IS NOT NULL AND NOT {IS_MATERIALIZED} AS spare"


def _write_statement(link: PredictedLink) -> str:
    if link.materialized:
        merge, owner = f"[p:{quoted(link.relation)}]", f"p.{RUN_TAG}"
        settings = f"{owner} = row.run"
    else:
        merge, owner = "[p:PREDICTED {relation: row.relation}]", "p.run"
        settings = "p.run = row.run, p.score = row.score, p.model = row.model"
    return f"""{_ENDS} {_NOT_A_FACT}
        MERGE (a)-{merge}->(b) ON CREATE SET {settings}
        WITH row, p WHERE {owner} = row.run RETURN collect(DISTINCT row.position)"""


def _retract_statement(link: PredictedLink) -> str:
    if link.materialized:
        owned = f"type(r) = row.relation AND r.{RUN_TAG} = row.run AND {IS_MATERIALIZED}"
    else:
        owned = "type(r) = 'PREDICTED' AND r.relation = row.relation AND r.run = row.run"
    return (
        f"{_ENDS} MATCH (a)-[r]->(b) WHERE {owned} DELETE r RETURN collect(DISTINCT row.position)"
    )


@dataclass(frozen=True)
class Neo4jSink:
    url: str
    keys: Mapping[str, Key]

    def write(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        return self._apply(links, _write_statement)

    def retract(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        return self._apply(links, _retract_statement)

    def undo(self, run: str) -> int:
        # By run rather than by key, so that it works after a key's value has changed.
        find = f"""
            MATCH (a)-[r]->(b) WHERE ({IS_PREDICTION} AND r.run = $run) OR r.{RUN_TAG} = $run
            RETURN elementId(r), elementId(a), elementId(b),
                   CASE WHEN r.{RUN_TAG} IS NULL THEN r.relation ELSE type(r) END"""
        remove = f"""
            UNWIND $elements AS element MATCH ()-[r]->() WHERE elementId(r) = element
            AND (r.run = $run OR r.{RUN_TAG} = $run) WITH r, {_SPARE} {_REMOVE}"""
        with connected(self.url) as session:
            found = session.execute_write(lambda tx: tx.run(find, run=run).values())
            for start in range(0, len(found), _BATCH):
                session.execute_write(
                    lambda tx, elements: tx.run(remove, elements=elements, run=run).consume(),
                    [row[0] for row in found[start : start + _BATCH]],
                )
        return len({tuple(row[1:]) for row in found})

    def _apply(
        self, links: Sequence[PredictedLink], statement: Callable[[PredictedLink], str]
    ) -> list[PredictedLink]:
        # Every statement is made first, so that a refusal comes before any change.
        lookups = {
            parts[0]: self._lookup(parts[0])
            for link in links
            for entity in (link.head, link.tail)
            if (parts := label_and_key(entity))
        }
        ordered = sorted((statement(link), link) for link in links)
        done, begun = [], False
        try:
            with connected(self.url) as session:
                for text, pairs in groupby(ordered, key=lambda pair: pair[0]):
                    group, begun = [link for _, link in pairs], True
                    for start in range(0, len(group), _BATCH):
                        batch = group[start : start + _BATCH]
                        done += session.execute_write(_run, text, batch, lookups)
        except SourceError as error:
            if begun:
                raise PartlyWrittenError(f"{error} Some links may have been written.") from error
            raise
        return done

    def _lookup(self, label: str) -> str:
        key = self.keys.get(label)
        if key is None:
            raise SourceError(
                f"The graph's ids do not name nodes of {self.url} (no key for {label!r}). "
                "Write to the database that was synced, or to a file with --to."
            )
        if key.chosen_by == "guess":
            raise SourceError(
                f"Several properties of {label} nodes are unique, and {key.property!r} may be so "
                f"by accident. Confirm or change it: sync again with --key {label}={key.property}."
            )
        value = f"n.{quoted(key.property)}"
        return f"MATCH (n:{quoted(label)}) WHERE {value} IN $keys RETURN {value}, elementId(n)"


def _run(
    transaction: neo4j.ManagedTransaction,
    statement: str,
    links: list[PredictedLink],
    lookups: Mapping[str, str],
) -> list[PredictedLink]:
    elements = _find_nodes(
        transaction, {e for link in links for e in (link.head, link.tail)}, lookups
    )
    rows = [
        link._asdict() | {"head": elements[link.head], "tail": elements[link.tail], "position": i}
        for i, link in enumerate(links)
        if link.head in elements and link.tail in elements
    ]
    return [links[i] for i in transaction.run(statement, rows=rows).single(strict=True)[0]]


def _find_nodes(
    transaction: neo4j.ManagedTransaction, entities: set[str], lookups: Mapping[str, str]
) -> dict[str, str]:
    """Element ids of the entities that match exactly one node: one query a label, index or not."""
    wanted: dict[str, dict[str, str]] = defaultdict(dict)
    for entity in entities:
        if parts := label_and_key(entity):
            wanted[parts[0]][parts[1]] = entity
    elements: dict[str, str] = {}
    for label, by_key in wanted.items():
        digits = [int(text) for text in by_key if re.fullmatch(r"-?[0-9]{1,19}", text)]
        keys = [*by_key, *(number for number in digits if -(2**63) <= number < 2**63)]
        found = [(str(key), element) for key, element in transaction.run(lookups[label], keys=keys)]
        counts = Counter(text for text, _ in found)
        elements |= {by_key[t]: element for t, element in found if t in by_key and counts[t] == 1}
    return elements
