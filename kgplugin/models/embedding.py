"""Embedding models: a table of entities, a table of directed relations, and a scorer."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Bools, Floats, Ints
from kgplugin.models.scorers import Scorer


@dataclass(frozen=True)
class Embedding:
    """A Predictor. `entities` and `relations` mark the rows that training has met."""

    scorer: Scorer
    entity_table: Tensor
    relation_table: Tensor
    entities: Bools
    relations: Bools

    def scores(self, entities: Ints, directed: Ints, candidates: Ints | None = None) -> Floats:
        table = self.entity_table
        queries = self.scorer.query(gather(table, entities), gather(self.relation_table, directed))
        rivals = table if candidates is None else gather(table, candidates)
        return self.scorer.compare(queries, rivals).cpu().numpy()

    def renumbered(self, entities: Ints, relations: Ints) -> "Embedding":
        """For another vocabulary, given each of its codes in this one, or -1."""
        directed = (2 * relations.clip(0)[:, None] + np.arange(2)).reshape(-1)
        return Embedding(
            self.scorer,
            gather(self.entity_table, entities.clip(0)),
            gather(self.relation_table, directed),
            self.entities[entities] & (entities >= 0),
            self.relations[relations] & (relations >= 0),
        )

    def tensors(self) -> dict[str, Tensor]:
        return {
            "entity_table": self.entity_table.cpu(),
            "relation_table": self.relation_table.cpu(),
            "entities": torch.tensor(self.entities),
            "relations": torch.tensor(self.relations),
        }

    @classmethod
    def from_tensors(cls, scorer: Scorer, tensors: dict[str, Tensor]) -> "Embedding":
        tables = tensors["entity_table"], tensors["relation_table"]
        return cls(scorer, *tables, tensors["entities"].numpy(), tensors["relations"].numpy())


def gather(table: Tensor, codes: Ints) -> Tensor:
    return table.index_select(0, torch.from_numpy(np.ascontiguousarray(codes)).to(table.device))
