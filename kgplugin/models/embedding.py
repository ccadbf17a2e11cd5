"""Embedding models: a table of entities, a table of directed relations, and a scorer."""

from dataclasses import dataclass

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints
from kgplugin.models.scorers import Array, Scorer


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

    def scores(self, entities: Ints, directed: Ints, candidates: Ints | None = None) -> Floats:
        table = self.entity_table
        queries = self.scorer.query(table[entities], self.relation_table[directed])
        return on_host(
            self.scorer.compare(queries, table if candidates is None else table[candidates])
        )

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
