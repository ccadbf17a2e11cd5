"""A table in 8-bit integers. A few questions' scan is bound by memory, and this needs less."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.arrays import Floats
from kgplugin.compiled import compiled

_LARGEST_ENTRY, _LARGEST_FACTOR = 127, 1023  # so that 16,384 products fit 32 bits


@dataclass(frozen=True)
class CoarseTable:
    """Good enough to choose candidates, and never used for a score."""

    entries: Any
    units: Floats  # of each row

    @classmethod
    def of(cls, table: Floats) -> "CoarseTable":
        units = np.maximum(table.max(axis=1), -table.min(axis=1)) / _LARGEST_ENTRY + 1e-30
        return cls(_rounded(table, units), units)

    def products(self, queries: Floats) -> Floats:
        units = np.abs(queries).max(axis=1) / _LARGEST_FACTOR + 1e-30
        factors = np.rint(queries / units[:, None]).astype(np.int16)
        return _scan(self.entries, self.units, factors, units)


@compiled()
def _rounded(table: Floats, units: Floats) -> Any:
    entries = np.empty(table.shape, np.int8)
    for row in range(len(table)):
        for k in range(table.shape[1]):
            entries[row, k] = np.int8(np.rint(table[row, k] / units[row]))
    return entries


@compiled()
def _scan(entries: Any, units: Floats, factors: Any, scales: Floats) -> Floats:
    products = np.empty((len(factors), len(entries)), np.float32)
    for row in range(len(entries)):
        for query in range(len(factors)):
            total = np.int32(0)
            for k in range(factors.shape[1]):
                product = np.int32(np.int32(entries[row, k]) * np.int32(factors[query, k]))
                total = np.int32(total + product)
            products[query, row] = np.float32(total) * units[row] * scales[query]
    return products
