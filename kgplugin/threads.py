"""Runs compiled work, which releases the interpreter's lock, on every core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache
from typing import Any, TypeVar

import numba

Task = TypeVar("Task")
Result = TypeVar("Result")

CORES: int = numba.config.NUMBA_NUM_THREADS


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_threads(
    work: Callable[[Task], Result], tasks: Sequence[Task], has_products: bool = True
) -> Iterator[Result]:
    """The results, in the tasks' order."""
    if len(tasks) < 2:
        yield from map(work, tasks)
        return
    # Matrix products would start threads of their own, which then fight these for the cores.
    with _pools().limit(limits=1, user_api="blas") if has_products else nullcontext():
        pool = ThreadPoolExecutor(CORES)
        try:
            yield from pool.map(work, tasks)
        finally:
            pool.shutdown(cancel_futures=True)
