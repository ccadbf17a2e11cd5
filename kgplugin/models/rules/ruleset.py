"""A model's rules, and the same rules made ready for one graph."""

import threading
from dataclasses import dataclass, replace

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints, Keeper, afresh
from kgplugin.graph.adjacency import links_of
from kgplugin.graph.domains import Domains
from kgplugin.graph.neighbours import Neighbours
from kgplugin.models.rules.constants import ConstantRules, index_of
from kgplugin.models.rules.evidence import Habits, RuleIndex, describe, fire
from kgplugin.models.rules.paths import PathRules, Walk, answers_of, extend, new_walk, trie_of

_REMEMBERED = 4
_ANY = np.empty(0, np.int64)


@dataclass(frozen=True)
class RuleSet:
    paths: PathRules
    constants: ConstantRules

    def renumbered(self, nodes: Ints, relations: Ints) -> "RuleSet":
        """For other vocabularies, given each of these codes there, or -1.

        `nodes` covers entities and types, and `relations` ends with membership.
        """
        directed = np.append((2 * relations[:, None] + np.arange(2)).ravel().clip(-1), -1)
        paths = replace(
            self.paths,
            relations=relations[self.paths.relations],
            bodies=directed[self.paths.bodies],
        )
        kept = (paths.relations >= 0) & ((paths.bodies >= 0) == (self.paths.bodies >= 0)).all(
            axis=1
        )
        atoms, heads, bodies, support = vars(self.constants).values()
        atoms = np.stack([nodes[atoms[:, 0]], directed[atoms[:, 1]], atoms[:, 2]], axis=1)
        known = atoms.min(axis=1) >= 0
        usable = known[heads] & known[bodies]
        return RuleSet(
            PathRules(*(column[kept] for column in vars(paths).values())),
            ConstantRules(atoms.astype(np.int32), heads[usable], bodies[usable], support[usable]),
        )


@dataclass(frozen=True)
class Described:
    """Answers to some questions, each with a row of numbers."""

    bounds: Ints  # where each question's answers start
    answers: Ints
    features: Floats

    @property
    def owners(self) -> Ints:
        """Each answer's question."""
        return np.repeat(np.arange(len(self.bounds) - 1), self.bounds[1:] - self.bounds[:-1])


class BoundRules:
    def __init__(
        self, rules: RuleSet, domains: Domains, graph: Neighbours, keep: Keeper = afresh
    ) -> None:
        self.rules, self.domains, self.graph, paths = rules, domains, graph, rules.paths
        self.index = RuleIndex(
            trie_of(paths.relations, paths.bodies, domains.adjacency.relations),
            (paths.bodies >= 0).sum(axis=1),
            paths.confidence,
            paths.confidences,
            paths.weights,
            index_of(rules.constants, graph, keep),
        )
        self._thread = threading.local()

    @property
    def _memories(self) -> list[tuple[Walk, Ints]]:
        """This thread's walks, the latest used last, each with the question that it holds."""
        if not hasattr(self._thread, "memories"):
            self._thread.memories = [(new_walk(self.graph), np.full(5, -1))]
        memories: list[tuple[Walk, Ints]] = self._thread.memories
        return memories

    @property
    def walk(self) -> Walk:
        return self._memories[-1][0]

    def _memory_for(self, entities: Ints, directed: int) -> tuple[Walk, Ints]:
        """A search asks its anchors twice: for candidates, and then for the others' candidates."""
        memories = self._memories
        if len(entities) != 1:
            return memories[0]
        held = [last[:2].tolist() for _, last in memories]
        if (question := [entities[0], directed]) in held:
            memories.append(memories.pop(held.index(question)))
        elif len(memories) < _REMEMBERED:
            memories.append((new_walk(self.graph), np.full(5, -1)))
        else:
            memories.append(memories.pop(0))
        return memories[-1]

    def describe(
        self,
        entities: Ints,
        directed: int,
        given: tuple[Ints, Ints],
        allowed: Bools,
        proposals: Ints,
    ) -> Described:
        habits = self._habits(directed), self._habits(directed ^ 1)
        walk, last = self._memory_for(entities, directed)
        asked = entities, directed, given, allowed, proposals
        return Described(*describe(self.graph, self.index, walk, habits, *asked, last))

    def _habits(self, directed: int) -> Habits:
        domains = self.domains
        return domains.role_sizes, domains.shares(directed), domains.continuing(directed)

    def firing(self, entity: int, directed: int, answer: int) -> tuple[Ints, Floats, Ints, bool]:
        """The rules that give one answer, and whether it is stored.

        Path rules come with their weights. Those with constants come surest first, each with the
        entity that stands for its X.
        """
        walk, last = self._memories[-1]
        last[0] = -1
        walk.stored[answer] = stored = answer in answers_of(self.graph, entity, directed)
        try:
            paths, own, end = fire(self.graph, self.index, walk, entity, directed, _ANY)
        finally:
            walk.stored[answer] = False
        rows = np.flatnonzero(walk.fired[:end, 1] == answer)
        by_paths, others = rows[rows < paths], rows[rows >= paths]
        others = others[np.argsort(-walk.strengths[others, 0], kind="stable")]
        rules = walk.fired[by_paths, 0].astype(np.int64)
        weights = (self.index.weights[rules] * walk.strengths[by_paths]).sum(axis=1)
        subjects = np.where(others < own, entity, answer)
        return rules, weights, np.column_stack([walk.fired[others, 0], subjects]), stored

    def paths(self, rule: int, head: int, tail: int) -> Ints:
        """[paths, steps, 3] links by which a rule's body joins two entities, most telling first."""
        paths, odds, first, end = self.walk.paths, self.walk.odds, 0, 1
        paths[0], odds[0] = (head, -1), 1
        steps = self.rules.paths.bodies[rule, : self.index.lengths[rule]].tolist()
        for step in steps:
            first, end = end, extend(self.graph, paths, odds, first, end, step, _ANY, 0)
        places = first + np.flatnonzero(paths[first:end, 0] == tail)
        places, links = places[np.argsort(odds[places].prod(axis=1), kind="stable")], []
        for step in reversed(steps):
            links.append(links_of(paths[paths[places, 1], 0], step, paths[places, 0]))
            places = paths[places, 1]
        return np.stack(links[::-1], axis=1)
