"""A blend's cheap scores of all entities, and the answers that they propose."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints, top_columns
from kgplugin.compiled import compiled
from kgplugin.graph.domains import Domains
from kgplugin.graph.neighbours import Neighbours
from kgplugin.models.coarse import CoarseTable
from kgplugin.models.embedding import Embedding, own_products
from kgplugin.models.nearest import NearestIndex
from kgplugin.models.rules.paths import answers_of
from kgplugin.models.scorers import dot

MANY_ENTITIES = 100_000  # from here on, a question does not look at them all if it can help it
_MORE_AN_ANSWER, _MOST_MORE = 0.2, 400  # a question that has many answers misses more
_IN_CACHE = 1 << 20  # values of a table that is quick to scan as it is
_FEW_QUESTIONS = 12  # for more, a matrix product is faster than the coarse scan
_FEW_ENTITIES = 4096
_SCORES_A_SCAN = 1 << 25  # a product with a large table pays only for many questions
_SPARE = 4  # candidates from the index for each answer wanted
_UNSCORED = np.float32(-1e4)
_ALL = np.empty((1, 0), np.int64)


@compiled()
def _highest(
    graph: Neighbours,
    scores: Floats,
    columns: Ints,
    entities: Ints,
    directed: int,
    allowed: Bools,
    least: int,
) -> tuple[Ints, Ints]:
    """Each question's best allowed answers that are not stored: how many, and which.

    The scores are of the `columns` or, if there are none, of all entities. Either may have one
    row for all questions.
    """
    stored = np.zeros(len(allowed), np.bool_)
    bounds = np.zeros(len(entities) + 1, np.int64)
    answers = np.empty(len(entities) * (least + _MOST_MORE), np.int64)
    for question, entity in enumerate(entities):
        known, row = answers_of(graph, entity, directed), scores[question % len(scores)]
        wanted = least + min(_MOST_MORE, int(_MORE_AN_ANSWER * len(known)))
        heap, size, floor = answers[bounds[question] :], 0, np.float32(-np.inf)
        for answer in known:
            stored[answer] = True
        named = columns[question % len(columns)]
        for column in range(len(row)):
            if not row[column] > floor:
                continue
            answer = named[column] if len(named) else column
            if answer < 0 or stored[answer] or not allowed[answer]:
                continue
            if size < wanted:
                place, size = size, size + 1
                while place and row[heap[(place - 1) // 2]] > row[column]:
                    heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
            else:
                place = 0
                while 2 * place + 1 < size:
                    child = 2 * place + 1
                    child += child + 1 < size and row[heap[child + 1]] < row[heap[child]]
                    if row[heap[child]] >= row[column]:
                        break
                    heap[place], place = heap[child], child
            heap[place] = column
            floor = row[heap[0]] if size == wanted else floor
        for answer in known:
            stored[answer] = False
        for place in range(size if len(named) else 0):
            heap[place] = named[heap[place]]
        bounds[question + 1] = bounds[question] + size
    return bounds[1:] - bounds[:-1], answers[: bounds[-1]]


class FirstLook:
    """Popularity stands in for the embedding where there is none, or it has not met an entity."""

    def __init__(
        self,
        domains: Domains,
        graph: Neighbours,
        embedding: Embedding | None,
        index: NearestIndex | None = None,
    ) -> None:
        self._adjacency, self._graph = domains.adjacency, graph
        self.embedding, self.index = embedding, index if embedding else None
        self._most_popular = lru_cache(1024)(self._popular_few)
        self._fitting: dict[int, Any] = {}  # by directed relation: the few allowed, or a selector

    def embeds(self, directed: int) -> bool:
        return bool(self.embedding and self.embedding.relations[directed // 2])

    @cached_property
    def unmet(self) -> Ints:
        return np.flatnonzero(~self.embedding.entities if self.embedding else [])

    @cached_property
    def _coarse(self) -> CoarseTable | None:
        embedding = self.embedding
        if (
            embedding
            and embedding.scorer.compare is dot
            and embedding.entity_table.size > _IN_CACHE
        ):
            return CoarseTable.of(embedding.entity_table)
        return None

    def _popularity(self, directed: int) -> Floats:
        return np.log1p(self._adjacency.popularity(directed), dtype=np.float32)

    def _popular_few(self, directed: int) -> tuple[Floats, Ints]:
        scores = self._popularity(directed)[None]
        columns = np.sort(top_columns(scores, _FEW_ENTITIES))
        return scores[:, columns[0]], columns

    def scores(self, entities: Ints, directed: int) -> Floats:
        """Of all entities: a row for each question, or one row for them all."""
        if self.embedding is None or not self.embeds(directed):
            return self._popularity(directed)[None]
        if len(entities) <= _FEW_QUESTIONS and self._coarse:
            scores = self._coarse.products(self.embedding.queries(entities, directed))
        else:
            scores = self.embedding.scores(entities, np.full(len(entities), directed))
        if len(self.unmet):
            scores[:, self.unmet] = _UNSCORED
        if (is_new := ~self.embedding.entities[entities]).any():
            scores[is_new] = self._popularity(directed)
        return scores

    def best(
        self,
        entities: Ints,
        directed: int,
        allowed: Bools,
        least: int,
        scores: Floats | None = None,
        chosen: bool = False,
    ) -> tuple[Ints, Ints]:
        """At least that many new answers to each question, if it has them: how many, and which.

        `scores` are these questions', for a caller that has them anyway. `allowed` follows from the
        relation alone unless the caller has `chosen` among those, which the index was not tuned to.
        """
        if scores is not None:
            return _highest(self._graph, scores, _ALL, entities, directed, allowed, least)
        if (few := self._narrowed(entities, directed, allowed, least, chosen)) is None:
            return self._scanned(entities, directed, allowed, least)
        counts, answers = _highest(self._graph, *few, entities, directed, allowed, least)
        failed = counts < least
        failed |= 2 * self._adjacency.counts(entities, directed) > few[1].shape[1]
        if failed.any() and np.isin(np.flatnonzero(allowed), few[1][0], kind="table").all():
            failed[:] = False  # there are no others
        if self.embedding and self.embeds(directed):
            failed |= ~self.embedding.entities[entities]
        if not failed.any():
            return counts, answers
        again, is_sound = self._scanned(entities[failed], directed, allowed, least), ~failed
        sound = answers[is_sound.repeat(counts)]
        counts[failed] = again[0]
        answers = np.empty(counts.sum(), np.int64)
        answers[is_sound.repeat(counts)], answers[failed.repeat(counts)] = sound, again[1]
        return counts, answers

    def _narrowed(
        self, entities: Ints, directed: int, allowed: Bools, least: int, chosen: bool
    ) -> tuple[Floats, Ints] | None:
        """Scores of a few likely answers, and those."""
        if self.embedding is None or not self.embeds(directed):
            return self._most_popular(directed) if self._graph.entities >= MANY_ENTITIES else None
        if not self.index or _SPARE * least > _FEW_ENTITIES:
            return None
        if chosen or (among := self._fitting.get(directed)) is None:
            met = allowed & self.embedding.entities
            is_few = np.count_nonzero(met) <= _FEW_ENTITIES
            among = np.append(np.flatnonzero(met), -1) if is_few else self.index.selector(met)
            if not chosen:
                self._fitting[directed] = among
        queries = self.embedding.queries(entities, directed)
        if isinstance(among, np.ndarray):
            columns = np.tile(among, (len(entities), 1))
        else:
            count = max(self.index.width, _SPARE * least)
            columns = self.index.candidates(queries, count, among, chosen)
        return own_products(self.embedding.entity_table, queries, columns), columns

    def _scanned(
        self, entities: Ints, directed: int, allowed: Bools, least: int
    ) -> tuple[Ints, Ints]:
        size, parts = max(1, _SCORES_A_SCAN // len(allowed)), [(entities[:0], entities[:0])]
        for start in range(0, len(entities), size):
            asking = entities[start : start + size]
            parts.append(self.best(asking, directed, allowed, least, self.scores(asking, directed)))
        counts, answers = map(np.concatenate, zip(*parts, strict=True))
        return counts, answers
