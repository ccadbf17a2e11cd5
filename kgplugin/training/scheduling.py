"""Keeps the ranks on one Linux machine, and gloo's threads, out of each other's way."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import torch


def share_of_cores(rank: int, ranks: int) -> list[int]:
    """None for a rank that is alone, or that has more threads than its share."""
    if sys.platform != "linux" or ranks < 2:
        return []
    cores = sorted(os.sched_getaffinity(0))[rank::ranks]
    return cores if len(cores) >= torch.get_num_threads() else []


@contextmanager
def on_cores(cores: Sequence[int]) -> Iterator[None]:
    """This thread, and any that it starts. A woken rank otherwise lands on its waker's core."""
    if not cores:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def polite_threads() -> Iterator[None]:
    """Threads started within do not interrupt others when they wake.

    gloo's socket thread would interrupt the holder of a lock, and then spin on that lock.
    """
    is_usual = sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER
    if is_usual:
        with suppress(OSError):  # a sandbox may forbid it
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        if is_usual and os.sched_getscheduler(0) == os.SCHED_BATCH:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
