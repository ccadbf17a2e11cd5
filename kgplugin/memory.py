"""How much memory this process may use, and giving back what it no longer does."""

import ctypes
import gc
import math
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

from kgplugin_connectors.errors import UsageError

GB = 10**9
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """In bytes: $KGPLUGIN_MEMORY, or else the least of the machine's and the container's."""
    if given := os.environ.get("KGPLUGIN_MEMORY"):
        if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) *([mgt])(i?)b?", given.strip().lower())):
            raise UsageError(f"KGPLUGIN_MEMORY is {given!r}. Write a size such as 16GB or 512MiB.")
        return float(found[1]) * math.pow(1024 if found[3] else 1000, "mgt".index(found[2]) + 2)
    limits = [math.inf]
    with suppress(AttributeError, ValueError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # it holds "max" where there is no limit
            limits.append(int(Path(file).read_text()))
    return min(limits)


def release_memory() -> None:
    """Caches hold their owners in cycles, and glibc keeps freed memory for each thread."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
