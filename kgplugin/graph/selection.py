"""The part of a pulled graph that the user wants, whatever its source."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from kgplugin.arrays import Bools
from kgplugin.graph.conditions import passing
from kgplugin.graph.names import Kind, Names
from kgplugin.graph.snapshot import TABLES, Snapshot
from kgplugin_connectors import records
from kgplugin_connectors.records import Batch, Skipped

_SCHEMA = re.compile(
    r"http://www\.w3\.org/(2000/01/rdf-schema#(subClassOf|subPropertyOf|domain|range)"
    r"|2002/07/owl#(?!sameAs|differentFrom).*)"
)


def schema_relations(graph: Snapshot) -> Bools:
    return np.array([bool(_SCHEMA.fullmatch(id_)) for id_ in graph.relations.all], bool)


@dataclass(frozen=True)
class Choice:
    include_relation: Sequence[str] = ()
    exclude_relation: Sequence[str] = ()
    include_type: Sequence[str] = ()
    exclude_type: Sequence[str] = ()
    type_predicate: Sequence[str] = ()
    where: Sequence[str] = ()
    skip: Sequence[str] = ()

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass(frozen=True)
class Typed:
    """A Source: the graph, with the links of some relations turned into types."""

    graph: Snapshot
    predicates: Sequence[str]

    def read(self) -> Iterator[Batch]:
        graph = self.graph
        typing = _marked(Names(graph), "relations", self.predicates)[
            graph.tables["edges"]["relation"]
        ]
        head, _, tail, _ = _spelt(graph, "edges", typing)
        yield records.Entities(head)
        yield records.Types(head, tail)
        yield from _rest(graph, ~typing, np.ones(len(graph.entities), bool), slice(None))


@dataclass(frozen=True)
class Chosen:
    """A Source: what passes the choice."""

    graph: Snapshot
    choice: Choice

    def read(self) -> Iterator[Batch]:
        graph, choice, names = self.graph, self.choice, Names(self.graph)
        heads, relation_of, tails, _ = graph.tables["edges"].values()
        entities, relations = self._of_types(names), self._relations(names)
        yield Skipped("entities of types that were not chosen", int((~entities).sum()))
        if "blank-nodes" in choice.skip:
            yield Skipped("blank nodes", int((entities & graph.blank).sum()))
            entities &= ~graph.blank
        tests = {
            "edges of relations that were not chosen": relations[relation_of],
            "schema statements": ~(schema_relations(graph) & ("schema" in choice.skip))[
                relation_of
            ],
            "edges of entities that were left out": entities[heads] & entities[tails],
            **{f"edges that fail {text!r}": passing(graph, names, text) for text in choice.where},
        }
        edges = np.ones(len(heads), bool)
        for reason, passes in tests.items():
            yield Skipped(reason, int((edges & ~passes).sum()))
            edges &= passes
        literals = entities[graph.tables["literals"]["entity"]]
        if "literals" in choice.skip:
            yield Skipped("literals", int(literals.sum()))
            literals[:] = False
        yield from _rest(graph, edges, entities, literals, relations)

    def _relations(self, names: Names) -> Bools:
        included = _marked(names, "relations", self.choice.include_relation)
        excluded = _marked(names, "relations", self.choice.exclude_relation)
        return (included | (not included.any())) & ~excluded

    def _of_types(self, names: Names) -> Bools:
        def members(types: Sequence[str]) -> Bools:
            table, marks = (
                self.graph.tables["memberships"],
                np.zeros(len(self.graph.entities), bool),
            )
            marks[table["entity"][_marked(names, "types", types)[table["type"]]]] = True
            return marks

        included = self.choice.include_type
        return (members(included) | (not included)) & ~members(self.choice.exclude_type)


def _marked(names: Names, kind: Kind, given: Sequence[str]) -> Bools:
    marks = np.zeros(names.count(kind), bool)
    marks[[names.require(kind, name) for name in given]] = True
    return marks


def _spelt(graph: Snapshot, table: str, rows: Any) -> list[Any]:
    return [
        pa.DictionaryArray.from_arrays(
            graph.tables[table][name][rows], graph.vocabularies[vocabulary].texts
        )
        for name, vocabulary in TABLES[table].items()
    ]


def _rest(
    graph: Snapshot, edges: Bools, entities: Bools, literals: Any, relations: Bools | None = None
) -> Iterator[Batch]:
    """An entity that loses all its edges stays only if something else is said of it."""
    tables, stays = graph.tables, np.ones(len(entities), bool)
    stays[tables["edges"]["head"]] = stays[tables["edges"]["tail"]] = False
    stays[tables["memberships"]["entity"]] = stays[tables["literals"]["entity"][literals]] = True
    yield records.Entities(graph.entities.texts.filter(stays & entities))
    yield records.Edges(*_spelt(graph, "edges", edges))
    yield records.Types(
        *_spelt(graph, "memberships", entities[tables["memberships"]["entity"]])[::-1]
    )
    name, entity, *rest = _spelt(graph, "literals", literals)
    yield records.Literals(entity, name, *rest)
    yield records.Names(*_spelt(graph, "names", slice(None)))
    for split in ("valid", "test"):
        heads, relation_of, tails = graph.given_split(split).T
        kept = np.append(entities, True)[heads] & np.append(entities, True)[tails]
        kept &= True if relations is None else np.append(relations, True)[relation_of]
        head, relation, tail = _spelt(graph, split, kept)
        yield records.Edges(head, relation, tail, None, split)
