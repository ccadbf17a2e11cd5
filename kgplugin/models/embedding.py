"""Embedding models: a table of entities, a table of directed relations, and a scorer."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from kgplugin.arrays import Bools, Floats, Ints, Keeper, afresh
from kgplugin.compiled import compiled
from kgplugin.models.scorers import Array, Scorer, dot
from kgplugin.models.scorers.asking import Asked, Layout, taken
from kgplugin.models.scorers.vectors import on_host, torch
from kgplugin_connectors.errors import WorkspaceError

LAYERS = "layers."  # starts the names of a scorer's own weights
_PAIRS_IN_CACHE = 128


@compiled()
def own_products(table: Floats, queries: Floats, rows: Ints) -> Floats:
    """Of each query with its own rows."""
    products = np.empty(rows.shape, np.float32)
    for query in range(len(rows)):
        for place in range(rows.shape[1]):
            row, total = table[rows[query, place]], np.float32(0)
            for k in range(len(row)):
                total += row[k] * queries[query, k]
            products[query, place] = total
    return products


@dataclass(frozen=True)
class Embedding:
    """A Predictor. `entities` and `relations` mark the rows that training has met."""

    scorer: Scorer
    entity_table: Array
    relation_table: Array
    entities: Bools
    relations: Bools

    @classmethod
    def of(cls, scorer: Scorer, arrays: dict[str, Array]) -> "Embedding":
        """From what `arrays` gave."""
        layers = {n.removeprefix(LAYERS): arrays.pop(n) for n in [*arrays] if n.startswith(LAYERS)}
        saved = (
            {name: array.size for name, array in layers.items()},
            arrays["relation_table"].shape[1],
        )
        if saved != ({n: w.numel() for n, w in scorer.weights().items()}, scorer.relation_width()):
            raise WorkspaceError(
                f"The class {type(scorer).__name__} has other weights than when this model was "
                "trained. Train it again, or restore the class."
            )
        return cls(scorer.using(layers), **arrays)

    def scores(self, entities: Ints, directed: Ints) -> Floats:
        if not len(entities):
            return np.empty((0, len(self.entity_table)), np.float32)
        with self._answering():
            return on_host(self._asked(entities, directed).against(self._keys))

    def queries(self, entities: Ints, directed: int) -> Floats:
        """For a scorer that works in NumPy."""
        rows = self.entity_table[entities], self.relation_table[directed, None]
        return cast(Floats, self.scorer.query(*rows))

    def paired(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        scores = np.empty(len(entities), np.float32)
        with self._answering():
            for start in range(0, len(entities), _PAIRS_IN_CACHE):
                part = slice(start, start + _PAIRS_IN_CACHE)
                scores[part] = self._pairs(entities[part], directed, answers[part]).ravel()
        return scores

    def _pairs(self, entities: Ints, directed: int, answers: Ints) -> Floats:
        if self._in_numpy and self.scorer.compare is dot:
            asking = entities[:1] if (entities == entities[0]).all() else entities
            rows = np.ascontiguousarray(answers).reshape(len(asking), -1)
            return own_products(self._keys, self.queries(asking, directed), rows)
        asked = self._asked(entities, np.full(len(entities), directed))
        return on_host(asked.against_own(self._keys, answers[:, None]))

    def _asked(self, entities: Ints, directed: Ints) -> Asked:
        layout, (heads, relations) = Layout.of(self.scorer, directed), self._tables
        return Asked(self.scorer, taken(heads, entities), taken(relations, layout.directed), layout)

    @cached_property
    def _in_numpy(self) -> bool:
        scorer, table = self.scorer, self.entity_table
        return scorer.in_numpy and scorer.pair_width(table) == 1 and isinstance(table, np.ndarray)

    def _answering(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._in_numpy else torch.no_grad()

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        if self._in_numpy:
            return self.entity_table, self.relation_table

        return torch.as_tensor(self.entity_table), torch.as_tensor(self.relation_table)

    @cached_property
    def _keys(self) -> Array:
        return self.scorer.key(self._tables[0])

    @cached_property
    def squares(self) -> Floats:
        """Each entity's squared length."""
        return cast(Floats, np.einsum("ij,ij->i", self.entity_table, self.entity_table))

    def hosted(self) -> "Embedding":
        """In NumPy. Tables that are on the host already are shared."""
        tables = map(on_host, (self.entity_table, self.relation_table))
        scope = self.entities.copy(), self.relations.copy()
        return Embedding(self.scorer.hosted(), next(tables), next(tables), *scope)

    def renumbered(self, entities: Ints, relations: Ints, keep: Keeper = afresh) -> "Embedding":
        """For another vocabulary, given each of its codes in this one, or -1."""
        return replace(
            self,
            entity_table=keep("table", lambda: {"rows": self.entity_table[entities]})["rows"],
            relation_table=self.relation_table[(2 * relations[:, None] + np.arange(2)).ravel()],
            entities=self.entities[entities] & (entities >= 0),
            relations=self.relations[relations] & (relations >= 0),
        )

    def arrays(self) -> dict[str, Array]:
        names = "entity_table", "relation_table", "entities", "relations"
        arrays = {name: getattr(self, name) for name in names}
        arrays |= {LAYERS + name: tensor for name, tensor in self.scorer.weights().items()}
        return {name: on_host(array) for name, array in arrays.items()}
