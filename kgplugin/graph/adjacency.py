"""Links indexed by question.

A question is an entity and a directed relation: 2r asks for r's tails, and 2r + 1 for its heads.
"""

from functools import cached_property

import numpy as np

from kgplugin.arrays import Bools, Ints, contains, distinct, expand, run_starts


def both_directions(links: Ints) -> Ints:
    """Rows of entity, directed relation and answer: all tail questions, then all head questions."""
    heads, relations, tails = links.T
    forward = np.stack([heads, 2 * relations, tails], axis=1)
    return np.concatenate([forward, np.stack([tails, 2 * relations + 1, heads], axis=1)])


def links_of(entities: Ints, directed: Ints | int, answers: Ints) -> Ints:
    """The (head, relation, tail) rows that these answers to these questions would be."""
    links = np.empty((np.broadcast(entities, directed, answers).size, 3), np.int64)
    links[:, 0], links[:, 1] = np.where(directed % 2, answers, entities), directed // 2
    links[:, 2] = entities + answers - links[:, 0]
    return links


class Adjacency:
    def __init__(self, links: Ints, entities: int, relations: int) -> None:
        self.entities, self.relations = entities, relations
        sources, directed, targets = both_directions(links).T
        self._keys = distinct(self.question_keys(sources, directed) * entities + targets)

    def question_keys(self, entities: Ints, directed: Ints | int) -> Ints:
        return directed * self.entities + entities

    def answers(self, entities: Ints, directed: Ints | int) -> tuple[Ints, Ints]:
        """Every stored answer to the questions: the question's position, and the answer."""
        first = self.question_keys(entities, directed) * self.entities
        owners, positions = expand(
            self._keys.searchsorted(first), self._keys.searchsorted(first + self.entities)
        )
        return owners, self._keys[positions] % self.entities

    def first_answers(self, entities: Ints, directed: Ints) -> Ints:
        """Of questions that have one."""
        first = self.question_keys(entities, directed) * self.entities
        return self._keys[self._keys.searchsorted(first)] % self.entities

    def counts(self, entities: Ints, directed: Ints | int) -> Ints:
        """How many answers each question has."""
        first = self.question_keys(entities, directed) * self.entities
        return self._keys.searchsorted(first + self.entities) - self._keys.searchsorted(first)

    def answer_counts(self, directed: int) -> Ints:
        """The number of answers of each of a relation's questions that has any."""
        keys = self._keys_of(directed)
        return np.diff(np.flatnonzero(run_starts(keys // self.entities)), append=len(keys))

    def popularity(self, directed: int) -> Ints:
        """How many of a relation's questions each entity answers."""
        return np.bincount(self._keys_of(directed) % self.entities, minlength=self.entities)

    def _keys_of(self, directed: int) -> Ints:
        span = self.entities**2
        return self._keys[slice(*self._keys.searchsorted([directed * span, (directed + 1) * span]))]

    def holds(self, links: Ints) -> Bools:
        """Whether each link is stored; one with a -1 in it is not."""
        keys = self.question_keys(links[:, 0], 2 * links[:, 1]) * self.entities + links[:, 2]
        return contains(self._keys, keys) & (links >= 0).all(axis=1)

    @property
    def links(self) -> Ints:
        questions, tails = np.divmod(self._keys, self.entities)
        directed, heads = np.divmod(questions, self.entities)
        links: Ints = np.stack([heads, directed // 2, tails], axis=1)[directed % 2 == 0]
        return links

    @cached_property
    def answered(self) -> tuple[Ints, Ints]:
        """The questions that have an answer, as directed relations and entities."""
        directed, entities = np.divmod(distinct(self._keys // self.entities), self.entities)
        return directed, entities

    @cached_property
    def has_loops(self) -> Bools:
        """For each directed relation, whether it links some entity to itself."""
        questions, targets = np.divmod(self._keys, self.entities)
        looped = questions[questions % self.entities == targets] // self.entities
        return np.bincount(looped, minlength=2 * self.relations) > 0
