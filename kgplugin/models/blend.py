"""The blend of rules, neighbourhood and an embedding, if there is one, under a ranker.

A link's score depends on the link alone. A shortlist only decides which links get looked at.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints, chunks, distinct, run_starts
from kgplugin.compiled import compiled
from kgplugin.graph.domains import Domains
from kgplugin.models.probability import MISSING, Calibration, joined, possible, squashed
from kgplugin.models.ranker import Ranker
from kgplugin.models.shortlists import PROPOSED, Shortlister
from kgplugin.threads import in_threads

_QUESTIONS_A_TASK = 128
_INDEXED_COST = 50_000
_REMEMBERED_ESTIMATES = 1 << 23  # 32 MB
_LEAST_ESTIMATE = np.float32(1e-7)  # an estimate must not rule a link out
_BEND = 3  # above minus this, calibration may take another slope


def tasks(count: int) -> list[slice]:
    return list(chunks(count, 1, _QUESTIONS_A_TASK))


@dataclass(frozen=True)
class Blend:
    """A Predictor."""

    shortlister: Shortlister
    ranker: Ranker
    fallback: Ranker | None = None  # for links with an end that the embedding has not met

    def score(self, features: Floats, directed: int) -> Floats:
        scores = self.ranker.score(features, directed // 2)
        if self.fallback and (unmet := np.isnan(features[:, -1])).any():
            scores[unmet] = self.fallback.score(features[unmet], directed // 2)
        return scores

    @property
    def entities(self) -> Bools:
        return self.shortlister.entities

    @property
    def relations(self) -> Bools:
        return self.shortlister.relations

    @property
    def scanned(self) -> int:
        """How many entities a question costs as much as."""
        return _INDEXED_COST if self.shortlister.first_look.index else len(self.entities)

    def scores(self, entities: Ints, directed: Ints) -> Floats:
        """Answers off the shortlist come after those on it, in the order of the first look."""
        scores = np.empty((len(entities), len(self.entities)), np.float32)
        adjacency = self.shortlister.rules.domains.adjacency

        def fill(rows: Ints) -> None:
            asked = int(directed[rows[0]])
            first = self.shortlister.first_look.scores(entities[rows], asked)
            found = self.shortlister.shortlist(entities[rows], asked, first=first)
            listed = self.score(found.features, asked)
            cells = found.owners, found.answers
            lowest = np.zeros(len(rows), np.float32)
            np.minimum.at(lowest, cells[0], listed)
            rest = first if len(first) == len(rows) else first.repeat(len(rows), axis=0)
            rest[cells] = rest[adjacency.answers(entities[rows], asked)] = first.min()
            rest += (lowest - rest.max(axis=1) - 0.01)[:, None]
            rest[cells] = listed
            scores[rows] = rest

        groups = [np.flatnonzero(directed == asked) for asked in distinct(directed)]
        list(in_threads(fill, [g[part] for g in groups for part in tasks(len(g))]))
        return scores

    def paired(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        if len(entities) and (entities == entities[0]).all():
            features = self.shortlister.features(entities, directed, answers)
            return self.score(features, directed)
        order, scores = np.argsort(entities), np.empty(len(entities), np.float32)
        firsts = np.flatnonzero(run_starts(entities[order]))

        def fill(rows: Ints) -> None:
            features = self.shortlister.features(entities[rows], directed, answers[rows])
            scores[rows] = self.score(features, directed)

        list(in_threads(fill, np.split(order, firsts[_QUESTIONS_A_TASK::_QUESTIONS_A_TASK])))
        return scores


def calibration_terms(scores: Floats) -> list[Floats]:
    """What a blend's calibration weighs, beside the score itself and a constant."""
    return [np.maximum(scores + _BEND, 0)]


@compiled()
def _share_out(rows: Floats, counts: Ints) -> None:
    """Turns each question's masses into chances, given how many answers it has."""
    for question in range(len(rows)):
        row, total = rows[question], np.float32(0)
        for k in range(len(row)):
            total += row[k]
        unit = np.float32(total / (MISSING * (1 + counts[question])))
        for k in range(len(row)):
            row[k] = row[k] / (row[k] + unit) + _LEAST_ESTIMATE


@dataclass(frozen=True)
class BlendLinks:
    """A LinkModel."""

    predictor: Blend
    domains: Domains
    calibration: Calibration

    def probabilities(self, entities: Ints, directed: int) -> Floats:
        if len(entities) == 1 and self.predictor.shortlister.are_hubs(entities, directed)[0]:
            return self._of_a_hub(int(entities[0]), directed).copy()
        return self._estimated(entities, directed)

    @cached_property
    def _of_a_hub(self) -> Callable[[int, int], Floats]:
        """Many queries, and each anchor of one, ask about the same few, such as a genre."""
        remember = lru_cache(_REMEMBERED_ESTIMATES // len(self.predictor.entities))
        return remember(lambda hub, directed: self._estimated(np.array([hub]), directed))

    def _estimated(self, entities: Ints, directed: int) -> Floats:
        """The first look's softmax shares out the missing answers; a shortlist corrects it."""
        shortlister, adjacency = self.predictor.shortlister, self.domains.adjacency
        first = shortlister.first_look.scores(entities, directed)
        stored = adjacency.answers(entities, directed)
        rows: Floats = np.empty((len(entities), first.shape[1]), np.float32)
        np.exp(np.subtract(first, first.max(axis=1, keepdims=True), out=rows), out=rows)
        rows[stored] = 1e-12
        _share_out(rows, np.bincount(stored[0], minlength=len(entities)))
        if not shortlister.are_hubs(entities, directed).all():
            found = shortlister.shortlist(entities, directed, first=first)
            scores = self.predictor.score(found.features, directed)
            chances = self.chances(scores, directed)
            np.minimum(rows, np.sort(chances)[len(chances) // 2] if len(chances) else 1, out=rows)
            rows[found.owners, found.answers] = chances
        rows *= possible(self.predictor, self.domains, entities[:, None], directed)
        rows[stored] = 1
        return rows

    def of(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        chances = self.chances(self.predictor.paired(entities, directed, answers), directed)
        chances *= possible(self.predictor, self.domains, entities, directed, answers)
        chances[self.domains.adjacency.has(entities, directed, answers)] = 1
        return chances

    def best(
        self,
        entities: Ints,
        directed: int,
        top: int,
        min_score: float = 0,
        among: Bools | None = None,
        quick: bool = False,
    ) -> tuple[Ints, Ints, Floats]:
        shortlister = self.predictor.shortlister

        def find(part: slice) -> tuple[Ints, Ints, Floats]:
            asking = entities[part]
            least = max(PROPOSED, top if quick else 2 * top)
            found = shortlister.shortlist(asking, directed, least, among, quick)
            owners, answers = found.owners, found.answers
            chances = self.chances(self.predictor.score(found.features, directed), directed)
            chances *= possible(self.predictor, self.domains, asking[owners], directed, answers)
            order = np.lexsort((answers, -chances, owners))
            order = order[np.arange(len(order)) - found.bounds[owners] < top]
            order = order[(chances[order] > 0) & (chances[order] >= np.float64(min_score))]
            return owners[order] + part.start, answers[order], chances[order]

        return joined(list(in_threads(find, tasks(len(entities)))))

    def chances(self, scores: Floats, directed: int) -> Floats:
        fitted = self.calibration
        logits = scores * fitted.slope + float(fitted.weights[0] + fitted.biases[directed])
        for weight, term in zip(
            fitted.weights[1:].tolist(), calibration_terms(scores), strict=True
        ):
            logits += weight * term
        return squashed(logits)
