"""Check and time both UMAPs on a device, beside the CPU engine, and cuML if it is installed.

The data is synthetic, so that the script runs on a machine without a network. Times are warm and
include transfers. The exit status is 1 if a check fails.
"""

import argparse
import importlib.util
import sys
from typing import Any

import numpy as np

import unbend
from benchmarks.harness import heading, number, row, timed

_SHAPES = (70_000, 784), (1_000_000, 50)
_STAGES = "input", "neighbors", "graph", "start", "layout"
_CLUSTERS, _LATENT = 20, 12
_WARM_UP_ROWS, _NEW_ROWS = 5000, 1000


def clustered(n: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping clusters in a few dimensions, bent into many."""
    rng = np.random.default_rng(0)
    labels = rng.integers(_CLUSTERS, size=n)
    latent = 1.5 * rng.normal(size=(_CLUSTERS, _LATENT))[labels] + rng.normal(size=(n, _LATENT))
    X = np.tanh(latent @ rng.normal(size=(_LATENT, columns)) / _LATENT)
    return (X + rng.normal(0, 0.02, X.shape)).astype(np.float32), labels


def _report(name: str, model: Any, X: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    model.fit(X[:_WARM_UP_ROWS])
    first = np.asarray(model.fit_transform(X))
    seconds, embedding = timed(model.fit_transform, X)
    new = X[:_NEW_ROWS] * np.float32(1.1)
    results = unbend.quality.scores(X, embedding, labels)
    results["rerun"] = np.array_equal(first, embedding)
    results["batch"] = np.array_equal(model.transform(new)[-1:], model.transform(new[-1:]))
    stages = (number(getattr(model, "stage_seconds_", {}).get(stage), ".3f") for stage in _STAGES)
    scores = (f"{results[score]:.4f}" for score in ("recall", "trust", "accuracy"))
    row([name, f"{seconds:.3f}", *stages, *scores, results["rerun"], results["batch"]])
    return results


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--share", type=float, default=1.0, help="of the rows, for a quick run")
    arguments, passed = parser.parse_args(), True
    unbend.nearest_neighbors([[0], [1]], 2, device=arguments.device)  # a missing device fails now
    for n, columns in _SHAPES:
        X, labels = clustered(int(n * arguments.share), columns)
        checks = "recall", "trust", "accuracy", "same on a rerun", "same in any batch"
        heading(f"{len(X):,} x {columns}", "tool", "seconds", *_STAGES, *checks)
        for kind in (
            (unbend.UMAP,) if arguments.device == "mps" else (unbend.UMAP, unbend.ExactUMAP)
        ):
            cpu, ours = (
                _report(f"{kind.__name__}, {device}", kind(device=device), X, labels)
                for device in ("cpu", arguments.device)
            )
            passed &= ours["rerun"] and ours["batch"] and ours["recall"] >= 0.97 * cpu["recall"]
            passed &= ours["trust"] >= cpu["trust"] - 0.003
            passed &= ours["accuracy"] >= cpu["accuracy"] - 0.01
        if importlib.util.find_spec("cuml"):
            _report("cuML", importlib.import_module("cuml").UMAP(), X, labels)
    print("\nAll checks passed." if passed else "\nA check failed.")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
