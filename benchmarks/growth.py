"""How a fit's time grows with sparse rows, and how it falls with threads."""

import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import unbend
from benchmarks.data import Setup, shifted_fashion, spliced_texts
from benchmarks.harness import heading, isolated, row, timed

_TEXTS, _CHECKS, _WARM_UP_ROWS = (100_000, 1_000_000), 1000, 100_000


def _texts(setup: Setup, n: int) -> tuple[float, float]:
    X, model = spliced_texts(setup.folder, n).X, unbend.UMAP(metric="cosine")
    model.fit(X[:_WARM_UP_ROWS])
    seconds = timed(model.fit, X, repeats=3 if n <= _WARM_UP_ROWS else 1)[0]
    found, some = unbend.nearest_neighbors(X, metric="cosine"), slice(None, None, n // _CHECKS)
    radii = found.query(X[some]).distances[:, -1:]  # which is exact
    return seconds, float(np.mean(found.distances[some, 1:] <= radii * 1.00001))


def _fits(X: np.ndarray, n_jobs: int, barrier: Any) -> float:
    model = unbend.UMAP(n_jobs=n_jobs).fit(X)
    barrier.wait()
    return timed(model.fit, X, repeats=9 if len(X) <= _WARM_UP_ROWS else 1)[0]


def _side_by_side(X: np.ndarray, processes: int, n_jobs: int) -> float:
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(processes, context, warnings.simplefilter, ("ignore",))
    with pool, context.Manager() as manager:
        barrier = manager.Barrier(processes)
        futures = [pool.submit(_fits, X, n_jobs, barrier) for _ in range(processes)]
        return float(np.mean([future.result() for future in futures]))


def run(setup: Setup) -> None:
    heading("Sparse texts", "rows", "seconds", "search recall")
    for n in _TEXTS:
        seconds, recall = isolated(_texts, setup, n)
        row([f"{n:,}", f"{seconds:.2f}", f"{recall:.3f}"])
    columns = "two threads, s", "two fits of one thread at once, s", "share of their throughput"
    heading("Threads", "data", *columns)
    for data in setup.load("fashion-50"), shifted_fashion(setup.fashion_folder, 1_000_000):
        threaded, separate = _side_by_side(data.X, 1, 2), _side_by_side(data.X, 2, 1)
        share = separate / 2 / threaded
        row([f"{len(data.X):,} x 50", f"{threaded:.2f}", f"{separate:.2f}", f"{share:.2f}"])
