"""Check and time a device, beside cuML if it is installed, and the CPU at each count of threads.

The data is synthetic, so nothing is downloaded. Times are warm, from a NumPy array to a NumPy map.
The exit status is 1 if a check fails.
"""

import argparse
import importlib.util
import sys
import time
from typing import Any

import numpy as np

import unbend
from benchmarks.harness import heading, number, row, timed
from unbend.runtime.threads import cores

_GOALS = {(70_000, 784): 0.2, (1_000_000, 50): 1.0, (10_000_000, 50): 10.0}  # seconds on an H100
_STAGES = "input", "neighbors", "graph", "start", "layout"
_SCORES = "recall", "trust", "accuracy"
_CLUSTERS, _LATENT = 20, 12
_NEW_ROWS, _MOST_SCORED = 1000, 1_000_000
_PATIENCE = 360  # seconds, after which no further count of threads is begun


def clustered(n: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping clusters in a few dimensions, bent into many."""
    rng = np.random.default_rng(0)
    labels, centres = rng.integers(_CLUSTERS, size=n), 1.5 * rng.normal(size=(_CLUSTERS, _LATENT))
    latent = np.float32(centres)[labels] + rng.standard_normal((n, _LATENT), np.float32)
    X = np.tanh(latent @ np.float32(rng.normal(size=(_LATENT, columns)) / _LATENT))
    X += np.float32(0.02) * rng.standard_normal(X.shape, np.float32)
    return X, labels


def _report(name: str, model: Any, X: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    first = np.asarray(model.fit_transform(X))
    seconds, embedding = timed(model.fit_transform, X)
    new, results = X[:_NEW_ROWS] * np.float32(1.1), {}
    if len(X) <= _MOST_SCORED:
        results = unbend.quality.scores(X, embedding, labels)
    results["rerun"] = np.array_equal(first, embedding)
    results["batch"] = np.array_equal(model.transform(new)[-1:], model.transform(new[-1:]))
    stages = (number(getattr(model, "stage_seconds_", {}).get(stage), ".3f") for stage in _STAGES)
    scores = (number(results.get(score), ".4f") for score in _SCORES)
    row([name, f"{seconds:.3f}", *stages, *scores, results["rerun"], results["batch"]])
    return results


def _as_good(ours: dict[str, float], cpu: dict[str, float]) -> bool:
    return (
        ours["recall"] >= 0.97 * cpu["recall"]
        and ours["trust"] >= cpu["trust"] - 0.003
        and ours["accuracy"] >= cpu["accuracy"] - 0.01
    )


def _check(device: str, X: np.ndarray, labels: np.ndarray, with_exact: bool) -> bool:
    passed = True
    for kind in (unbend.UMAP, unbend.ExactUMAP)[: 1 + with_exact]:
        ours = _report(f"{kind.__name__}, {device}", kind(device=device), X, labels)
        passed &= bool(ours["rerun"] and ours["batch"])
        if len(X) <= _MOST_SCORED:
            passed &= _as_good(ours, _report(f"{kind.__name__}, cpu", kind(), X, labels))
    if importlib.util.find_spec("cuml") and len(X) <= _MOST_SCORED:
        _report("cuML", importlib.import_module("cuml").UMAP(), X, labels)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--share", type=float, default=1.0, help="of the rows, for a quick run")
    arguments, passed, began = parser.parse_args(), True, time.monotonic()
    unbend.nearest_neighbors([[0], [1]], 2, device=arguments.device)  # a missing device fails now
    shapes = [(int(n * arguments.share), columns) for n, columns in _GOALS]
    for shape, goal in zip(shapes, _GOALS.values(), strict=True):
        title = f"{shape[0]:,} x {shape[1]}, with a goal of {goal} s at full size"
        heading(
            title, "tool", "seconds", *_STAGES, *_SCORES, "same on a rerun", "same in any batch"
        )
        with_exact = shape == shapes[0] and arguments.device != "mps"
        passed &= _check(arguments.device, *clustered(*shape), with_exact)

    heading("UMAP on the CPU, in seconds", "threads", *(f"{n:,} x {m}" for n, m in shapes[:2]))
    inputs = [clustered(*shape)[0] for shape in shapes[:2]]
    for count in sorted({cores(), *(2**i for i in range(cores().bit_length()))}, reverse=True):
        if time.monotonic() - began < _PATIENCE:
            row([count, *(f"{timed(unbend.UMAP(n_jobs=count).fit, X)[0]:.3f}" for X in inputs)])
    print("\nAll checks passed." if passed else "\nA check failed.")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
