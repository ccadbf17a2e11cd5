"""How many threads training uses."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numba
import torch

_FEWEST_LINKS = 4_000


def threads_for(links: int) -> AbstractContextManager[None]:
    # Small steps gain nothing from threads, and on a busy machine lose much waiting for them.
    return torch_threads(1 if links < _FEWEST_LINKS else torch.get_num_threads())


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Numba and torch can share one OpenMP pool, so each is told after the other."""
    before = torch.get_num_threads()
    try:
        numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
        torch.set_num_threads(count)
        yield
    finally:
        numba.set_num_threads(min(before, numba.config.NUMBA_NUM_THREADS))
        torch.set_num_threads(before)
