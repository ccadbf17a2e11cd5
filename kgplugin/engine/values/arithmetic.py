"""Arithmetic on columns of numbers. A row that has no result is null."""

import numpy as np

from kgplugin.arrays import Bools, Doubles, Ints
from kgplugin.engine.values.columns import (
    DECIMAL,
    FLOAT,
    INTEGER,
    NUMBER,
    UNBOUND,
    Values,
    numbers,
)

_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}
_DIGITS = 15


def tidied(real: Doubles, size: Doubles) -> Doubles:
    """Decimals are held as doubles. Rounding to 15 digits of `size` makes 0.1 + 0.2 be 0.3."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.abs(size)))).clip(0, 22)
        rounded: Doubles = np.where(np.isfinite(real * scale), np.rint(real * scale) / scale, real)
    return rounded


def calculate(sign: str, left: Values, right: Values, truncating: bool) -> Values:
    """Dividing integers gives a decimal, unless `truncating`. Integers do not overflow."""
    operation, kind = _OPERATIONS[sign], np.maximum(left.kind, right.kind)
    valid: Bools = left.are(NUMBER) & right.are(NUMBER)
    with np.errstate(all="ignore"):
        real = operation(left.real, right.real)
        if sign in "/%":
            valid &= (kind > DECIMAL) | (right.real != 0)
            divisor = np.where(right.whole == 0, 1, right.whole)
            rest = np.fmod(left.whole, divisor)
            whole = rest if sign == "%" else (left.whole - rest) // divisor
            kind = kind if truncating else np.maximum(kind, DECIMAL)
        else:
            whole = operation(left.whole, right.whole)
            valid &= (kind != INTEGER) | (np.abs(real - whole) < 2**62)
            if (decimal := kind == DECIMAL).any():
                size = real if sign == "*" else np.maximum(np.abs(left.real), np.abs(right.real))
                real = np.where(decimal, tidied(real, size), real)
        real = np.where(kind == FLOAT, real.astype(np.float32), real)
    return numbers(
        np.where(valid, kind, UNBOUND), whole, np.where(kind == DECIMAL, real + 0.0, real)
    )


def mapped(values: Values, whole: Ints, real: Doubles) -> Values:
    """Numbers of the same kinds as these."""
    real = np.where(values.kind == DECIMAL, real + 0.0, real)  # a decimal has no negative zero
    return numbers(np.where(values.are(NUMBER), values.kind, UNBOUND), whole, real)
