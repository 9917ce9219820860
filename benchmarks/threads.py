"""How well a fit uses threads, and how much work its search does."""

import contextlib
import functools
import multiprocessing
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.data import Setup
from benchmarks.harness import heading, isolated, row, timed

_MANY = 64  # threads for which the work is cut, when the serial share is measured
_STAGES = "input", "neighbors", "graph", "start", "layout"


def _rows(setup: Setup, name: str) -> tuple[Any, str]:
    return (data := setup.load(name)).X, data.metric


def _seconds(setup: Setup, name: str, n_jobs: int, barrier: Any = None) -> float:
    import unbend

    X, metric = _rows(setup, name)
    (model := unbend.UMAP(metric=metric, n_jobs=n_jobs)).fit(X)
    if barrier is not None:
        barrier.wait()
    return timed(model.fit, X, repeats=3 if name == "million" else 15)[0]


def _two_separate(setup: Setup, name: str) -> float:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
        barrier = manager.Barrier(2)
        fits = [pool.submit(_seconds, setup, name, 1, barrier) for _ in range(2)]
        return float(np.mean([fit.result() for fit in fits]))


class _CriticalPath:
    """Runs all blocks on one thread, with a clock that counts only the longest of each set."""

    count = 1

    def __init__(self) -> None:
        self._spared = 0.0

    def clock(self) -> float:
        return time.monotonic() - self._spared

    def run(self, task: Any, n: int, block: int, *args: Any) -> None:
        spans = [0.0]
        for lo in range(0, n, block):
            began = self.clock()
            task(lo, min(lo + block, n), *args)
            spans.append(self.clock() - began)
        self._spared += sum(spans) - max(spans)

    def run_rounds(self, task: Any, first: int, end: int, per_round: int, _: Any) -> None:
        from unbend.runtime.lanes.rounds import run_rounds

        began = self.clock()
        run_rounds(task, first, end, per_round, self)
        self._spared += (self.clock() - began) * (1 - 1 / per_round)


def _serial_shares(setup: Setup, name: str) -> list[float]:
    """Return the share of the work that no number of threads could shorten, and each stage's."""
    import unbend
    from unbend.runtime.threads import Workers

    X, metric = _rows(setup, name)
    (model := unbend.UMAP(metric=metric, n_jobs=_MANY)).fit(X)
    path, began = _CriticalPath(), time.monotonic()
    with (
        mock.patch.object(Workers, "run", path.run),
        mock.patch("unbend.layout.adam.run_rounds", path.run_rounds),
        mock.patch("time.perf_counter", path.clock),
    ):
        serial = timed(model.fit, X)[0]
    whole = time.monotonic() - began
    return [part / whole for part in (serial, *map(model.stage_seconds_.get, _STAGES))]


def _counted(kernel: Any, counter: Any, *args: Any) -> None:
    counter(args, kernel(*args))


def _search_work(setup: Setup, name: str) -> list[float]:
    """Count, for each row, the multiply-adds of each kind and the bytes of rows that they read."""
    import unbend
    from unbend.index import descent
    from unbend.index.scans import floats, pairs
    from unbend.linalg import pca

    counts: Counter[str] = Counter()

    def count(rows: np.ndarray, products: float, reads: float) -> None:
        is_sketch = rows.dtype == np.int32
        counts["bytes" if is_sketch else "floats"] += products * rows.shape[1] * (1 + 3 * is_sketch)
        counts["read"] += reads * rows[0].nbytes

    def scan(spans: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> None:
        reads = int(-(-np.diff(spans)[:, 0] // 16) @ np.diff(starts))  # once for 16 queries
        count(rows, 16 * reads, reads)

    counters = {
        (floats, "scan_sketches"): lambda a, _: scan(*a[2:5]),
        (floats, "_scan_panels"): lambda a, _: scan(*a[3:6]),
        (pairs, "_rerank"): lambda a, _: count(a[2], a[1].size, a[1].size),
        (descent, "_descent_round"): lambda a, measured: count(a[2], measured, measured),
        (pca, "_project"): lambda a, _: count(a[2], (a[1] - a[0]) * a[4].shape[1], a[1] - a[0]),
    }
    X, metric = _rows(setup, name)
    with contextlib.ExitStack() as stack:
        for (module, kernel), counter in counters.items():
            counted = functools.partial(_counted, getattr(module, kernel), counter)
            stack.enter_context(mock.patch.object(module, kernel, counted))
        unbend.nearest_neighbors(X, metric=metric, n_jobs=1)
    return [*(counts[kind] / len(X) for kind in ("bytes", "floats", "read")), X.size]


def run(setup: Setup) -> None:
    columns = (
        "two fits of one thread at once, s",
        "two threads, s",
        "share of their throughput",
        "serial share",
    )
    heading("Threads", "data", *columns, *_STAGES)
    for name in "fashion-50", "million":
        alone, both = _two_separate(setup, name), isolated(_seconds, setup, name, 2)
        shares = (f"{share:.1%}" for share in isolated(_serial_shares, setup, name))
        row([name, f"{alone:.3f}", f"{both:.3f}", f"{alone / 2 / both:.2f}", *shares])
    columns = "multiply-adds of bytes", "of floats", "bytes read", "multiply-adds of a full scan"
    heading("The search's work, in thousands for each row", "data", *columns)
    for name in "fashion-50", "fashion-mnist", "sentences", "million":
        row([name, *(f"{work / 1e3:,.0f}" for work in isolated(_search_work, setup, name))])
