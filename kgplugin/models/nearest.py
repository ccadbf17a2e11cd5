"""An approximate index of a large table, for the rows with the highest products. It needs faiss."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from kgplugin.arrays import Arrays, Bools, Floats, Ints, chunks

_SAMPLED_A_LIST, _ROUNDS = 40, 8
_FEWEST_SAMPLED = 10_000
_LEAST_SPREAD = 1e-3


def has_faiss() -> bool:
    return find_spec("faiss") is not None


@dataclass(frozen=True)
class NearestIndex:
    """Inverted lists of 4-bit codes. It only proposes: every score comes from the table itself."""

    source: Any  # faiss's index, or its bytes until they are needed
    shrink: Floats  # does to a query the inverse of what was done to the rows
    probes: int = 1  # lists that a query looks into
    width: int = 1  # rows that it proposes, at the least
    recall: float = 0  # of the best ten answers, as measured when it was built
    codes: Ints | None = None  # of its rows in the graph that it is asked about, or -1

    @classmethod
    def of_table(cls, table: Floats, queries: Floats, rng: np.random.Generator) -> "NearestIndex":
        """For queries like these. Its rows are stretched in the directions that they ask about."""
        queries = queries / (np.linalg.norm(queries, axis=1, keepdims=True) + 1e-30)
        spreads, axes = np.linalg.eigh(queries.T @ queries / len(queries))
        spreads = np.sqrt(spreads.clip(_LEAST_SPREAD * spreads.max() + 1e-30))
        stretch, parts = axes * spreads @ axes.T, list(chunks(*table.shape))
        faiss, count = import_module("faiss"), int(np.sqrt(len(table)))
        layout = f"IVF{count},PQ{table.shape[1] // 2}x4fsr"
        lists = faiss.index_factory(table.shape[1], layout, faiss.METRIC_INNER_PRODUCT)
        lists.cp.niter = lists.pq.cp.niter = _ROUNDS
        lists.cp.min_points_per_centroid = lists.pq.cp.min_points_per_centroid = 1
        # Long rows win most often, so they get more lists, and rows join a list by distance.
        lists.cp.spherical, lists.quantizer.metric_type = False, faiss.METRIC_L2
        odds = np.concatenate([np.square(table[part] @ stretch).sum(axis=1) for part in parts])
        odds = odds.astype(float) + 1e-30
        size = max(_FEWEST_SAMPLED, _SAMPLED_A_LIST * count)
        lists.train(table[rng.choice(len(table), size, p=odds / odds.sum())] @ stretch)
        for part in parts:
            lists.add(table[part] @ stretch)
        lists.quantizer.metric_type = faiss.METRIC_INNER_PRODUCT
        return cls(lists, axes / spreads @ axes.T)

    @classmethod
    def of(cls, arrays: Arrays) -> "NearestIndex":
        probes, width, recall = arrays["settings"].tolist()
        return cls(arrays["lists"], arrays["shrink"], int(probes), int(width), recall)

    @cached_property
    def lists(self) -> Any:
        is_saved = isinstance(self.source, np.ndarray)
        return import_module("faiss").deserialize_index(self.source) if is_saved else self.source

    def arrays(self) -> Arrays:
        lists = import_module("faiss").serialize_index(self.lists)
        settings = np.array([self.probes, self.width, self.recall])
        return {"lists": lists, "shrink": self.shrink, "settings": settings}

    def card(self) -> dict[str, Any]:
        lists, recall = self.lists.nlist, round(self.recall, 3)
        return {"recall": recall, "lists": lists, "probed": self.probes, "rescored": self.width}

    def renumbered(self, codes: Ints) -> "NearestIndex":
        return replace(self, codes=np.append(codes, -1))

    def candidates(self, queries: Floats, count: int, allowed: Bools, everywhere: bool) -> Ints:
        """[queries, count] entities that are allowed, with -1 where there are too few."""
        faiss, codes = import_module("faiss"), self.codes
        own = allowed if codes is None else allowed[codes[:-1]] & (codes[:-1] >= 0)
        selector = faiss.IDSelectorBitmap(np.packbits(own, bitorder="little"))
        probes = self.lists.nlist if everywhere else self.probes
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # our callers have a thread for each core already
        try:
            probing = faiss.SearchParametersIVF(nprobe=probes, sel=selector)
            rows: Ints = self.lists.search(queries @ self.shrink, count, params=probing)[1]
        finally:
            faiss.omp_set_num_threads(threads)
        return rows if codes is None else codes[rows]
