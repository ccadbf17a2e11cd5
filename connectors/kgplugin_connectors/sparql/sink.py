"""Predicted links in RDF: a description of each, and on request the link itself.

Every step can be repeated, and a description is stored first and removed last. So a write that is
cut off anywhere can be resumed or undone, also in a store without transactions.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TypeVar

import pyoxigraph as ox

from kgplugin_connectors.errors import RefusedError, SourceError
from kgplugin_connectors.rdf.statements import OUR_LINKS
from kgplugin_connectors.records import Graphs, Links, PredictedLink, Triple
from kgplugin_connectors.sparql import dataset
from kgplugin_connectors.sparql.dataset import MATERIALIZED, PREDICTIONS, Sparql
from kgplugin_connectors.values import DOUBLE, NAMESPACE, RDF

Item = TypeVar("Item")

_PREFIXES = f"PREFIX kg: <{NAMESPACE}> PREFIX rdf: <{RDF}>\n"
_ASSERTED = ":asserted"
_MAYBE_TOO_LARGE = (400, 413, 500)
_ASKED, _CHANGED = 250, 60  # links in a request; stores cap results, and refuse long updates


@dataclass(frozen=True)
class SparqlSink:
    opened: Callable[[], AbstractContextManager[Sparql]]
    graphs: Graphs = field(default_factory=Graphs)

    def check(self, entities: Sequence[str], asserted: Sequence[str]) -> None:
        for id_ in (*entities, *asserted):
            _term(id_)
        with self.opened() as store:
            store.select(f"SELECT ?l WHERE {{ GRAPH {PREDICTIONS} {{ ?l ?p ?o }} }} LIMIT 1")

    def missing(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        return self._each(batches, lambda store, links: [not fact for fact in _facts(store, links)])

    def write(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        return self._each(batches, _write)

    def retract(self, batches: Iterable[Links]) -> Iterator[list[bool]]:
        return self._each(batches, _retract)

    def undo(self, run: str) -> int:
        removed: set[str] = set()
        with self.opened() as store:
            while nodes := _nodes(store, f"?l kg:run {_text(run)}"):
                if not removed.isdisjoint(nodes):
                    raise _ignored()
                _remove(store, nodes)
                removed.update(nodes)
        return len({node.replace(_ASSERTED, "") for node in removed})

    def forget(self, link: Triple) -> bool:
        with self.opened() as store:
            both = f"{_node(link, False)} {_node(link, True)}"
            nodes = _nodes(store, f"VALUES ?l {{ {both} }} ?l kg:run ?run")
            _remove(store, nodes)
        return bool(nodes)

    def assert_fact(self, link: Triple) -> bool:
        with self.opened() as store:
            if _facts(store, [link])[0]:
                return False
            graph, statement = self._home_of(store, link[1]), _statement(link)
            store.update(
                f"INSERT DATA {{ {f'GRAPH {graph} {{ {statement} }}' if graph else statement} }}"
            )
            if not _facts(store, [link])[0]:
                raise _ignored()
        return True

    def _home_of(self, store: Sparql, relation: str) -> str | None:
        """Of the graphs that are synced, the one with most links of the relation."""
        pattern = f"?s {_term(relation)} ?o"
        rows = store.select(
            f"SELECT ?g (COUNT(*) AS ?n) WHERE {{ GRAPH ?g {{ {pattern} }} }} GROUP BY ?g"
        )
        sizes = {row["g"]: int(row["n"]) for row in rows if "g" in row}
        unnamed = dataset.counted(store, f"SELECT (COUNT(*) AS ?n) WHERE {{ {pattern} }}")
        unnamed -= sum(sizes.values()) if dataset.shows_named_graphs(store) else 0
        wanted = Counter(
            {g: n for g, n in sizes.items() if g not in dataset.unwanted(sizes, self.graphs)}
        )
        for graph, size in wanted.most_common(1):
            if size > unnamed or not self.graphs.has(None):
                return dataset.iri(graph)
        return (
            None
            if self.graphs.has(None) or not self.graphs.included
            else dataset.iri(self.graphs.included[0])
        )

    def _each(
        self, batches: Iterable[Links], apply: Callable[[Sparql, Links], list[bool]]
    ) -> Iterator[list[bool]]:
        with self.opened() as store:
            for links in batches:
                yield [mark for part in _parts(links, _ASKED) for mark in apply(store, part)]


def _write(store: Sparql, links: Links) -> list[bool]:
    owners, facts = _owners(store, links), _facts(store, links)
    new = [
        link for link, owner, fact in zip(links, owners, facts, strict=True) if not (owner or fact)
    ]
    own = [link for link, owner in zip(links, owners, strict=True) if owner == link.run]
    _update(store, new, lambda part: _data("INSERT", PREDICTIONS, map(_description, part)))
    asserted = [link for link in (*own, *new) if link.materialized]
    _update(store, asserted, lambda part: _data("INSERT", MATERIALIZED, map(_statement, part)))
    if new and not all(_owners(store, new)):
        raise _ignored()
    return [
        owner == link.run if owner else not fact
        for link, owner, fact in zip(links, owners, facts, strict=True)
    ]


def _retract(store: Sparql, links: Links) -> list[bool]:
    owned = [owner == link.run for link, owner in zip(links, _owners(store, links), strict=True)]
    _remove(
        store,
        [_node(link, link.materialized) for link, is_ in zip(links, owned, strict=True) if is_],
    )
    return owned


def _remove(store: Sparql, nodes: Sequence[str]) -> None:
    """By node, since a store may respell a score."""

    def described(part: Sequence[str], pattern: str) -> str:
        return f"WHERE {{ VALUES ?l {{ {' '.join(part)} }} GRAPH {PREDICTIONS} {{ {pattern} }} }}"

    if assertions := [node for node in nodes if _ASSERTED in node]:
        parts = "?l rdf:subject ?s ; rdf:predicate ?p ; rdf:object ?o"
        rows = store.select(f"{_PREFIXES}SELECT ?s ?p ?o {described(assertions, parts)}")
        links = [(row["s"], row["p"], row["o"]) for row in rows]
        _update(store, links, lambda part: _data("DELETE", MATERIALIZED, map(_statement, part)))
    _update(
        store,
        nodes,
        lambda part: (
            f"DELETE {{ GRAPH {PREDICTIONS} {{ ?l ?p ?o }} }} {described(part, '?l ?p ?o')}"
        ),
    )


def _update(
    store: Sparql,
    items: Sequence[Item],
    text: Callable[[Sequence[Item]], str],
    most: int = _CHANGED,
) -> None:
    for start in range(0, len(items), most):
        try:
            store.update(_PREFIXES + text(part := items[start : start + most]))
        except RefusedError as error:
            if len(part) == 1 or error.status not in _MAYBE_TOO_LARGE:
                raise
            _update(store, items[start:], text, len(part) // 2)
            return


def _nodes(store: Sparql, pattern: str) -> list[str]:
    query = f"{_PREFIXES}SELECT ?l WHERE {{ GRAPH {PREDICTIONS} {{ {pattern} }} }} LIMIT {_ASKED}"
    return [dataset.iri(row["l"]) for row in store.select(query)]


def _owners(store: Sparql, links: Links) -> list[str | None]:
    nodes = [_node(link, link.materialized) for link in links]
    pattern = f"VALUES ?l {{ {' '.join(nodes)} }} GRAPH {PREDICTIONS} {{ ?l kg:run ?run }}"
    runs = {
        f"<{row['l']}>": row["run"]
        for row in store.select(f"{_PREFIXES}SELECT ?l ?run WHERE {{ {pattern} }}")
    }
    return list(map(runs.get, nodes))


def _facts(store: Sparql, links: Sequence[Sequence[object]]) -> list[bool]:
    triples = [tuple(map(str, link[:3])) for link in links]
    given = f"VALUES (?s ?p ?o) {{ {' '.join(f'({_statement(link)})' for link in set(triples))} }}"
    named = store.select(f"SELECT ?s ?p ?o ?g WHERE {{ {given} GRAPH ?g {{ ?s ?p ?o }} }}")
    rows = store.select(f"SELECT ?s ?p ?o WHERE {{ {given} ?s ?p ?o }}")
    copies = Counter((row["s"], row["p"], row["o"]) for row in rows)
    ours = [(row["s"], row["p"], row["o"]) for row in named if f"<{row['g']}>" == MATERIALIZED]
    if ours and store.select(f"{_PREFIXES}SELECT ?l WHERE {{ ?l a kg:Assertion }} LIMIT 1"):
        copies.subtract(ours)  # the default graph is a union, and shows ours too
    copies.update(
        (row["s"], row["p"], row["o"]) for row in named if f"<{row['g']}>" != MATERIALIZED
    )
    return [copies[link] > 0 for link in triples]  # type: ignore[index]


def _ignored() -> SourceError:
    return SourceError(
        "The store took an update, but queries do not show it. Check that --update-url belongs to "
        "the same dataset, and that the user may read and write named graphs."
    )


def _parts(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _data(verb: str, graph: str, statements: Iterable[str]) -> str:
    return f"{verb} DATA {{ GRAPH {graph} {{ {' . '.join(statements)} }} }}"


def _description(link: PredictedLink) -> str:
    fields = {
        "a": "kg:Assertion" if link.materialized else "kg:Prediction",
        "kg:run": _text(link.run),
        "rdf:subject": _term(link.head),
        "rdf:predicate": _term(link.relation),
        "rdf:object": _term(link.tail),
        "kg:score": f'"{link.score!r}"^^<{DOUBLE}>',
        "kg:model": _text(link.model),
    }
    return f"{_node(link, link.materialized)} {' ; '.join(map(' '.join, fields.items()))}"


def _node(link: Sequence[object], asserted: bool) -> str:
    digest = hashlib.sha256(json.dumps(link[:3]).encode()).hexdigest()[:32]
    return f"<{OUR_LINKS}{digest}{_ASSERTED if asserted else ''}>"


def _statement(link: Sequence[object]) -> str:
    return " ".join(_term(str(part)) for part in link[:3])


def _text(text: str) -> str:
    return str(ox.Literal(text))


def _term(id_: str) -> str:
    try:
        return str(ox.NamedNode(id_))
    except ValueError as error:
        raise SourceError(
            f"The links cannot be written as RDF, because their ids are not all IRIs ({id_!r}). "
            "Write them to a table instead, with --to links.tsv."
        ) from error
