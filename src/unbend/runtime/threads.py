"""Blocks of work on a pool of threads that lives for one call."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is pinned too)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

# Multiply-adds in one block: about 20 ms. Long enough to hide the hand-over, short enough for
# Ctrl-C, which is only seen between blocks.
_BLOCK_WORK = 500_000_000
_SERIAL_ROWS = 1 << 16  # about as long, for a pass over rows and their edges
_LIMIT_VARIABLES = "NUMBA_NUM_THREADS", "OMP_NUM_THREADS"


def block_rows(work_per_row: float, most: int = 4096, multiple: int = 16) -> int:
    """Return how many rows make a block, given the multiply-adds that each one costs."""
    rows = min(most, int(_BLOCK_WORK / max(work_per_row, 1)))
    return max(multiple, rows - rows % multiple)


def serially(task: Callable[..., Any], n: int, *args: Any) -> None:
    """Call `task(lo, hi, *args)` on stretches of `range(n)` in order, with room for Ctrl-C."""
    for lo in range(0, n, _SERIAL_ROWS):
        task(lo, min(lo + _SERIAL_ROWS, n), *args)


class Workers:
    """Runs blocks on the calling thread and its helpers. Made by `start_workers`."""

    def __init__(self, count: int, pool: ThreadPoolExecutor) -> None:
        self.count = count
        self._pool = pool

    def run(self, task: Callable[..., Any], n: int, block: int, *args: Any) -> None:
        """Call `task(lo, hi, *args)` for each block of `range(n)`, in no fixed order."""
        starts = iter(range(0, n, block))
        taking = threading.Lock()
        stopped = False

        def work() -> None:
            nonlocal stopped
            try:
                while not stopped:
                    with taking:
                        lo = next(starts, None)
                    if lo is None:
                        return
                    task(lo, min(lo + block, n), *args)
            finally:
                stopped = True

        helpers = [self._pool.submit(work) for _ in range(min(self.count, -(-n // block)) - 1)]
        try:
            work()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()

    def together(self, *jobs: Callable[[], Any]) -> list[Any]:
        """Return the results of a few independent jobs, run side by side."""
        results: list[Any] = [None] * len(jobs)

        def task(job: int, _: int) -> None:
            results[job] = jobs[job]()

        self.run(task, len(jobs), 1)
        return results


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasPin:
    """Holds BLAS at one thread while any call runs: its bits depend on its thread count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limit = _blas().limit(limits=1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limit.restore_original_limits()

    def forget_other_threads(self) -> None:
        """Start afresh in a forked child, where the threads that held the pin do not exist."""
        self._lock, self._holders = threading.Lock(), 0


_pin = _BlasPin()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pin.forget_other_threads)

cores = functools.cache(cpu_count)


def _allowed_threads() -> int:
    """Return the cores, or fewer where joblib, a scheduler or the user has set a limit."""
    limits = (os.environ.get(name, "").split(",")[0].strip() for name in _LIMIT_VARIABLES)
    return min([cores(), *(int(limit) for limit in limits if limit.isdecimal() and int(limit))])


def thread_count(n_jobs: int | None, available: int) -> int:
    """`None` and -1 mean all that are available, -2 all but one."""
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0. Use -1 for all cores or 1 for one thread.")
    n_jobs = -1 if n_jobs is None else int(n_jobs)
    return n_jobs if n_jobs > 0 else max(1, available + 1 + n_jobs)


@contextmanager
def start_workers(n_jobs: int | None) -> Iterator[Workers]:
    """Provide threads for one call."""
    count = thread_count(n_jobs, _allowed_threads())
    with _pin, ThreadPoolExecutor(max(1, count - 1), thread_name_prefix="unbend") as pool:
        yield Workers(count, pool)
