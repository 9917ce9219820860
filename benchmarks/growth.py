"""How a fit's time grows with sparse rows."""

import numpy as np

import unbend
from benchmarks.data import Setup, spliced_texts
from benchmarks.harness import heading, isolated, row, timed

_TEXTS, _CHECKS, _WARM_UP_ROWS = (100_000, 1_000_000), 1000, 100_000


def _texts(setup: Setup, n: int) -> tuple[float, float]:
    X, model = spliced_texts(setup.folder, n).X, unbend.UMAP(metric="cosine")
    model.fit(X[:_WARM_UP_ROWS])
    seconds = timed(model.fit, X, repeats=3 if n <= _WARM_UP_ROWS else 1)[0]
    found, some = unbend.nearest_neighbors(X, metric="cosine"), slice(None, None, n // _CHECKS)
    radii = found.query(X[some]).distances[:, -1:]  # which is exact
    return seconds, float(np.mean(found.distances[some, 1:] <= radii * 1.00001))


def run(setup: Setup) -> None:
    heading("Sparse texts", "rows", "seconds", "search recall")
    for n in _TEXTS:
        seconds, recall = isolated(_texts, setup, n)
        row([f"{n:,}", f"{seconds:.2f}", f"{recall:.3f}"])
