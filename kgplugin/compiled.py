"""Numba's decorator, with the settings that every kernel shares."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering lets sums vectorise. NaN and infinity keep their meaning, so divergence is noticed.
_FAST_MATH = {"reassoc", "contract", "arcp", "afn", "nsz"}


def compiled(**options: Any) -> Callable[[Function], Function]:
    decorator = numba.njit(
        cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy", **options
    )
    return cast(Callable[[Function], Function], decorator)
