"""Runs each measurement in a process of its own, and prints tables."""

import multiprocessing
import os
import resource
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

from llvmlite.binding import get_host_cpu_features

HAS_AVX512 = bool(get_host_cpu_features().get("avx512f"))
# This holds back Numba and OpenBLAS, but not the peer's search, which is Rust.
_HASWELL = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
}


def isolated(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function in a fresh process, so that no tool's threads or memory touch another's."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, warnings.simplefilter, ("ignore",)) as pool:
        return pool.submit(function, *args).result()


def without_avx512(function: Callable[..., Any], *args: Any) -> Any:
    """The same, held to Haswell's instructions. None if the processor has no more than those."""
    if not HAS_AVX512:
        return None
    with mock.patch.dict(os.environ, _HASWELL):
        return isolated(function, *args)


def at_its_fastest(function: Callable[..., Any], tool: str, *args: Any) -> Any:
    """Call `function(tool, *args)`, whose result starts with its seconds, in a fresh process.

    The peer is often faster without AVX-512, so it runs both ways, and the faster run counts.
    """
    ways = [isolated, without_avx512] if tool == "peer" else [isolated]
    results = filter(None, (way(function, tool, *args) for way in ways))
    return min(results, key=lambda result: result[0])


def timed(function: Callable[..., Any], *args: Any, repeats: int = 1) -> tuple[float, Any]:
    """Return the median seconds of a call, and its last result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = function(*args)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), result


def peak_megabytes() -> float:
    if sys.platform == "linux":  # there, getrusage also counts the parent before the exec
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


TABLES: dict[str, list[list[str]]] = {}  # all that were printed, by title


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    TABLES[title] = []
    row(columns)
    row("---" for _ in columns)


def row(cells: Iterable[Any]) -> None:
    texts = ["" if cell is None else str(cell) for cell in cells]
    next(reversed(TABLES.values())).append(texts)
    print("|", " | ".join(texts), "|", flush=True)


def number(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)
