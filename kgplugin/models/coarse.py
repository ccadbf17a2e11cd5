"""A table in 8-bit integers. A few questions' scan is bound by memory, and this needs less."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from kgplugin.arrays import Floats
from kgplugin.compiled import compiled

_LARGEST_ENTRY, _LARGEST_FACTOR = 127, 1023
_BLOCK = 128  # rows are padded to whole blocks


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
        factors = np.zeros((len(queries), self.entries.shape[1]), np.int16)
        factors[:, : queries.shape[1]] = np.rint(queries / units[:, None])
        return _scan(self.entries, self.units, factors, units)


@compiled()
def _rounded(table: Floats, units: Floats) -> Any:
    entries = np.zeros((len(table), -(-table.shape[1] // _BLOCK) * _BLOCK), np.int8)
    for row in range(len(table)):
        for k in range(table.shape[1]):
            entries[row, k] = np.int8(np.rint(table[row, k] / units[row]))
    return entries


@intrinsic  # type: ignore[untyped-decorator]
def _block_product(_: Any, entries: Any, first: Any, factors: Any, second: Any) -> Any:
    """Of the blocks at these flat places. As a loop it compiles to half the vector width."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide, blocks = ir.VectorType(ir.IntType(32), _BLOCK), []
        for kind, array, place in zip(signature.args[::2], values[::2], values[1::2], strict=True):
            start = builder.gep(context.make_array(kind)(context, builder, array).data, [place])
            narrow = ir.VectorType(ir.IntType(kind.dtype.bitwidth), _BLOCK)
            block = builder.load(builder.bitcast(start, narrow.as_pointer()), align=1)
            blocks.append(builder.sext(block, wide))
        summing = ir.FunctionType(wide.element, [wide]), f"llvm.vector.reduce.add.v{_BLOCK}i32"
        return builder.call(
            get_or_insert_function(builder.module, *summing), [builder.mul(*blocks)]
        )

    return types.int32(entries, first, factors, second), generate


@compiled()
def _scan(entries: Any, units: Floats, factors: Any, scales: Floats) -> Floats:
    products, width = np.empty((len(factors), len(entries)), np.float32), entries.shape[1]
    for row in range(len(entries)):
        for query in range(len(factors)):
            total = 0
            for k in range(0, width, _BLOCK):
                total += _block_product(entries, row * width + k, factors, query * width + k)
            products[query, row] = np.float32(total) * units[row] * scales[query]
    return products
