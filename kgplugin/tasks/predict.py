"""Proposes links that the graph does not hold."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from kgplugin.arrays import Bools
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.predictor import Scope
from kgplugin.models.probability import LinkModel
from kgplugin.progress import OnProgress, Progress
from kgplugin_connectors.errors import UnknownNameError, UsageError

COLUMNS = ["head", "relation", "tail", "score"]
FEWEST_LINKS = 10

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


def scored(
    graph: Snapshot, model: LinkModel, links: Sequence[tuple[int, int, int]], min_score: float
) -> list[dict[str, Any]]:
    """Those of the links that are possible and not stored, each once, best first."""
    rows: list[_Scored] = []
    table = np.unique(np.array(links), axis=0)
    require_learnt(graph, model.predictor, table[:, ::2].ravel().tolist(), table[:, 1].tolist())
    for code in np.unique(table[:, 1]).tolist():
        heads, relations, tails = table[table[:, 1] == code].T.copy()
        columns = model.of(heads, 2 * code, tails), heads, relations, tails
        rows += zip(*(column.tolist() for column in columns), strict=True)
    kept = [row for row in rows if 0 < row[0] < 1 and row[0] >= min_score]
    return spell_links(graph, sorted(kept, key=_rank))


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
    unmet = [("relations", r) for r in relations if r is not None and not scope.relations[r]]
    unmet += [("entities", code) for code in entities if not scope.entities[code]]
    for kind, code in unmet:
        raise UnknownNameError(
            f"The model knows nothing of {graph.vocabularies[kind][code]!r}, which had no link "
            "when it was trained. Once it has one, sync and train again.",
            kind,
        )


def rare_relations(graph: Snapshot) -> Bools:
    """Those with too few links for anyone to know how good their predictions are."""
    return np.bincount(graph.links[:, 1], minlength=len(graph.relations)) < FEWEST_LINKS


def propose(
    graph: Snapshot,
    model: LinkModel,
    relations: Sequence[int],
    top: int,
    min_score: float,
    on_progress: OnProgress,
) -> list[dict[str, Any]]:
    """The best new tails of each head, across the graph, best first.

    A relation that is named is asked of every entity whose type fits it. With none named, each
    that is not rare is asked only of entities like those that have it.
    """
    require_learnt(graph, model.predictor, [], relations)
    codes = relations or np.flatnonzero(model.predictor.relations & ~rare_relations(graph)).tolist()
    questions = {code: model.domains.askable(2 * code, likely=not relations) for code in codes}
    total, done = sum(map(len, questions.values())), 0
    rows: list[_Scored] = []
    for code, heads in questions.items():
        positions, tails, scores = model.best(heads, 2 * code, top, min_score)
        columns = scores.tolist(), heads[positions].tolist(), [code] * len(tails), tails.tolist()
        rows += zip(*columns, strict=True)
        on_progress(Progress("Predicting", done := done + len(heads), total))
    return spell_links(graph, sorted(rows, key=_rank))


def left_out(graph: Snapshot) -> list[str]:
    """A note on the relations that `propose` skips when none is named."""
    rare = graph.relations.spell(np.flatnonzero(rare_relations(graph)))
    listing = ", ".join(rare[:3]) + (f" and {len(rare) - 3:,} more" if len(rare) > 3 else "")
    advice = f"Left out {listing}: a relation with under {FEWEST_LINKS} links needs --relation."
    return [advice] if rare else []


def _rank(row: _Scored) -> tuple[float, tuple[int, ...]]:
    return -row[0], row[1:]


def spell_links(graph: Snapshot, rows: list[_Scored]) -> list[dict[str, Any]]:
    ids = graph.entities.spell(np.array([end for row in rows for end in row[1::2]], np.int64))
    relations = graph.relations.all
    return [
        {"head": head, "relation": relations[row[2]], "tail": tail, "score": row[0]}
        for row, head, tail in zip(rows, ids[::2], ids[1::2], strict=True)
    ]
