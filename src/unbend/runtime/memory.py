"""Refuses a job that cannot fit in memory, before it starts."""

import contextlib
import math
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

LIMIT_VARIABLE = "UNBEND_MEMORY_GB"
_NEGLIGIBLE = 1 << 26  # bytes; asking the system would take longer than such a job is worth
_CGROUPS = Path("/sys/fs/cgroup")
# In versions 2 and 1 of control groups: the folder, the limit, and what cannot be reclaimed.
_CGROUP_FILES = ("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss")


def _container_room() -> Iterator[int]:
    """Yield what each control group of this process leaves, as containers and clusters set."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        own = Path(line.split(":", 2)[2].lstrip("/"))
        for group in own, *own.parents:
            for folder, limit, held in _CGROUP_FILES:
                with contextlib.suppress(OSError, ValueError, KeyError):  # none, or no limit
                    place = _CGROUPS / folder / group
                    usage = dict(map(str.split, (place / "memory.stat").read_text().splitlines()))
                    yield int((place / limit).read_text()) - int(usage[held])


def available_bytes() -> float:
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    if (given := os.environ.get(LIMIT_VARIABLE)) is not None:
        try:
            return float(given) * 1e9 - used.rss
        except ValueError as error:
            raise ValueError(f"{LIMIT_VARIABLE} must be a number, but is {given!r}.") from error
    if sys.platform != "linux":  # the others compress and page on demand
        return psutil.virtual_memory().total - used.rss
    room = [psutil.virtual_memory().available + psutil.swap_memory().free]
    for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
        limit = process.rlimit(kind)[0]
        room.append(math.inf if limit == psutil.RLIM_INFINITY else limit - taken)
    with contextlib.suppress(OSError):
        room.extend(_container_room())
    return min(room)


def check_fits(needed: float, job: str, advice: str) -> None:
    if needed > _NEGLIGIBLE and needed > (room := available_bytes()):
        raise MemoryError(
            f"{job} needs about {needed / 1e9:,.2f} GB, but {max(room, 0) / 1e9:,.2f} GB is "
            f"available. {advice} To try anyway, set {LIMIT_VARIABLE} to the memory to assume."
        )


def release_pages(array: Any) -> None:
    """Stop holding what has been read of a read-only memory map. The system may still cache it."""
    while isinstance(base := getattr(array, "base", None), np.ndarray):
        array = base
    if (
        isinstance(base, mmap.mmap)
        and getattr(array, "mode", "") == "r"
        and hasattr(base, "madvise")
    ):
        base.madvise(mmap.MADV_DONTNEED)
