"""Proposes links that the graph does not hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.probability import LinkModel
from kgplugin.progress import OnProgress, Progress
from kgplugin_connectors.errors import UnknownNameError, UsageError

COLUMNS = ["head", "relation", "tail", "score"]


def predict(
    graph: Snapshot,
    model: LinkModel,
    head: int | None,
    relation: int | None,
    tail: int | None,
    top: int,
    min_score: float,
) -> list[dict[str, Any]]:
    """Fills in what is not given. Given all three, scores that link, even if it is stored."""
    anchor = tail if head is None else head
    if anchor is None:
        raise UsageError(
            "Name a head or a tail to predict from. For a whole relation, use `write --dry-run`."
        )
    require_learnt(graph, model, [e for e in (head, tail) if e is not None], [relation])
    source, inverse = np.array([anchor]), head is None
    relations = (
        [relation] if relation is not None else np.flatnonzero(model.predictor.relations).tolist()
    )
    rows = []
    for code in relations:
        if head is not None and tail is not None:
            score = float(model.probabilities(source, 2 * code)[0, tail])
            if relation is not None or (0 < score < 1 and score >= min_score):
                rows.append((score, head, code, tail))
            continue
        _, answers, scores = model.best(source, 2 * code + inverse, max(top, 1), min_score)
        for answer, score in zip(answers.tolist(), scores.tolist(), strict=True):
            rows.append((score, answer, code, anchor) if inverse else (score, anchor, code, answer))
    return _spell(graph, sorted(rows, key=_rank)[:top])


def require_learnt(
    graph: Snapshot, model: LinkModel, entities: Sequence[int], relations: Sequence[int | None]
) -> None:
    unmet = [graph.entities[code] for code in entities if not model.predictor.entities[code]]
    unmet += [
        graph.relations[r] for r in relations if r is not None and not model.predictor.relations[r]
    ]
    if unmet:
        raise UnknownNameError(
            f"The model knows nothing of {unmet[0]!r}, which had no link when it was trained. "
            "Once it has one, sync and train again."
        )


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
    is asked only of entities like those that have it.
    """
    require_learnt(graph, model, [], relations)
    codes = relations or np.flatnonzero(model.predictor.relations).tolist()
    questions = {code: model.domains.askable(2 * code, likely=not relations) for code in codes}
    total, done = sum(map(len, questions.values())), 0
    rows: list[tuple[float, int, int, int]] = []
    for code, heads in questions.items():
        positions, tails, scores = model.best(heads, 2 * code, top, min_score)
        columns = scores.tolist(), heads[positions].tolist(), [code] * len(tails), tails.tolist()
        rows += zip(*columns, strict=True)
        on_progress(Progress("Predicting", done := done + len(heads), total))
    return _spell(graph, sorted(rows, key=_rank))


def _rank(row: tuple[float, int, int, int]) -> tuple[float, tuple[int, ...]]:
    return -row[0], row[1:]


def _spell(graph: Snapshot, rows: list[tuple[float, int, int, int]]) -> list[dict[str, Any]]:
    ids = graph.entities.spell(np.array([end for row in rows for end in row[1::2]], np.int64))
    relations = graph.relations.all
    return [
        {"head": head, "relation": relations[row[2]], "tail": tail, "score": row[0]}
        for row, head, tail in zip(rows, ids[::2], ids[1::2], strict=True)
    ]
