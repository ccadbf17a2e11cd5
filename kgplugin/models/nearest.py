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
_ARRAYS = ("shrink", "centres", "reaches")


def has_faiss() -> bool:
    return find_spec("faiss") is not None


@dataclass(frozen=True)
class NearestIndex:
    """Inverted lists of 4-bit codes. It only proposes: every score comes from the table itself."""

    source: Any  # faiss's index, or its bytes until they are needed
    shrink: Floats  # does to a query the inverse of what was done to the rows
    centres: Floats  # of the lists
    reaches: Floats  # how far a list's best row usually beats its centre, for a query of length 1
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
        radii, sizes = np.zeros(count, np.float32), np.zeros(count, np.float32)
        for part in parts:
            lists.add(rows := table[part] @ stretch)
            squares, owners = lists.quantizer.search(rows, 1)
            np.maximum.at(radii, owners, np.sqrt(squares.clip(0)))
            np.add.at(sizes, owners, 1)
        lists.quantizer.metric_type = faiss.METRIC_INNER_PRODUCT
        # The highest of n random projections, as a share of the radius.
        shares = np.sqrt(2 * np.log1p(sizes) / table.shape[1]).clip(max=1)
        centres = lists.quantizer.reconstruct_n(0, count)
        return cls(lists, axes / spreads @ axes.T, centres, radii * shares)

    @classmethod
    def of(cls, arrays: Arrays) -> "NearestIndex":
        probes, width, recall = arrays["settings"].tolist()
        if "centres" not in arrays:  # the first layout, whose lists were probed by centre alone
            lists = import_module("faiss").deserialize_index(arrays["lists"])
            centres = lists.quantizer.reconstruct_n(0, lists.nlist)
            arrays = arrays | {"lists": lists, "centres": centres, "reaches": 0 * centres[:, 0]}
        shrink, centres, reaches = (arrays[name] for name in _ARRAYS)
        return cls(arrays["lists"], shrink, centres, reaches, int(probes), int(width), recall)

    @cached_property
    def lists(self) -> Any:
        is_saved = isinstance(self.source, np.ndarray)
        return import_module("faiss").deserialize_index(self.source) if is_saved else self.source

    def arrays(self) -> Arrays:
        lists = import_module("faiss").serialize_index(self.lists)
        settings = np.array([self.probes, self.width, self.recall])
        return {"lists": lists, "settings": settings} | {n: getattr(self, n) for n in _ARRAYS}

    def card(self) -> dict[str, Any]:
        lists, recall = self.lists.nlist, round(self.recall, 3)
        return {"recall": recall, "lists": lists, "probed": self.probes, "rescored": self.width}

    def renumbered(self, codes: Ints) -> "NearestIndex":
        return replace(self, codes=np.append(codes, -1))

    def selector(self, allowed: Bools) -> Any:
        codes = self.codes
        own = allowed if codes is None else allowed[codes[:-1]] & (codes[:-1] >= 0)
        return import_module("faiss").IDSelectorBitmap(np.packbits(own, bitorder="little"))

    def candidates(self, queries: Floats, count: int, selector: Any, everywhere: bool) -> Ints:
        """[queries, count] entities that are selected, with -1 where there are too few."""
        faiss, codes = import_module("faiss"), self.codes
        probes, queries = len(self.centres) if everywhere else self.probes, queries @ self.shrink
        products, lengths = queries @ self.centres.T, np.linalg.norm(queries, axis=1, keepdims=True)
        probed = np.argsort(-(products + lengths * self.reaches), axis=1)[:, :probes].copy()
        scores, rows = (np.empty((len(queries), count), kind) for kind in (np.float32, np.int64))
        arrays = probed, np.take_along_axis(products, probed, axis=1), scores, rows
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # our callers have a thread for each core already
        try:  # faiss's own wrapper of this takes no selector
            probing = faiss.SearchParametersIVF(nprobe=probes, sel=selector)
            asked = len(queries), faiss.swig_ptr(queries), count, *map(faiss.swig_ptr, arrays)
            self.lists.search_preassigned_c(*asked, False, probing)
        finally:
            faiss.omp_set_num_threads(threads)
        return rows if codes is None else codes[rows]
