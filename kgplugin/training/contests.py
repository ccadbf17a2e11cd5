"""What a batch of links asks, and which entities compete with its answers."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kgplugin.arrays import Bools, Doubles, Floats, Ints, distinct, matches
from kgplugin.graph.adjacency import Adjacency, both_directions, links_of
from kgplugin.training.recipe import Recipe
from kgplugin.training.sampling import SharedNegatives, places_in
from kgplugin.training.softmax import Choice

_NOBODY = np.empty(0, np.int64)
_HELD_FOR_A_NEGATIVE = 3


@dataclass(frozen=True)
class Contest:
    """Its rows are entities: first the questions' own, and last the candidates that all share."""

    entities: Ints
    uses: Doubles  # how many links each of the first rows is in, for the regularisers
    directed: Ints  # of each question
    owners: Ints  # each true link's question
    answers: Ints  # and its answer's row
    own: Ints  # [questions, n]: the rows of a question's own negatives, or -1
    bias: Floats  # minus the log of each shared candidate's chance of being sampled
    excluded: tuple[Ints, Ints]  # the questions and the shared candidates that are not to meet
    choice: Choice | None = None  # the same, where the fused softmax can take it

    def fused(self) -> "Contest":
        """With only what the fused softmax reads, whose shapes follow from the batch's size."""
        unread: dict[str, Any] = dict.fromkeys(("owners", "answers", "own", "bias", "excluded"))
        return replace(self, **unread)


def floats_in_a_step(links: int, negatives: int, dim: int) -> int:
    """Its scores and its rows, once each."""
    return 2 * links * negatives + (2 * links + negatives) * dim


def against_shared(links: Ints, candidates: Ints, bias: Floats) -> Contest:
    """Link k gives questions 2k and 2k + 1.

    A question's own entity is its decoy: seldom sampled, yet most formulas rank it high.
    """
    ends, own = links[:, ::2].ravel(), np.arange(2 * len(links))
    slots = places_in(candidates, ends)
    slots = np.where(candidates.take(slots, mode="clip") == ends, slots, -1)
    decoys, repeats = np.where(ends == ends[own ^ 1], -1, own), np.stack([slots[own ^ 1], slots], 1)
    return Contest(
        np.append(ends, candidates),
        np.full(len(ends), 2.0),
        (2 * links[:, 1:2] + np.arange(2)).ravel(),
        own,
        own ^ 1,
        decoys[:, None],
        bias,
        (np.nonzero(repeats >= 0)[0], repeats[repeats >= 0]),
        Choice(own ^ 1, decoys, repeats, bias),
    )


class Contests:
    """Of the batches of some training links."""

    def __init__(self, recipe: Recipe, links: Ints, degrees: Ints, negatives: int) -> None:
        self.recipe, self._links, self._count = recipe, links, negatives
        is_even = recipe.sampler == "uniform" or (recipe.regime == "slcwa" and not recipe.sampler)
        self._degrees = np.zeros_like(degrees) if is_even else degrees

    def start_epoch(self, rng: np.random.Generator, rank: int = 0, ranks: int = 1) -> None:
        """A rank that holds enough entities draws among those, which need not travel."""
        is_enough = len(self._degrees) // ranks >= _HELD_FOR_A_NEGATIVE * self._count
        self._first, self._stride = (rank, ranks) if is_enough else (0, 1)
        held = self._degrees[self._first :: self._stride]
        self.negatives = SharedNegatives(held, self._count, rng)

    def draw(self, links: Ints, rng: np.random.Generator) -> Contest:
        if self.recipe.regime == "slcwa":
            return self._against_own(links, rng)
        if self.recipe.regime == "lcwa":
            return self._with_all_answers(links)
        held, bias = self.negatives.draw(rng)
        candidates, bias = self._first + self._stride * held, bias + math.log(self._stride)
        contest = against_shared(links, candidates, bias)
        if not self.recipe.filtered:
            return contest
        asking, directed = links[:, ::2].ravel(), contest.directed
        owners, true = self._known.answers(asking, directed)
        which, places = matches(candidates, true)
        pairs = zip(contest.excluded, (owners[which], places), strict=True)
        own = np.where(self._are_true(asking, directed, asking[:, None]), -1, contest.own)
        rows, columns = map(np.concatenate, pairs)
        return replace(contest, excluded=(rows, columns), own=own, choice=None)

    @cached_property
    def _known(self) -> Adjacency:
        return Adjacency(self._links, len(self._degrees), int(self._links[:, 1].max()) + 1)

    def _are_true(self, asking: Ints, directed: Ints, answers: Ints) -> Bools:
        width = answers.shape[1]
        links = links_of(asking.repeat(width), directed.repeat(width), answers.ravel())
        return self._known.holds(links).reshape(answers.shape)

    def _with_all_answers(self, links: Ints) -> Contest:
        """A question is asked with the link to its first answer, and so once in an epoch."""
        asking, directed, answers = both_directions(links).T
        is_first = self._known.first_answers(asking, directed) == answers
        is_first[:2] |= is_first.sum() < 2  # batch norm needs two
        asking, directed, everyone = asking[is_first], directed[is_first], len(self._degrees)
        owners, true = self._known.answers(asking, directed)
        shares = 1 / np.bincount(owners)[owners]
        uses = np.append(np.ones(len(asking)), np.bincount(true, shares, everyone)).astype(float)
        return Contest(
            np.append(asking, np.arange(everyone)),
            uses,
            directed,
            owners,
            len(asking) + true,
            np.empty((len(asking), 0), np.int64),
            np.zeros(everyone, np.float32),
            (owners, true),
        )

    def _against_own(self, links: Ints, rng: np.random.Generator) -> Contest:
        """Each link has one end corrupted, a number of times."""
        links = links.repeat(2, axis=0) if len(links) == 1 else links  # batch norm needs two
        recipe, count = self.recipe, len(links)
        chances = self._head_chances[links[:, 1]] if recipe.sampler == "bernoulli" else 0.5
        sides = rng.random(count) < chances
        asking, directed, answers = both_directions(links)[np.arange(count) + count * sides].T
        false = self._negatives_of(directed, rng)
        is_true = false == answers[:, None]
        if recipe.filtered:
            is_true |= self._are_true(asking, directed, false)
        drawn = distinct(false.ravel())
        rows = np.empty(len(self._degrees), np.int64)
        rows[drawn] = 2 * count + np.arange(len(drawn))
        return Contest(
            np.concatenate([asking, answers, drawn]),
            np.ones(2 * count),
            directed.copy(),
            np.arange(count),
            count + np.arange(count),
            np.where(is_true, -1, rows[false]),
            np.empty(0, np.float32),
            (_NOBODY, _NOBODY),
        )

    def _negatives_of(self, directed: Ints, rng: np.random.Generator) -> Ints:
        shape, sampler = (len(directed), self._count), self.recipe.sampler
        if sampler == "degree":
            return self._links[:, ::2].flat[rng.integers(2 * len(self._links), size=shape)]
        anyone = rng.integers(len(self._degrees), size=shape)
        if sampler != "typed":
            return anyone
        # Those that ask the inverse question are the ones seen at this end.
        codes, entities = self._known.answered
        starts, stops = (codes.searchsorted(directed[:, None] ^ 1, s) for s in ("left", "right"))
        return np.where(stops - starts > 1, entities[rng.integers(starts, stops, shape)], anyone)

    @cached_property
    def _head_chances(self) -> Floats:
        """Tails for a head, over that and heads for a tail (Wang et al., 2014)."""
        questions = np.bincount(self._known.answered[0], minlength=2 * self._known.relations)
        chances: Floats = questions[1::2] / (questions[::2] + questions[1::2]).clip(1)
        return chances
