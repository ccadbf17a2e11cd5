"""Picks the answers worth a close look, and gathers the ranker's inputs for them."""

from functools import cached_property

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints, run_starts
from kgplugin.compiled import compiled
from kgplugin.graph.neighbours import Neighbours
from kgplugin.models.coarse import CoarseTable
from kgplugin.models.embedding import Embedding
from kgplugin.models.ranker import INPUTS
from kgplugin.models.rules.evidence import COLUMNS
from kgplugin.models.rules.paths import answers_of
from kgplugin.models.rules.ruleset import BoundRules, Described
from kgplugin.models.scorers import dot

# From the embedding, and again from the rules. A question that has many answers misses more.
PROPOSED, _MORE_AN_ANSWER, _MOST_MORE = 32, 0.2, 400
_IN_CACHE = 1 << 20  # values of a table that is quick to scan as it is
_FEW_QUESTIONS = 12  # for more, a matrix product is faster than the coarse scan
_HUB_ANSWERS = 16
_UNSCORED = np.float32(-1e4)


@compiled()
def _highest(
    graph: Neighbours,
    stored: Bools,
    scores: Floats,
    entities: Ints,
    directed: int,
    allowed: Bools,
    least: int,
) -> tuple[Ints, Ints]:
    """Each question's best allowed answers that are not stored: where they start, and which."""
    bounds = np.zeros(len(entities) + 1, np.int64)
    answers = np.empty(len(entities) * (least + _MOST_MORE), np.int64)
    for question, entity in enumerate(entities):
        known, row = answers_of(graph, entity, directed), scores[question % len(scores)]
        wanted = least + min(_MOST_MORE, int(_MORE_AN_ANSWER * len(known)))
        heap, size, floor = answers[bounds[question] :], 0, np.float32(-np.inf)
        for answer in known:
            stored[answer] = True
        for answer in range(len(row)):
            if not (row[answer] > floor and allowed[answer] and not stored[answer]):
                continue
            if size < wanted:
                place, size = size, size + 1
                while place and row[heap[(place - 1) // 2]] > row[answer]:
                    heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
            else:
                place = 0
                while 2 * place + 1 < size:
                    child = 2 * place + 1
                    child += child + 1 < size and row[heap[child + 1]] < row[heap[child]]
                    if row[heap[child]] >= row[answer]:
                        break
                    heap[place], place = heap[child], child
            heap[place] = answer
            floor = row[heap[0]] if size == wanted else floor
        for answer in known:
            stored[answer] = False
        bounds[question + 1] = bounds[question] + size
    return bounds, answers[: bounds[-1]]


class Shortlister:
    """Popularity stands in for the embedding where there is none, or it has not met an entity."""

    def __init__(self, rules: BoundRules, embedding: Embedding | None, relations: Bools) -> None:
        self.rules, self.embedding, self.relations = rules, embedding, relations
        self.entities: Bools = np.diff(rules.graph.groups[: rules.graph.entities + 1]) > 0

    @cached_property
    def _unmet(self) -> Ints:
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

    def first_look(self, entities: Ints, directed: int) -> Floats:
        """Cheap scores of all entities: a row for each question, or one row for them all."""
        if self.embedding is None or not self.embedding.relations[directed // 2]:
            return self._popularity(directed)[None]
        if len(entities) <= _FEW_QUESTIONS and self._coarse:
            rows = self.embedding.entity_table[entities], self.embedding.relation_table[directed]
            scores = self._coarse.products(self.embedding.scorer.query(*rows))
        else:
            scores = self.embedding.scores(entities, np.full(len(entities), directed))
        if len(self._unmet):
            scores[:, self._unmet] = _UNSCORED
            scores[~self.embedding.entities[entities]] = self._popularity(directed)
        return scores

    def are_hubs(self, entities: Ints, directed: int) -> Bools:
        """Whether the embedding knows a question well, and its rules are slow to run in full."""
        if self.embedding is None or not self.embedding.relations[directed // 2]:
            return np.zeros(len(entities), bool)
        counts = self.rules.domains.adjacency.counts(entities, directed)
        hubs: Bools = (counts >= _HUB_ANSWERS) & self.embedding.entities[entities]
        return hubs

    def _popularity(self, directed: int) -> Floats:
        return np.log1p(self.rules.domains.adjacency.popularity(directed), dtype=np.float32)

    def shortlist(
        self,
        entities: Ints,
        directed: int,
        first: Floats,
        least: int,
        among: Bools | None = None,
        quick: bool = False,
    ) -> Described:
        """Both sides propose at least `least` new answers of a fitting type, if they can.

        If `quick`, the rules propose nothing for a hub.
        """
        rules = self.rules
        allowed = rules.domains.fits(directed ^ 1) & self.entities
        allowed = allowed if among is None else allowed & among
        least = min(least, len(allowed))
        given = _highest(rules.graph, rules.walk.stored, first, entities, directed, allowed, least)
        met = self.embedding.entities[entities] if self.embedding else 0
        proposals = (given[0][1:] - given[0][:-1]) * (2 - met)
        if quick:
            proposals *= ~self.are_hubs(entities, directed)
        return self._embedded(
            entities, directed, rules.describe(entities, directed, given, allowed, proposals)
        )

    def features(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        """The inputs for each entity with its own answer."""
        keys, rows = np.unique(entities * len(self.entities) + answers, return_inverse=True)
        sources, answers = np.divmod(keys, len(self.entities))
        firsts = np.flatnonzero(run_starts(sources))
        asking, given = sources[firsts], (np.append(firsts, len(keys)), answers)
        found = self.rules.describe(asking, directed, given, self.entities, np.zeros_like(asking))
        return self._embedded(asking, directed, found).features[rows]

    def _embedded(self, entities: Ints, directed: int, found: Described) -> Described:
        features = np.full((len(found.answers), INPUTS), np.nan, np.float32)
        features[:, :COLUMNS] = found.features
        if (embedding := self.embedding) and embedding.relations[directed // 2]:
            ends = entities[found.owners], found.answers
            features[:, COLUMNS + directed % 2] = embedding.paired(ends[0], directed, ends[1])
            features[:, INPUTS - 1 - directed % 2] = embedding.paired(
                ends[1], directed ^ 1, ends[0]
            )
            if len(self._unmet):
                features[~(embedding.entities[ends[0]] & embedding.entities[ends[1]]), COLUMNS:] = (
                    np.nan
                )
        return Described(found.bounds, found.answers, features)
