"""Predicted links in RDF: a description of each, and on request the link itself."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import pyoxigraph as ox

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.records import PredictedLink
from kgplugin_connectors.values import NAMESPACE, RDF, RDF_TYPE

PREDICTIONS = ox.NamedNode(NAMESPACE + "predictions")
MATERIALIZED = ox.NamedNode(NAMESPACE + "materialized")

_PARTS = [ox.NamedNode(RDF + part) for part in ("subject", "predicate", "object")]
_ASSERTED = ":asserted"
_TYPE = ox.NamedNode(RDF_TYPE)
_PREDICTION, _ASSERTION, _SCORE, _MODEL, _RUN = (
    ox.NamedNode(NAMESPACE + name) for name in ("Prediction", "Assertion", "score", "model", "run")
)


class StoreSink:
    """A Sink over an open store. Each call is one transaction."""

    def __init__(self, store: ox.Store) -> None:
        self._store = store

    def write(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        written, quads = [], []
        for link in links:
            node, terms = _node(link), _terms(link)
            owner = self._value(node, _RUN)
            if owner is None and not self._is_fact(terms):
                described: list[tuple[ox.NamedNode, Any]] = [
                    (_TYPE, _ASSERTION if link.materialized else _PREDICTION),
                    *zip(_PARTS, terms, strict=True),
                    (_SCORE, ox.Literal(link.score)),
                    (_MODEL, ox.Literal(link.model)),
                    (_RUN, ox.Literal(link.run)),
                ]
                quads += [ox.Quad(node, *pair, PREDICTIONS) for pair in described]
                if link.materialized:
                    quads.append(ox.Quad(terms[0], terms[1], terms[2], MATERIALIZED))
            elif owner != ox.Literal(link.run):
                continue
            written.append(link)
        self._store.extend(quads)
        return written

    def retract(self, links: Sequence[PredictedLink]) -> list[PredictedLink]:
        owned = [link for link in links if self._value(_node(link), _RUN) == ox.Literal(link.run)]
        self._remove([_node(link) for link in owned])
        return owned

    def undo(self, run: str) -> int:
        owned = self._store.quads_for_pattern(None, _RUN, ox.Literal(run), PREDICTIONS)
        return self._remove([quad.subject for quad in owned])

    def _remove(self, nodes: list[Any]) -> int:
        links, described, asserted = set(), [], []
        for node in nodes:
            quads = list(self._store.quads_for_pattern(node, None, None, PREDICTIONS))
            fields = {quad.predicate: quad.object for quad in quads}
            link = " ".join(str(fields[part]) for part in _PARTS if part in fields)
            links.add(node.value.removesuffix(_ASSERTED))
            described += [str(quad.triple) for quad in quads]
            if node.value.endswith(_ASSERTED) and fields.keys() >= set(_PARTS):
                asserted.append(link)
        for graph, triples in ((MATERIALIZED, asserted), (PREDICTIONS, described)):
            if triples:
                self._store.update(f"DELETE DATA {{ GRAPH {graph} {{ {' . '.join(triples)} }} }}")
            emptied = next(self._store.quads_for_pattern(None, None, None, graph), None) is None
            if emptied and self._store.contains_named_graph(graph):
                self._store.remove_graph(graph)
        return len(links)

    def _value(self, node: ox.NamedNode, predicate: ox.NamedNode) -> Any:
        quad = next(self._store.quads_for_pattern(node, predicate, None, PREDICTIONS), None)
        return None if quad is None else quad.object

    def _is_fact(self, terms: list[ox.NamedNode]) -> bool:
        stored = self._store.quads_for_pattern(terms[0], terms[1], terms[2], None)
        return any(quad.graph_name != MATERIALIZED for quad in stored)


def _node(link: PredictedLink) -> ox.NamedNode:
    digest = hashlib.sha256(json.dumps(link[:3]).encode()).hexdigest()[:32]
    return ox.NamedNode(f"{NAMESPACE}link:{digest}{_ASSERTED if link.materialized else ''}")


def _terms(link: PredictedLink) -> list[ox.NamedNode]:
    try:
        return [ox.NamedNode(part) for part in link[:3]]
    except ValueError as error:
        raise SourceError(
            f"The link {link[:3]} cannot be written as RDF, because its ids are not all IRIs. "
            "Write it to a table instead, with --to links.tsv."
        ) from error
