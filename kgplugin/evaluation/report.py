"""Measures a trained model on a graph's test links."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kgplugin.arrays import Doubles, Ints
from kgplugin.evaluation.baseline import popularity_ranks
from kgplugin.evaluation.ranks import filtered_ranks
from kgplugin.graph.snapshot import Snapshot
from kgplugin.graph.splits import Splits
from kgplugin.models.predictor import Predictor
from kgplugin.results import Rows
from kgplugin_connectors.errors import WorkspaceError

_BY_RELATION = ["relation", "triples", "mrr", "hits_at_1", "hits_at_10", "baseline_mrr"]
_MOST_SCORES, _FEWEST_ASKED = 2_000_000_000, 2_000  # links times entities; links


def metrics(ranks: Doubles, entities: int) -> dict[str, float]:
    """A rank of infinity scores nothing, and comes after every entity in the mean rank."""
    return {
        "mrr": float((1 / ranks).mean()),
        "mr": float(np.minimum(ranks, entities + 1).mean()),
        **{f"hits_at_{k}": float((ranks <= k).mean()) for k in (1, 3, 10)},
    }


class Exam:
    """The source's test split, or else what the graph still has of the model's.

    `splits` are the model's, in the graph's codes. Links that it learnt would flatter it.
    The links `asked` are `count` of the test links, by default all unless the graph is large.
    """

    def __init__(
        self,
        graph: Snapshot,
        splits: Splits,
        relations: Sequence[int] = (),
        count: int | None = None,
    ) -> None:
        self.graph, test, valid = graph, graph.given_split("test"), graph.given_split("valid")
        # Our splits cannot test a link whose twin is stored, and it is probably true.
        self.untestable = test[:0]
        if not len(test):
            copies = graph.twins.implied(graph.links)
            self.untestable = copies[~graph.adjacency.holds(copies)]
        self.known = graph.index(graph.links, valid, test, self.untestable)
        self.valid = valid if len(valid) else splits.valid
        if not len(test):
            test = splits.test[graph.adjacency.holds(splits.test)]
        if relations:
            test = test[np.isin(test[:, 1], relations)]
        tested = graph.index(test)  # the few are indexed, and the many looked up
        leaked = graph.index(splits.train[tested.holds(splits.train)]).holds(test)
        leaked |= graph.adjacency.holds(test) & ~graph.index(splits.valid, splits.test).holds(test)
        if leaked.all():
            raise WorkspaceError(_nothing_to_measure(len(test), bool(relations)))
        self.test, self.leaked = test[~leaked], int(leaked.sum())
        self.asked = self.test
        if (count := count or max(_FEWEST_ASKED, _MOST_SCORES // len(graph.entities))) < len(
            self.test
        ):
            self.asked = np.random.default_rng(0).choice(self.test, count, replace=False)

    @cached_property
    def seen(self) -> Ints:
        links = self.graph.links
        return links[~self.graph.index(self.valid, self.test).holds(links)]

    def mrr(self, predictor: Predictor) -> float:
        return float((1 / filtered_ranks(predictor, self.asked, self.known)).mean())

    def report(self, ranks: Doubles) -> dict[str, Any]:
        graph = self.graph
        baseline = popularity_ranks(graph.index(self.seen), self.asked, self.known)
        return (
            metrics(ranks, len(graph.entities))
            | {
                "baseline_mrr": float((1 / baseline).mean()),
                "triples": len(self.asked),
                "unseen": int(np.isinf(ranks).sum()) // 2,
                "leaked": self.leaked,
                "twins": _twins(graph),
                "by_relation": self._by_relation(ranks, baseline),
            }
            | self._sampling(ranks)
        )

    def _sampling(self, ranks: Doubles) -> dict[str, Any]:
        if (count := len(self.asked)) == (whole := len(self.test)):
            return {}
        error = (1 / ranks).reshape(2, -1).mean(axis=0).std() / np.sqrt(count)
        note = (
            f"Measured on a seeded sample of {count:,} test links, so the MRR has a standard error "
            f"of {error:.3f}. For all of them, use --count {whole}."
        )
        return {"sampled_from": whole, "notes": [note]}

    def _by_relation(self, ranks: Doubles, baseline: Doubles) -> Rows:
        relations = np.tile(self.asked[:, 1], 2) + 1  # 0 gathers those that the graph lacks
        counts = np.bincount(relations)
        values = 1 / ranks, ranks <= 1, ranks <= 10, 1 / baseline
        means = np.stack([np.bincount(relations, v) / counts.clip(1) for v in values], axis=1)
        names = [None, *self.graph.relations.all]
        rows = [
            dict(
                zip(_BY_RELATION, [names[r], int(counts[r]) // 2, *means[r].tolist()], strict=True)
            )
            for r in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        ]
        return Rows(rows, _BY_RELATION)


def _twins(graph: Snapshot) -> list[dict[str, Any]]:
    names = graph.relations
    return [
        {
            "relation": names[one],
            "is": "symmetric" if one == other // 2 else "inverse" if other % 2 else "duplicate",
            "of": names[other // 2],
            "overlap": round(share, 3),
        }
        for one, other, share in zip(*(a.tolist() for a in graph.twins), strict=True)
    ]


def _nothing_to_measure(links: int, of_relations: bool) -> str:
    if of_relations and not links:
        return (
            "No test link has that relation. `train --relation` holds out a share of its own "
            "links, if it has about ten or more; with fewer, it cannot be measured."
        )
    cause = (
        "the model learnt them all, or the train file has them"
        if links
        else "none were held out of this graph"
    )
    return (
        f"There are no test links to measure: {cause}. Sync this graph and train on it (it "
        "needs at least 5 links), or use a folder with separate train and test files."
    )
