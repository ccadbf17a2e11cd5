"""An entity's nearest neighbours: by the embedding or, without one, by shared links."""

from typing import Any

import numpy as np
from scipy import sparse

from kgplugin.arrays import Bools, Floats, Ints, top_columns
from kgplugin.graph.neighbours import Neighbours
from kgplugin.models.embedding import Embedding
from kgplugin.models.trained import BoundModel
from kgplugin.tasks.predict import require_learnt

COLUMNS = ["entity", "similarity"]


def similar(model: BoundModel, entity: int, top: int, among: Bools | None) -> list[dict[str, Any]]:
    embedding = model.embedding
    if not embedding or (model.rules and not embedding.entities[entity]):
        likeness = _shared_links(model.neighbours, entity)
        allowed = likeness > 0
    else:
        require_learnt(model.graph, embedding, [entity], [])
        likeness, allowed = cosines(embedding, entity, slice(None)), embedding.entities.copy()
    allowed &= ~model.domains.blank
    allowed[entity] = False
    others = np.flatnonzero(allowed if among is None else allowed & among)
    others = np.sort(others[top_columns(likeness[None, others], top)[0]])
    others = others[np.argsort(-likeness[others], kind="stable")]
    rows = zip(model.graph.entities.spell(others), likeness[others].tolist(), strict=True)
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


def cosines(embedding: Embedding, entity: int, others: Ints | slice) -> Floats:
    own, rows = embedding.entity_table[entity], embedding.entity_table[others]
    squares = embedding.squares[others] if isinstance(others, slice) else (rows * rows).sum(axis=1)
    lengths = np.sqrt(squares * (own @ own))
    values: Floats = (rows @ own / np.maximum(lengths, 1e-30)).clip(-1, 1)
    return values


def _shared_links(graph: Neighbours, entity: int) -> Floats:
    """The cosine of the entities' links and types, where a rare one weighs more."""
    starts = graph.starts[graph.groups]
    weights = np.log1p(graph.entities / graph.fans).astype(np.float32)
    shape = len(starts) - 1, len(graph.directed)
    links = sparse.csr_array((weights, graph.reverse, starts), shape)[: graph.entities]
    lengths = np.sqrt(links.power(2).sum(axis=1))
    products = links @ links[[entity]].toarray()[0]
    values: Floats = (products / np.maximum(lengths * lengths[entity], 1e-30)).clip(max=1)
    return values
