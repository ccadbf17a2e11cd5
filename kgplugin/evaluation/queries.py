"""Measures query answering as the benchmarks do: hard answers, ranked among the non-answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.algebra.parse import parse
from kgplugin.algebra.sampling import Sample
from kgplugin.algebra.shapes import SHAPES, Grounded
from kgplugin.arrays import Doubles
from kgplugin.engine.answers import Request
from kgplugin.engine.facts import Facts
from kgplugin.engine.limits import Limits
from kgplugin.engine.selector import Wishes
from kgplugin.graph.adjacency import Adjacency
from kgplugin.models.probability import LinkModel, TreeModel
from kgplugin.progress import OnProgress, Progress
from kgplugin.results import Rows
from kgplugin.threads import in_threads
from kgplugin_connectors.errors import WorkspaceError

_HITS = (1, 3, 10)
_FIGURES = ["mrr", *(f"hits_at_{k}" for k in _HITS)]


def filtered_ranks(scores: Doubles, sample: Sample) -> Doubles:
    """Of the hard answers. A tie gets its mean rank, and an unknown entity infinity."""
    answers = np.append(sample.easy, sample.hard)
    wrong = np.ones(len(scores), bool)
    wrong[answers[answers >= 0]] = False
    found, own = np.sort(scores[wrong & (scores > 0)]), scores[sample.hard]
    below, up_to = found.searchsorted(own), found.searchsorted(own, "right")
    tied = np.where(own > 0, up_to - below, np.count_nonzero(wrong) - len(found))
    return np.where(sample.hard >= 0, 1 + len(found) - up_to + tied / 2, np.inf)


@dataclass(frozen=True)
class QueryExam:
    facts: Facts  # without the links that are held out
    model: LinkModel
    whole: Adjacency
    wishes: Wishes
    trees: TreeModel | None = None

    def _searched(self, query: Grounded) -> Doubles:
        graph = self.facts.graph
        request = Request(self.facts, parse(query.sparql(graph)), self.wishes, {}, Limits(np.inf))
        table = request.answer(request.checked(strict=False), self.model).table
        scores, answers = np.zeros(len(graph.entities)), table[request.query.headings["answer"]]
        scores[answers[answers < len(scores)]] = table.scores[answers < len(scores)]
        return scores

    def _ranked(self, sample: Sample) -> tuple[Doubles, Doubles]:
        """Each hard answer's rank, and the fewest missing links that it needs."""
        graph, query = self.facts.graph, sample.query
        if not query.is_known:
            return np.full(len(sample.hard), np.inf), np.full(len(sample.hard), np.inf)
        scores = self.trees.probabilities(query.tree) if self.trees else self._searched(query)
        missing = np.append(query.missing_links(self.whole, graph.adjacency), np.inf)[sample.hard]
        return filtered_ranks(scores, sample), missing

    def report(
        self, samples: Mapping[str, Sequence[Sample]], on_progress: OnProgress
    ) -> dict[str, Any]:
        """Figures are averaged within a query, then over a shape's queries, then over shapes."""
        work = [(shape, sample) for shape, drawn in samples.items() for sample in drawn]
        groups: dict[tuple[str, float | None], list[list[Any]]] = {}
        leaked, unseen = 0, sum(not sample.query.is_known for _, sample in work)
        if unseen == len(work):
            raise WorkspaceError(
                "The graph lacks an entity or relation of every query. Sync the graph that the "
                "queries were made for, and train on it."
            )
        results = in_threads(lambda task: self._ranked(task[1]), work)
        for done, ((shape, _), (ranks, missing)) in enumerate(zip(work, results, strict=True), 1):
            leaked += int(np.count_nonzero(missing == 0))
            for count in (None, *np.unique(missing[np.isfinite(missing) & (missing > 0)]).tolist()):
                if len(part := ranks[missing > 0 if count is None else missing == count]):
                    figures = [np.mean(1 / part), *(np.mean(part <= k) for k in _HITS)]
                    groups.setdefault((shape, count), []).append(figures)
            on_progress(Progress("Answering", done, len(work)))
        rows: list[dict[str, Any]] = [
            {"shape": shape, "missing": count and int(count), "queries": len(figures)}
            | dict(zip(_FIGURES, np.mean(figures, axis=0).tolist(), strict=True))
            for (shape, count), figures in sorted(groups.items(), key=_place)
        ]
        if not (by_shape := [row for row in rows if row["missing"] is None]):
            raise WorkspaceError(
                "The model learnt every hard answer's links, so there is nothing to measure. Sync "
                "the folder that the queries belong to and train on it, or sample them again."
            )
        positive = [row for row in by_shape if SHAPES[str(row["shape"])].negated is None]
        columns = ["queries", *_FIGURES]
        return {
            **{
                name: float(np.mean([row[name] for row in positive or by_shape]))
                for name in _FIGURES
            },
            "queries": len(work),
            "unseen": unseen,
            "leaked": leaked,
            "by_shape": Rows(
                [{k: r[k] for k in ("shape", *columns)} for r in by_shape], ["shape", *columns]
            ),
            "by_missing_links": Rows(
                [r for r in rows if r["missing"]], ["shape", "missing", *columns]
            ),
        }


def _place(group: tuple[tuple[str, float | None], Any]) -> tuple[int, float]:
    return [*SHAPES].index(group[0][0]), group[0][1] or 0
