"""Proposes links that the graph does not hold."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from kgplugin.arrays import Bools
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.predictor import Scope
from kgplugin.models.probability import LinkModel
from kgplugin_connectors.errors import UnknownNameError, UsageError

COLUMNS = ["head", "relation", "tail", "score"]

_Scored: TypeAlias = tuple[float, int, int, int]


def predict(
    graph: Snapshot,
    model: LinkModel,
    head: int | None,
    relation: int | None,
    tail: int | None,
    top: int,
    min_score: float,
    among: Bools | None = None,
) -> list[dict[str, Any]]:
    """Fills in what is not given. Given all three, scores that link, even if it is stored."""
    anchor = tail if head is None else head
    if anchor is None:
        raise UsageError(
            "Name a head or a tail to predict from. For a whole relation, use `write --dry-run`."
        )
    if among is not None and head is not None and tail is not None:
        raise UsageError(
            "--type narrows the end that is predicted. Leave out the head or the tail."
        )
    require_learnt(graph, model.predictor, [e for e in (head, tail) if e is not None], [relation])
    if head is None or tail is None:
        return best_of_each(graph, model, [anchor], head is None, relation, top, min_score, among)[
            0
        ]
    rows = []
    for code in _relations(model, relation):
        score = float(model.of(np.array([head]), 2 * code, np.array([tail]))[0])
        if relation is not None or (0 < score < 1 and score >= min_score):
            rows.append((score, head, code, tail))
    return spell_links(graph, sorted(rows, key=_rank)[:top])


def _relations(model: LinkModel, relation: int | None) -> list[int]:
    return np.flatnonzero(model.predictor.relations).tolist() if relation is None else [relation]


def best_of_each(
    graph: Snapshot,
    model: LinkModel,
    anchors: Sequence[int],
    are_tails: bool,
    relation: int | None,
    top: int,
    min_score: float,
    among: Bools | None,
) -> list[list[dict[str, Any]]]:
    found, sources = [list[_Scored]() for _ in anchors], np.array(anchors, np.int64)
    for code in _relations(model, relation):
        best = model.best(sources, 2 * code + are_tails, top, min_score, among)
        for place, answer, score in zip(*(column.tolist() for column in best), strict=True):
            head, tail = (answer, anchors[place]) if are_tails else (anchors[place], answer)
            found[place].append((score, head, code, tail))
    return [spell_links(graph, sorted(rows, key=_rank)[:top]) for rows in found]


def misfits(
    graph: Snapshot, model: LinkModel, head: int | None, relation: int | None, tail: int | None
) -> list[str]:
    """A note on an end that the relation's types rule out."""
    if relation is None:
        return []
    return [
        f"{graph.entities[entity]} is not of a type that {graph.relations[relation]} has as its "
        f"{end}. Check the direction, and the entity's labels or classes."
        for side, (end, entity) in enumerate((("head", head), ("tail", tail)))
        if entity is not None and not model.domains.fits(2 * relation + side)[entity]
    ]


def require_learnt(
    graph: Snapshot, scope: Scope, entities: Sequence[int], relations: Sequence[int | None]
) -> None:
    for code in relations:
        if code is not None and not scope.relations[code]:
            cause = f"The model knows nothing of {graph.relations[code]!r}, which had no link"
            raise UnknownNameError(f"{cause} when it was trained. Train it again.", "relations")
    for code in entities:
        if not scope.entities[code]:
            cause = f"The model knows nothing of {graph.entities[code]!r}"
            raise UnknownNameError(f"{cause}, {_unscored(graph, scope, code)}", "entities")


def _unscored(graph: Snapshot, scope: Scope, entity: int) -> str:
    from kgplugin.models.catalogue import FOR_NEW_ENTITIES

    relations = graph.adjacency.links_at(entity)[:, 1]
    if not len(relations):
        return "which has no link. Give it one, and sync."
    if not scope.relations[relations].any():
        return "whose relations are all new to it. Train it again."
    return f"which is new since it was trained. {FOR_NEW_ENTITIES}"


def _rank(row: _Scored) -> tuple[float, tuple[int, ...]]:
    return -row[0], row[1:]


def spell_links(graph: Snapshot, rows: list[_Scored]) -> list[dict[str, Any]]:
    ids = graph.entities.spell(np.array([end for row in rows for end in row[1::2]], np.int64))
    relations = graph.relations.all
    return [
        {"head": head, "relation": relations[row[2]], "tail": tail, "score": row[0]}
        for row, head, tail in zip(rows, ids[::2], ids[1::2], strict=True)
    ]
