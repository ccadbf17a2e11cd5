"""torch's global state during training: threads, random numbers and precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numba
import numpy as np
import torch

from kgplugin.training.softmax import has_bfloat16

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


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Leaves the caller's own random numbers as they were."""
    devices, seed = [device] * (device.type == "cuda"), int(rng.integers(2**62))
    with torch.random.fork_rng(devices):
        torch.default_generator.manual_seed(seed)
        for each in devices:
            with torch.cuda.device(each):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def rough_products(device: torch.device, wanted: bool) -> Iterator[None]:
    """In bfloat16 on a CPU that has it. A GPU has TF32 for the same purpose."""
    backends: Any = torch.backends
    products = (backends.cuda if device.type == "cuda" else backends.mkldnn).matmul
    before = products.fp32_precision
    if wanted and has_bfloat16(device):
        products.fp32_precision = "tf32" if device.type == "cuda" else "bf16"
    try:
        yield
    finally:
        products.fp32_precision = before
