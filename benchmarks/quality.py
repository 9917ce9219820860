"""A full quality report, against scikit-learn's trustworthiness alone."""

import numpy as np
from sklearn.manifold import trustworthiness

import unbend
from benchmarks.data import Setup
from benchmarks.harness import heading, isolated, peak_megabytes, row, timed

_NAMES = ["fashion-50", "fashion-mnist"]
_ROWS = 20_000  # scikit-learn holds three square arrays, which is 8 GB here
_NEIGHBORS = 15


def _map(X: np.ndarray) -> np.ndarray:
    return unbend.UMAP().fit_transform(X)


def _report(X: np.ndarray, embedding: np.ndarray, labels: np.ndarray) -> list[float]:
    def everything() -> tuple[unbend.quality.Score, np.ndarray]:
        report = unbend.quality.report(X, embedding, labels, n_neighbors=_NEIGHBORS)
        return report.trustworthiness, report.reliability

    everything()  # compiles
    seconds, (score, _) = timed(everything, repeats=3)
    return [seconds, peak_megabytes(), *score]


def _peer(X: np.ndarray, embedding: np.ndarray) -> list[float]:
    seconds, value = timed(lambda: trustworthiness(X, embedding, n_neighbors=_NEIGHBORS))
    return [seconds, peak_megabytes(), value, 0]


def run(setup: Setup) -> None:
    columns = "data", "tool", "seconds", "share of the time", "peak MB", "trustworthiness"
    heading(f"Quality of a map of {_ROWS:,} rows", *columns)
    for name in (name for name in _NAMES if name in setup.sets):
        data = setup.load(name)
        X, labels = data.X[:_ROWS], data.labels[:_ROWS]
        embedding = isolated(_map, X)
        peer = isolated(_peer, X, embedding)
        results = {
            "unbend: five scores and reliability": isolated(_report, X, embedding, labels),
            "scikit-learn: trustworthiness": peer,
        }
        for tool, (seconds, megabytes, value, error) in results.items():
            share, score = f"{seconds / peer[0]:.1%}", f"{value:.4f} ± {error:.4f}"
            row([name, tool, f"{seconds:.2f}", share, f"{megabytes:.0f}", score])
