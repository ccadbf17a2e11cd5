"""The links to write, held as arrays, since a whole graph can give millions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from kgplugin.arrays import Bools, Doubles, Ints, distinct
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.probability import LinkModel
from kgplugin.progress import OnProgress, Progress
from kgplugin.tasks.predict import COLUMNS, require_learnt
from kgplugin_connectors.records import PredictedLink

FEWEST_LINKS = 10
_HEADS_AT_ONCE = 8192


@dataclass(frozen=True)
class Proposals:
    """Distinct and, as they are made, best first."""

    graph: Snapshot
    links: Ints
    scores: Doubles

    @classmethod
    def of(cls, graph: Snapshot, parts: Sequence[tuple[Ints, Any]]) -> "Proposals":
        links = np.concatenate([np.empty((0, 3), np.int64), *(links for links, _ in parts)])
        scores = np.concatenate([np.empty(0), *(scores for _, scores in parts)])
        order = np.lexsort((*links.T[::-1], -scores))
        return cls(graph, links[order], scores[order])

    @classmethod
    def of_rows(cls, graph: Snapshot, rows: Sequence[dict[str, Any]]) -> "Proposals":
        parts = dict(zip(COLUMNS, (graph.entities, graph.relations, graph.entities), strict=False))
        links = np.array(
            [[part.find(row[name]) for name, part in parts.items()] for row in rows], np.int64
        )
        return cls.of(graph, [(links.reshape(-1, 3), [row["score"] for row in rows])])

    def __len__(self) -> int:
        return len(self.scores)

    def where(self, kept: Bools) -> "Proposals":
        return Proposals(self.graph, self.links[kept], self.scores[kept])

    def by_head(self) -> "Proposals":
        """A store works faster on links that lie together."""
        order = np.lexsort(self.links.T[::-1])
        return Proposals(self.graph, self.links[order], self.scores[order])

    @property
    def entities(self) -> list[str]:
        return self.graph.entities.spell(distinct(self.links[:, ::2].ravel()))

    @property
    def relations(self) -> list[str]:
        return self.graph.relations.spell(distinct(self.links[:, 1]))

    def rows(self) -> list[dict[str, Any]]:
        graph, (heads, relations, tails) = self.graph, self.links.T
        columns = (
            graph.entities.spell(heads),
            graph.relations.spell(relations),
            graph.entities.spell(tails),
        )
        return [
            dict(zip(COLUMNS, row, strict=True))
            for row in zip(*columns, self.scores.tolist(), strict=True)
        ]

    def table(self, model: str, run: str, materialize: bool = False) -> pa.Table:
        """With the fields of a PredictedLink. A materialized link follows its description."""
        copies, graph = 1 + materialize, self.graph
        links = self.links.astype(np.int32).repeat(copies, axis=0)
        same, vocabularies = (
            np.zeros(len(links), np.int8),
            (graph.entities, graph.relations, graph.entities),
        )
        columns = [
            *map(pa.DictionaryArray.from_arrays, links.T, (part.texts for part in vocabularies)),
            self.scores.repeat(copies),
            *(pa.DictionaryArray.from_arrays(same, [text]) for text in (model, run)),
            np.arange(len(links)) % copies == 1,
        ]
        return pa.table(dict(zip(PredictedLink._fields, columns, strict=True)))


def _rare_relations(graph: Snapshot) -> Bools:
    """Those with too few links for anyone to know how good their predictions are."""
    return np.bincount(graph.links[:, 1], minlength=len(graph.relations)) < FEWEST_LINKS


def left_out(graph: Snapshot) -> list[str]:
    """A note on the relations that `propose` skips when none is named."""
    rare = graph.relations.spell(np.flatnonzero(_rare_relations(graph)))
    listing = ", ".join(rare[:3]) + (f" and {len(rare) - 3:,} more" if len(rare) > 3 else "")
    advice = f"Left out {listing}: a relation with under {FEWEST_LINKS} links needs --relation."
    return [advice] if rare else []


def propose(
    graph: Snapshot,
    model: LinkModel,
    relations: Sequence[int],
    typed: Bools | None,
    top: int,
    min_score: float,
    on_progress: OnProgress,
) -> Proposals:
    """The best new tails of each head. With `typed`, one end of a link must be among those.

    A relation that is named is asked of every entity whose type fits it. With none named, each
    that is not rare is asked only of entities like those that have it.
    """
    require_learnt(graph, model.predictor, [], relations)
    codes = (
        relations or np.flatnonzero(model.predictor.relations & ~_rare_relations(graph)).tolist()
    )

    def questions() -> Iterator[tuple[int, Ints, Bools | None]]:
        for code in codes:
            heads = model.domains.askable(2 * code, likely=not relations)
            yield code, heads if typed is None else heads[typed[heads]], None
            if typed is not None and (typed & model.domains.fits(2 * code + 1)).any():
                yield code, heads[~typed[heads]], typed

    total, done, parts = sum(len(heads) for _, heads, _ in questions()), 0, []
    for code, all_heads, among in questions():
        for start in range(0, len(all_heads), _HEADS_AT_ONCE):
            heads = all_heads[start : start + _HEADS_AT_ONCE]
            places, tails, scores = model.best(heads, 2 * code, top, min_score, among)
            parts.append(
                (np.column_stack([heads[places], np.full(len(tails), code), tails]), scores)
            )
            on_progress(Progress("Predicting", done := done + len(heads), total))
    return Proposals.of(graph, parts)


def scored(graph: Snapshot, model: LinkModel, links: Ints, min_score: float) -> Proposals:
    """Those of the links that are possible and not stored."""
    links, parts = np.unique(links, axis=0), []
    require_learnt(graph, model.predictor, links[:, ::2].ravel().tolist(), links[:, 1].tolist())
    for code in distinct(links[:, 1]).tolist():
        part = links[links[:, 1] == code]
        parts.append((part, model.of(part[:, 0].copy(), 2 * code, part[:, 2].copy())))
    found = Proposals.of(graph, parts)
    return found.where((found.scores > 0) & (found.scores < 1) & (found.scores >= min_score))
