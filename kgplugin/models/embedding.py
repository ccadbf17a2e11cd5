"""Embedding models: a table of entities, a table of directed relations, and a scorer."""

from dataclasses import dataclass

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints
from kgplugin.models.scorers import Array, Scorer

_PAIRS_IN_CACHE = 128


def on_host(array: Array) -> Floats:
    hosted: Floats = array if isinstance(array, np.ndarray) else array.cpu().numpy()
    return hosted


@dataclass(frozen=True)
class Embedding:
    """A Predictor. `entities` and `relations` mark the rows that training has met."""

    scorer: Scorer
    entity_table: Array
    relation_table: Array
    entities: Bools
    relations: Bools

    def scores(self, entities: Ints, directed: Ints) -> Floats:
        queries = self.scorer.query(self.entity_table[entities], self.relation_table[directed])
        return on_host(self.scorer.compare(queries, self.entity_table))

    def paired(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        table, scores = self.entity_table, np.empty(len(entities), np.float32)
        for start in range(0, len(entities), _PAIRS_IN_CACHE):
            part = slice(start, start + _PAIRS_IN_CACHE)
            queries = self.scorer.query(table[entities[part]], self.relation_table[directed])
            pairs = self.scorer.compare(queries[:, None], table[answers[part]][:, None])
            scores[part] = on_host(pairs)[:, 0, 0]
        return scores

    def hosted(self) -> "Embedding":
        """A copy in NumPy, which later training leaves alone."""
        return Embedding(self.scorer, **{name: a.copy() for name, a in self.arrays().items()})

    def renumbered(self, entities: Ints, relations: Ints) -> "Embedding":
        """For another vocabulary, given each of its codes in this one, or -1."""
        return Embedding(
            self.scorer,
            self.entity_table[entities],
            self.relation_table[(2 * relations[:, None] + np.arange(2)).ravel()],
            self.entities[entities] & (entities >= 0),
            self.relations[relations] & (relations >= 0),
        )

    def arrays(self) -> dict[str, Array]:
        """All but the scorer, by field."""
        return {name: on_host(array) for name, array in vars(self).items() if name != "scorer"}
