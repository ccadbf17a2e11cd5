"""Links indexed by question.

A question is an entity and a directed relation: 2r asks for r's tails, and 2r + 1 for its heads.
"""

from functools import cached_property

import numpy as np

from kgplugin.arrays import Arrays, Bools, Ints, Keeper, afresh, contains, expand, run_starts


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


def _sorted_keys(links: Ints, entities: int) -> Ints:
    keys = np.empty((2, len(links)), np.int64)
    for side, half in enumerate(keys):  # in place, since they may be many
        np.multiply(links[:, 1], 2, out=half)
        half += side
        for end in (2 * side, 2 - 2 * side):
            half *= entities
            half += links[:, end]
    ordered = keys.ravel()
    ordered.sort()
    return ordered if (firsts := run_starts(ordered)).all() else ordered[firsts]


class Adjacency:
    def __init__(self, links: Ints, entities: int, relations: int, keep: Keeper = afresh) -> None:
        def index() -> Arrays:
            looped = np.bincount(links[links[:, 0] == links[:, 2], 1], minlength=relations) > 0
            return {"keys": _sorted_keys(links, entities), "loops": looped.repeat(2)}

        self.entities, self.relations, kept = entities, relations, keep("adjacency", index)
        self._keys: Ints = kept["keys"]
        self.has_loops: Bools = kept["loops"]  # whether a directed relation links one to itself

    def question_keys(self, entities: Ints, directed: Ints | int) -> Ints:
        return directed * self.entities + entities

    def answers(self, entities: Ints, directed: Ints | int) -> tuple[Ints, Ints]:
        """Every stored answer to the questions: the question's position, and the answer."""
        first = self.question_keys(entities, directed) * self.entities
        owners, positions = expand(
            self._keys.searchsorted(first), self._keys.searchsorted(first + self.entities)
        )
        return owners, self._keys[positions] % self.entities

    def links_at(self, entity: int) -> Ints:
        """Those that have it at either end, sorted."""
        directed, answers = self.answers(np.array(entity), np.arange(2 * self.relations))
        return np.unique(links_of(np.array(entity), directed, answers), axis=0)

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

    def has(self, entities: Ints, directed: Ints | int, answers: Ints) -> Bools:
        """Whether each answer is stored for its question. No code may be -1."""
        return contains(
            self._keys, self.question_keys(entities, directed) * self.entities + answers
        )

    def holds(self, links: Ints) -> Bools:
        """Whether each link is stored; one with a -1 in it is not."""
        return self.has(links[:, 0], 2 * links[:, 1], links[:, 2]) & (links >= 0).all(axis=1)

    @property
    def links(self) -> Ints:
        bounds = self._keys.searchsorted(np.arange(2 * self.relations + 1) * self.entities**2)
        keys = self._keys[(np.arange(2 * self.relations) % 2 == 0).repeat(np.diff(bounds))]
        links = np.empty((len(keys), 3), np.int64)
        np.divmod(keys, self.entities, keys, links[:, 2])
        np.divmod(keys, self.entities, keys, links[:, 0])
        np.floor_divide(keys, 2, links[:, 1])
        return links

    @property
    def questions(self) -> Ints:
        """The sorted keys of those that have an answer."""
        keys = self._keys // self.entities
        return keys[run_starts(keys)]

    @cached_property
    def answered(self) -> tuple[Ints, Ints]:
        """The same, as directed relations and entities."""
        directed, entities = np.divmod(self.questions, self.entities)
        return directed, entities
