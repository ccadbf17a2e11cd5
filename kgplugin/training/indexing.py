"""Builds the approximate index of a blend's embedding, and measures what it finds."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from kgplugin.arrays import Ints, contains
from kgplugin.graph.domains import Domains
from kgplugin.graph.neighbours import Neighbours, neighbours
from kgplugin.models import first_look
from kgplugin.models.embedding import Embedding
from kgplugin.models.first_look import FirstLook
from kgplugin.models.nearest import NearestIndex, has_faiss
from kgplugin.models.trained import Learnt

TOP = 10
_WANTED, _LEAST = 0.98, 0.95
_QUESTIONS, _A_RELATION, _SHAPING = 256, 8, 20_000
_ROWS_A_CANDIDATE = 200  # that can be scanned in the time that one is kept and scored again
_PROBED_SHARES, _WIDTHS = np.geomspace(1 / 128, 1, 15).tolist(), (256, 512, 1024)
_NO_FAISS = "For quicker answers, `pip install 'kgplugin[ann]'` and train again."


@dataclass(frozen=True)
class Recall:
    """Of the best new answers by an exact scan, on questions drawn evenly from those answered."""

    look: FirstLook
    domains: Domains
    questions: list[tuple[Ints, int]]

    @classmethod
    def drawn(cls, look: FirstLook, domains: Domains, rng: np.random.Generator) -> "Recall":
        adjacency = domains.adjacency
        keys = adjacency.questions
        starts = keys.searchsorted(np.arange(2 * adjacency.relations + 1) * adjacency.entities)
        codes = (rng.choice(keys, _QUESTIONS // _A_RELATION) // adjacency.entities).tolist()
        asking = [rng.choice(keys[starts[code] : starts[code + 1]], _A_RELATION) for code in codes]
        return cls(
            look, domains, [(a % adjacency.entities, c) for a, c in zip(asking, codes, strict=True)]
        )

    def found(self, index: NearestIndex | None) -> Ints:
        """Sorted keys of question and answer."""
        self.look.index, embedding, keys = index, self.look.embedding, []
        assert embedding
        for number, (entities, directed) in enumerate(self.questions):
            allowed, same = self.domains.fits(directed ^ 1), np.full(len(entities), directed)
            scores = None if index else embedding.scores(entities, same)
            counts, answers = self.look.best(entities, directed, allowed, TOP, scores)
            asked = (number * _A_RELATION + np.arange(len(entities))).repeat(counts)
            keys.append(asked * self.domains.adjacency.entities + answers)
        return np.sort(np.concatenate(keys))


def is_indexed(embedding: Embedding | None) -> bool:
    return bool(embedding and len(embedding.entities) >= first_look.MANY_ENTITIES)


def build_index(
    embedding: Embedding | None, domains: Domains, graph: Neighbours, seed: int
) -> NearestIndex | None:
    """With the cheapest settings that find enough. None for a small graph, or if none do."""
    if not (embedding and is_indexed(embedding) and has_faiss()):
        return None
    rng, look = np.random.default_rng([seed, 3]), FirstLook(domains, graph, embedding)
    directed, asking = np.divmod(rng.choice(domains.adjacency.questions, _SHAPING), graph.entities)
    queries = embedding.scorer.query(
        embedding.entity_table[asking], embedding.relation_table[directed]
    )
    index = NearestIndex.of_table(embedding.entity_table, queries, rng)
    choosing, checking = (Recall.drawn(look, domains, rng) for _ in range(2))
    exact, rows = choosing.found(None), len(embedding.entities)
    for share, width in sorted(
        product(_PROBED_SHARES, _WIDTHS),
        key=lambda pair: pair[0] * rows + pair[1] * _ROWS_A_CANDIDATE,
    ):
        index = replace(index, probes=max(1, round(share * index.lists.nlist)), width=width)
        if _share(exact, choosing.found(index)) >= _WANTED:
            break
    recall = _share(checking.found(None), checking.found(index))
    return replace(index, recall=recall) if recall >= _LEAST else None


def reindexed(learnt: Learnt, domains: Domains, seed: int) -> Learnt:
    """If it had an index, with one of the embedding that it has now."""
    if not learnt.index:
        return learnt
    return replace(learnt, index=build_index(learnt.embedding, domains, neighbours(domains), seed))


def _share(exact: Ints, found: Ints) -> float:
    return float(contains(found, exact).mean()) if len(exact) else 1


def index_notes(embedding: Embedding | None, index: NearestIndex | None) -> list[str]:
    if index or not is_indexed(embedding):
        return []
    cause = f"No index found {_LEAST:.0%} of the best answers." if has_faiss() else _NO_FAISS
    return [f"Each question scans all entities. {cause}"]
