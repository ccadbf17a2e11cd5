"""An approximate index of a large table, for the rows with the highest products. It needs faiss."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from kgplugin.arrays import Arrays, Floats, Ints

_SAMPLED_A_LIST, _ROUNDS = 40, 8
_FEWEST_SAMPLED = 10_000


def has_faiss() -> bool:
    return find_spec("faiss") is not None


@dataclass(frozen=True)
class NearestIndex:
    """Inverted lists of 4-bit codes. It only proposes: every score comes from the table itself."""

    source: Any  # faiss's index, or its bytes until they are needed
    probes: int = 1  # lists that a query looks into
    width: int = 1  # rows that it proposes, at the least
    recall: float = 0  # of the best ten answers, as measured when it was built
    codes: Ints | None = None  # of its rows in the graph that it is asked about, or -1

    @classmethod
    def of_table(cls, table: Floats, rng: np.random.Generator) -> "NearestIndex":
        faiss, count = import_module("faiss"), int(np.sqrt(len(table)))
        layout = f"IVF{count},PQ{table.shape[1] // 2}x4fs"
        lists = faiss.index_factory(table.shape[1], layout, faiss.METRIC_INNER_PRODUCT)
        lists.cp.niter = lists.pq.cp.niter = _ROUNDS
        lists.cp.min_points_per_centroid = lists.pq.cp.min_points_per_centroid = 1
        size = min(len(table), max(_FEWEST_SAMPLED, _SAMPLED_A_LIST * count))
        lists.train(table[rng.choice(len(table), size, replace=False)])
        lists.add(table)
        return cls(lists)

    @classmethod
    def of(cls, arrays: Arrays) -> "NearestIndex":
        probes, width, recall = arrays["settings"].tolist()
        return cls(arrays["lists"], int(probes), int(width), recall)

    @cached_property
    def lists(self) -> Any:
        is_saved = isinstance(self.source, np.ndarray)
        return import_module("faiss").deserialize_index(self.source) if is_saved else self.source

    def arrays(self) -> Arrays:
        lists = import_module("faiss").serialize_index(self.lists)
        return {"lists": lists, "settings": np.array([self.probes, self.width, self.recall])}

    def card(self) -> dict[str, Any]:
        lists, recall = self.lists.nlist, round(self.recall, 3)
        return {"recall": recall, "lists": lists, "probed": self.probes, "rescored": self.width}

    def renumbered(self, codes: Ints) -> "NearestIndex":
        return replace(self, codes=np.append(codes, -1))

    def candidates(self, queries: Floats, count: int) -> Ints:
        """[queries, count] rows, with -1 where there are too few."""
        faiss = import_module("faiss")
        threads, probing = (
            faiss.omp_get_max_threads(),
            faiss.SearchParametersIVF(nprobe=self.probes),
        )
        faiss.omp_set_num_threads(1)  # our callers have a thread for each core already
        try:
            rows: Ints = self.lists.search(queries, count, params=probing)[1]
        finally:
            faiss.omp_set_num_threads(threads)
        return rows if self.codes is None else self.codes[rows]
