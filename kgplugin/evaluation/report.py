"""Measures a trained model on a graph's test links."""

from typing import Any

import numpy as np

from kgplugin.arrays import Doubles, Ints
from kgplugin.evaluation.ranks import filtered_ranks
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.predictor import Predictor
from kgplugin_connectors.errors import WorkspaceError


def metrics(ranks: Doubles, entities: int) -> dict[str, float]:
    """A rank of infinity scores nothing, and comes after every entity in the mean rank."""
    return {
        "mrr": float((1 / ranks).mean()),
        "mr": float(np.minimum(ranks, entities + 1).mean()),
        **{f"hits_at_{k}": float((ranks <= k).mean()) for k in (1, 3, 10)},
    }


def index(graph: Snapshot, *parts: Ints) -> Adjacency:
    links = np.concatenate(parts)
    return Adjacency(links[(links >= 0).all(axis=1)], len(graph.entities), len(graph.relations))


def evaluate(graph: Snapshot, predictor: Predictor, learnt: Ints, held_out: Ints) -> dict[str, Any]:
    """Ranks the source's test split, or else what the graph still has of the links `held_out`.

    `learnt` holds the links that shaped the predictor. Measuring those would flatter it.
    """
    test = graph.given_split("test")
    known = index(graph, graph.links, graph.given_split("valid"), test)
    if not len(test):
        test = held_out[graph.adjacency.holds(held_out)]
    leaked = index(graph, learnt).holds(test)
    if leaked.all():
        cause = "the model learnt them all" if len(test) else "none were held out of this graph"
        raise WorkspaceError(
            f"There are no test links to measure: {cause}. Sync this graph and train on it (it "
            "needs at least 5 links), or use a folder with separate train and test files."
        )
    ranks = filtered_ranks(predictor, test[~leaked], known)
    return metrics(ranks, len(graph.entities)) | {
        "triples": len(ranks) // 2,
        "unseen": int(np.isinf(ranks).sum()) // 2,
        "leaked": int(leaked.sum()),
    }
