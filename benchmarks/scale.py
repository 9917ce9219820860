"""UMAP from ten thousand to ten million rows."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tools
from benchmarks.data import Setup, shifted_fashion
from benchmarks.harness import at_its_fastest, heading, isolated, number, peak_megabytes, row, timed

_SIZES = 10_000, 100_000, 1_000_000, 10_000_000
_MILLION = 1_000_000  # the most rows for the peer, and for more than one run
_WARM_UP_ROWS = {"unbend": 210_000, "peer": 5000}  # enough to take the path of the whole
_SCORES = "recall", "trust", "triplet", "accuracy", "silhouette"
_CHECKS, _CHECK_BLOCK = 500, 100_000


def _fit(tool: str, path: Path, mapped: bool, seeds: int) -> tuple[float, float, list[np.ndarray]]:
    X, times, maps = np.load(path, mmap_mode="r" if mapped else None), [], []
    tools.make(tool, 0).fit(X[: _WARM_UP_ROWS[tool]])
    for seed in range(seeds):
        seconds, points = timed(tools.make(tool, seed).fit_transform, X)
        times.append(seconds)
        maps.append(points)
    return float(np.median(times)), peak_megabytes() / 1e3, maps


def true_radii(X: np.ndarray, rows: np.ndarray, k: int) -> np.ndarray:
    """Return the distance from some rows to their `k`-th nearest, counting themselves."""
    from sklearn.metrics import euclidean_distances

    best, queries = np.empty((len(rows), 0)), X[rows].astype(float)
    for lo in range(0, len(X), _CHECK_BLOCK):
        block = euclidean_distances(queries, X[lo : lo + _CHECK_BLOCK].astype(float))
        best = np.partition(np.hstack([best, block]), k - 1, axis=1)[:, :k]
    return best.max(axis=1, keepdims=True) * 1.00001


def checked_rows(n: int) -> np.ndarray:
    return np.random.default_rng(0).choice(n, _CHECKS, replace=False)


def _search_recall(path: Path) -> float:
    import unbend

    X = np.load(path, mmap_mode="r")
    found = unbend.nearest_neighbors(X).distances[rows := checked_rows(len(X)), 1:]
    return float(np.mean(found <= true_radii(X, rows, 15)))


def _scores(path: Path, labels: np.ndarray, maps: list[np.ndarray]) -> list[Any]:
    from unbend.quality import scores

    each = [scores(np.load(path, mmap_mode="r"), points, labels) for points in maps]
    return [f"{np.mean([one[name] for one in each]):.4f}" for name in _SCORES]


def run(setup: Setup) -> None:
    heading(
        "Time and memory",
        "data",
        "tool",
        "seconds",
        "x unbend",
        "peak GB",
        "search recall",
        *_SCORES,
    )
    cases = [(n, 50, np.float32) for n in _SIZES] + [(_MILLION, 384, np.float16)]
    with tempfile.TemporaryDirectory() as folder:
        for n, columns, dtype in cases:
            data, mapped = shifted_fashion(setup.fashion_folder, n, columns), dtype == np.float16
            np.save(path := Path(folder) / "X.npy", data.X.astype(dtype))
            labels, data, ours = data.labels, None, None
            name = f"{n:,} x {columns}" + ", float16 memory map" * mapped
            for tool in tools.NAMES[: 1 if mapped or n > _MILLION else 2]:
                repeated = n < _MILLION or (n == _MILLION and tool == "unbend" and not mapped)
                seconds, memory, maps = at_its_fastest(
                    _fit, tool, path, mapped, setup.seeds if repeated else 1
                )
                ours = ours or seconds
                recall = isolated(_search_recall, path) if tool == "unbend" else None
                scores = (
                    isolated(_scores, path, labels, maps)
                    if n <= _MILLION
                    else [None] * len(_SCORES)
                )
                row(
                    [
                        name,
                        tool,
                        f"{seconds:.2f}",
                        f"{seconds / ours:.1f}",
                        f"{memory:.2f}",
                        number(recall, ".3f"),
                        *scores,
                    ]
                )
