"""Picks the answers worth a close look, and gathers the ranker's inputs for them."""

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints, distinct, run_starts
from kgplugin.models.embedding import Embedding
from kgplugin.models.first_look import FirstLook
from kgplugin.models.nearest import NearestIndex
from kgplugin.models.ranker import INPUTS
from kgplugin.models.rules.evidence import COLUMNS
from kgplugin.models.rules.ruleset import BoundRules, Described

PROPOSED = 32  # by the first look, and again by the rules
_HUB_ANSWERS = 16


class Shortlister:
    def __init__(
        self,
        rules: BoundRules,
        embedding: Embedding | None,
        relations: Bools,
        index: NearestIndex | None = None,
    ) -> None:
        self.rules, self.embedding, self.relations = rules, embedding, relations
        self.entities: Bools = np.diff(rules.graph.groups[: rules.graph.entities + 1]) > 0
        self.first_look = FirstLook(rules.domains, rules.graph, embedding, index)

    def are_hubs(self, entities: Ints, directed: int) -> Bools:
        """Whether the embedding knows a question well, and its rules are slow to run in full."""
        if self.embedding is None or not self.embedding.relations[directed // 2]:
            return np.zeros(len(entities), bool)
        counts = self.rules.domains.adjacency.counts(entities, directed)
        hubs: Bools = (counts >= _HUB_ANSWERS) & self.embedding.entities[entities]
        return hubs

    def shortlist(
        self,
        entities: Ints,
        directed: int,
        least: int = PROPOSED,
        among: Bools | None = None,
        quick: bool = False,
        first: Floats | None = None,
    ) -> Described:
        """Both sides propose at least `least` new answers of a fitting type, if they can.

        If `quick`, the rules propose nothing for a hub. `first` has the first look's scores.
        """
        rules = self.rules
        allowed = rules.domains.fits(directed ^ 1) & self.entities
        allowed = allowed if among is None else allowed & among
        least = min(least, len(allowed))
        counts, answers = self.first_look.best(
            entities, directed, allowed, least, first, among is not None
        )
        given = np.append(0, counts.cumsum()), answers
        met = self.embedding.entities[entities] if self.embedding else 0
        proposals = counts * (2 - met)
        if quick:
            proposals *= ~self.are_hubs(entities, directed)
        return self._embedded(
            entities, directed, rules.describe(entities, directed, given, allowed, proposals)
        )

    def features(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        """The inputs for each entity with its own answer."""
        keys = distinct(asked := entities * len(self.entities) + answers)
        sources, answers = np.divmod(keys, len(self.entities))
        firsts = np.flatnonzero(run_starts(sources))
        asking, given = sources[firsts], (np.append(firsts, len(keys)), answers)
        found = self.rules.describe(asking, directed, given, self.entities, np.zeros_like(asking))
        return self._embedded(asking, directed, found).features[keys.searchsorted(asked)]

    def _embedded(self, entities: Ints, directed: int, found: Described) -> Described:
        features = np.full((len(found.answers), INPUTS), np.nan, np.float32)
        features[:, :COLUMNS] = found.features
        if (embedding := self.embedding) and embedding.relations[directed // 2]:
            ends = entities[found.owners], found.answers
            features[:, COLUMNS + directed % 2] = embedding.paired(ends[0], directed, ends[1])
            features[:, INPUTS - 1 - directed % 2] = embedding.paired(
                ends[1], directed ^ 1, ends[0]
            )
            if len(self.first_look.unmet):
                features[~(embedding.entities[ends[0]] & embedding.entities[ends[1]]), COLUMNS:] = (
                    np.nan
                )
        return Described(found.bounds, found.answers, features)
