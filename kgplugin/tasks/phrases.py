"""Pieces of query text made from a graph's own names: examples, and completions."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kgplugin.arrays import Ints, distinct
from kgplugin.graph.names import Kind, Names, local_name
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.probability import LinkModel
from kgplugin_connectors import values
from kgplugin_connectors.errors import UnknownNameError
from kgplugin_connectors.neo4j.identity import label_and_key
from kgplugin_connectors.rdf.iris import as_iri
from kgplugin_connectors.records import Key

EXAMPLE_COLUMNS = ["title", "cypher", "sparql"]
COMPLETION_COLUMNS = ["kind", "id", "name", "cypher", "sparql"]
_KINDS: tuple[Kind, ...] = ("relations", "types", "properties", "entities")
_RELATIONS, _HEADS_TRIED, _MOST_UNANCHORED, _MOST_COMPARED = 4, 64, 500, 2_000


class Chain(NamedTuple):
    start: int | str  # an entity, or a variable
    steps: Sequence[int]
    stops: Sequence[str]  # the variable after each step


@dataclass(frozen=True)
class Phrases:
    graph: Snapshot
    names: Names
    keys: Mapping[str, Key]

    def completions(self, text: str, top: int, kinds: Sequence[Kind]) -> list[dict[str, Any]]:
        """What has the text in its id or name; first, the shortest names that start with it."""
        found = [
            (self.names.shown(kind, code), kind, code)
            for kind in _KINDS
            if kind in kinds or not kinds
            for code in self.names.containing(kind, text)[:_MOST_COMPARED].tolist()
        ]
        found.sort(key=lambda row: (not row[0].casefold().startswith(text.casefold()), len(row[0])))
        return [
            {
                "kind": kind,
                "id": self.graph.vocabularies[kind][code],
                "name": name,
                "cypher": self._cypher(kind, code),
                "sparql": self._sparql(kind, code),
            }
            for name, kind, code in found[:top]
        ]

    def examples(self, model: LinkModel | None) -> Iterator[dict[str, str]]:
        links, shown = self.graph.links, self.names.shown
        common = np.argsort(-np.bincount(links[:, 1]), kind="stable")[:_RELATIONS].tolist()
        for relation in common:
            head = self._telling_head(relation, model)
            title = f"{shown('entities', head)} → {shown('relations', relation)}"
            yield self._chain(title, head, [2 * relation])
            if (onward := self._onward(head, relation)) is not None:
                title += f" {'←' if onward % 2 else '→'} {shown('relations', onward // 2)}"
                yield self._chain(title, head, [2 * relation, onward])
        for relation in common[:1]:
            if len(self.graph.domains.askable(2 * relation, likely=False)) <= _MOST_UNANCHORED:
                yield {
                    "title": f"The likeliest missing {shown('relations', relation)} links",
                    "cypher": f"MATCH (a)-[:{self._cypher('relations', relation)}]->(b)\n"
                    "WHERE _predicted\nRETURN a, b",
                    "sparql": _prefixed(
                        f"SELECT ?a ?b WHERE {{\n  ?a {self._sparql('relations', relation)} "
                        "?b .\n  FILTER(?_predicted)\n}"
                    ),
                }

    def _telling_head(self, relation: int, model: LinkModel | None) -> int:
        """Of a sample, the one with the surest guess."""
        heads = distinct(self.graph.links[self.graph.links[:, 1] == relation, 0])
        heads = heads[:: len(heads) // _HEADS_TRIED + 1]
        if model:
            owners, _, chances = model.best(heads, 2 * relation, 1)
            return int(heads[owners[chances.argmax()] if len(owners) else 0])
        return int(heads[0])

    def _onward(self, head: int, relation: int) -> int | None:
        """Of the other relations that its tails have, the one that most of them have."""
        adjacency = self.graph.adjacency
        tails: Ints = adjacency.answers(np.array([head]), 2 * relation)[1]
        directed = np.arange(2 * adjacency.relations)
        holders = (adjacency.counts(tails[:_HEADS_TRIED, None], directed) > 0).sum(axis=0)
        holders[directed // 2 == relation] = 0
        return int(holders.argmax()) if holders.any() else None

    def _chain(self, title: str, head: int, steps: list[int]) -> dict[str, str]:
        return {
            "title": title,
            **self.query([Chain(head, steps, ["via", "answer"][-len(steps) :])]),
        }

    def query(
        self, chains: Sequence[Chain], unlike: Sequence[tuple[str, int]] = ()
    ) -> dict[str, str]:
        """For `answer`, in both languages. `unlike` has variables that are not some anchor."""
        cypher = sparql = ""
        named = {
            entity: f"start{n or ''}"
            for n, entity in enumerate(dict.fromkeys(e for _, e in unlike))
        }
        for start, steps, stops in chains:
            near = node = start if isinstance(start, str) else ""
            if isinstance(start, int):
                near, node = self._sparql("entities", start), self._cypher("entities", start)
                node = f"{named.get(start, '')}{' ' * node.startswith('{')}{node}".lstrip()
            cypher, near = f"{cypher}MATCH ({node})", near if isinstance(start, int) else f"?{near}"
            for directed, stop in zip(steps, stops, strict=True):
                name, iri = (f("relations", directed // 2) for f in (self._cypher, self._sparql))
                cypher += f"<-[:{name}]-({stop})" if directed % 2 else f"-[:{name}]->({stop})"
                ends = (f"?{stop}", near) if directed % 2 else (near, f"?{stop}")
                sparql, near = f"{sparql}  {ends[0]} {iri} {ends[1]} .\n", f"?{stop}"
            cypher += "\n"
        if unlike:
            cypher += f"WHERE {' AND '.join(f'{stop} <> {named[e]}' for stop, e in unlike)}\n"
            tests = (f"?{stop} != {self._sparql('entities', entity)}" for stop, entity in unlike)
            sparql += f"  FILTER({' && '.join(tests)})\n"
        return {
            "cypher": f"{cypher}RETURN DISTINCT answer",
            "sparql": _prefixed(f"SELECT DISTINCT ?answer WHERE {{\n{sparql}}}"),
        }

    def _sparql(self, kind: Kind, code: int) -> str:
        return f"<{as_iri(self.graph.vocabularies[kind][code])}>"

    def _cypher(self, kind: Kind, code: int) -> str:
        """For an entity, what goes between a node's brackets."""
        if kind != "entities":
            return _identifier(self._short(kind, code))
        label = (label_and_key(self.graph.entities[code]) or (None,))[0]
        if label is not None and label in self.keys:
            parts = (f"{_identifier(n)}: {self._value(code, n)}" for n in self.keys[label].names())
            return f"{':' + _identifier(label) if label else ''} {{{', '.join(parts)}}}".lstrip()
        has_ids = self._find("properties", "id") is not None
        return f"{{id: {_text(self.graph.entities[code] if has_ids else self._short(kind, code))}}}"

    def _value(self, entity: int, name: str) -> str:
        graph, table = self.graph, self.graph.tables["literals"]
        rows = graph.rows_of("literals", graph.properties.find(name) or 0)
        row = rows.start + int(table["entity"][rows].searchsorted(entity))
        datatype = graph.vocabularies["tags"][table["datatype"][row]]
        return _text(values.plain(graph.texts[table["value"][row]], datatype))

    def _short(self, kind: Kind, code: int) -> str:
        id_ = self.graph.vocabularies[kind][code]
        return (
            local_name(id_) if "://" in id_ and self._find(kind, local_name(id_)) == code else id_
        )

    def _find(self, kind: Kind, name: str) -> int | None:
        try:
            return self.names.lookup(kind, name)
        except UnknownNameError:  # several have the name
            return -1


def _prefixed(sparql: str) -> str:
    """With its first namespace as the empty prefix."""
    if not (found := re.search(r"<(\w+://[^>]*[/#])\w+>", sparql)):
        return sparql
    return f"PREFIX : <{found[1]}>\n" + re.sub(rf"<{re.escape(found[1])}(\w+)>", r":\1", sparql)


def _identifier(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d]\w*", name) else f"`{name.replace('`', '``')}`"


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
