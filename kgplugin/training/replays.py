"""Steps as CUDA graphs. Launching a step's kernels one by one takes longer than running them."""

from collections import deque
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from kgplugin.models.scorers.vectors import sent

Plan = TypeVar("Plan")
_COPIES = 32  # a step holds up to eight, and so does the recording of each learner that is alive


def has_room(device: torch.device, floats: int) -> bool:
    """For the recordings of a step whose scores and rows have that many numbers."""
    return 4 * floats * _COPIES < torch.cuda.mem_get_info(device)[0]


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all, since streams share neither freed memory nor cuBLAS's workspace."""
    return torch.cuda.Stream(device)


def with_arrays(plan: Any, changed: Callable[[Any], Any]) -> Any:
    """A copy of nested dataclasses."""
    if is_dataclass(plan) and not isinstance(plan, type):
        return type(plan)(*(with_arrays(part, changed) for part in vars(plan).values()))
    return changed(plan) if isinstance(plan, np.ndarray) else plan


class Replays:
    """Records a step once for each size of batch.

    The step gets its plan with tensors in place of arrays, and must depend on nothing else that
    changes on the host.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._pool = device, torch.cuda.graph_pool_handle()
        self._recorded: dict[Any, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        self._pending: deque[torch.cuda.Event] = deque(maxlen=2)

    def take(self, step: Callable[[Plan], None], plan: Plan) -> None:
        arrays: list[Any] = []
        with_arrays(plan, arrays.append)
        shapes = tuple(array.shape for array in arrays)
        with torch.cuda.device(self._device):
            if shapes in self._recorded:
                self._replay(*self._recorded[shapes], arrays)
                return
            inputs = [sent(array, self._device) for array in arrays]
            coming = iter(inputs)
            placed = with_arrays(plan, lambda _: next(coming))
            self._recorded[shapes] = self._record(lambda: step(placed)), inputs

    def _record(self, step: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """Takes the step, which also loads its kernels, and then records it without effect."""
        graph = torch.cuda.CUDAGraph()
        aside, usual = _recording_stream(self._device), torch.cuda.current_stream()
        aside.wait_stream(usual)
        with torch.cuda.stream(aside):
            step()
            torch.cuda.empty_cache()  # a capture cannot reclaim what earlier learners have left
            # Relaxed, since the collector or another thread may free memory meanwhile.
            graph.capture_begin(self._pool, capture_error_mode="relaxed")
            try:
                step()
            finally:
                graph.capture_end()
        usual.wait_stream(aside)
        return graph

    def _replay(self, graph: torch.cuda.CUDAGraph, inputs: list[Tensor], arrays: list[Any]) -> None:
        for tensor, array in zip(inputs, arrays, strict=True):
            tensor.copy_(torch.from_numpy(array), non_blocking=True)
        graph.replay()
        # The host stays a step ahead and no more, so that its clock tells the GPU's progress.
        self._pending.append(torch.cuda.current_stream().record_event())
        self._pending[0].synchronize()
