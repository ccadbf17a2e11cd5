"""Joins the ranks that torchrun has started, and ends them all if one is lost."""

import os
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from kgplugin.options import RankOptions, TrainOptions, check
from kgplugin.training.scheduling import on_cores, polite_threads, share_of_cores
from kgplugin.training.settings import device_of
from kgplugin.training.team import LostRankError, Team
from kgplugin_connectors.errors import Error, UsageError

_WORKING, _DONE, _FAILED = range(3)
_BEAT_SECONDS, _GRACE_SECONDS = 0.5, 3
_LONGEST_STEP = timedelta(minutes=30)  # a rank may be shuffling or indexing many links
_FOR_EVER = timedelta(days=24)  # the others wait while the leader validates, or mines rules


class _Pulse(threading.Thread):
    """Beats beside the work, which may be silent for hours, or stuck waiting for a lost rank."""

    def __init__(self, group: Any) -> None:
        super().__init__(daemon=True)
        self._group, self._state, self._ended = group, _WORKING, threading.Event()

    def run(self) -> None:
        worst = torch.tensor(_WORKING)
        try:
            while worst == _WORKING:
                self._ended.wait(_BEAT_SECONDS)
                dist.all_reduce(worst.fill_(self._state), dist.ReduceOp.MAX, self._group)
        except RuntimeError:
            worst = torch.tensor(_FAILED)
        if worst == _FAILED and not self._ended.wait(_GRACE_SECONDS):
            print(f"Error: {LostRankError()}", file=sys.stderr, flush=True)
            os._exit(1)  # nothing else ends a thread that waits in a collective

    def end(self, state: int) -> None:
        self._state = state
        self._ended.set()
        self.join()


def _own_device(name: str) -> torch.device:
    device = device_of(name)
    if device.type == "cuda":
        if device.index is None:
            device = device_of(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        torch.cuda.set_device(device)
    return device


def _pulse_group(device: torch.device) -> Any:
    name = "KGPLUGIN_RANK_TIMEOUT"
    given = {"timeout": os.environ[name]} if name in os.environ else {}
    patience = timedelta(seconds=check(RankOptions, given, name).timeout)
    mark = zlib.crc32(f"{version('kgplugin')} {device.type}".encode())
    try:
        if not dist.is_initialized():
            dist.init_process_group("gloo", timeout=patience)
        group: Any = dist.new_group(backend="gloo", timeout=patience)
        dist.all_reduce(extremes := torch.tensor([mark, -mark]), dist.ReduceOp.MAX, group)
    except (RuntimeError, ValueError) as error:
        raise Error(
            f"The ranks did not find each other: {str(error).splitlines()[0]} Check that all have "
            "started, and that GLOO_SOCKET_IFNAME names the interface between them."
        ) from error
    if extremes.sum():
        raise UsageError(
            "The ranks differ in their kgplugin or in their kind of device. Install one version, "
            "and give all the same --device."
        )
    return group


@contextmanager
def joined(options: TrainOptions, scratch: Path) -> Iterator[Team]:
    device = _own_device(options.device)
    pulse, state = _Pulse(beats := _pulse_group(device)), _FAILED
    pulse.start()
    try:
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        here = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        cores = share_of_cores(int(os.environ.get("LOCAL_RANK", 0)), here)
        with on_cores(cores), polite_threads():
            work = dist.new_group(backend=backend, timeout=_LONGEST_STEP)
            orders = dist.new_group(backend="gloo", timeout=_FOR_EVER)
        ranks = dist.get_rank(), dist.get_world_size(), here - 1
        yield Team(device, options.host_table, *ranks, work, orders, scratch, cores)
        state = _DONE
    finally:
        pulse.end(state)
    for used in (orders, work, beats):
        dist.destroy_process_group(used)
