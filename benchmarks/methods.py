"""Laplacian eigenmaps, Isomap and Manifold Sculpting."""

from typing import Any

import numpy as np
from scipy.spatial import procrustes
from sklearn import manifold

import unbend
from benchmarks.data import Setup
from benchmarks.harness import heading, isolated, peak_megabytes, row, timed
from unbend.datasets import swiss_roll, thick_roll

_WARM_UP_ROWS = 5000
_LONG_RUN = 100_000  # rows from which one run is timed, not three
_SCULPTING_SEEDS = 20


def _fit(model: Any, X: np.ndarray, repeats: int) -> tuple[float, float, np.ndarray]:
    model.fit(X[:_WARM_UP_ROWS])
    seconds, embedding = timed(model.fit_transform, X, repeats=repeats)
    return seconds, peak_megabytes(), embedding


def _eigenmaps(fashion: np.ndarray, repeats: int) -> None:
    columns = "data", "tool", "seconds", "x unbend", "peak MB", "recall", "trust"
    heading("Laplacian eigenmaps, 30 neighbours", *columns)
    # ARPACK's factorisation and plain LOBPCG each take many times as long on the sets left out.
    for name, X, solvers in (
        ("thick roll, 10,000", thick_roll()[0], ["arpack", "lobpcg", "amg"]),
        ("thick roll, 200,000", thick_roll(200_000)[0], ["amg"]),
        ("fashion-50", fashion, ["lobpcg", "amg"]),
    ):
        models = {"unbend": unbend.LaplacianEigenmaps()} | {
            f"scikit-learn, {solver}": manifold.SpectralEmbedding(
                n_neighbors=30, eigen_solver=solver, n_jobs=-1, random_state=0
            )
            for solver in solvers
        }
        results = {tool: isolated(_fit, model, X, repeats) for tool, model in models.items()}
        for tool, (seconds, memory, embedding) in results.items():
            scores = isolated(unbend.quality.scores, X, embedding)
            times = f"{seconds:.3f}", f"{seconds / results['unbend'][0]:.1f}", f"{memory:.0f}"
            row([name, tool, *times, f"{scores['recall']:.4f}", f"{scores['trust']:.4f}"])


def _isomap(repeats: int) -> None:
    columns = "rows", "tool", "seconds", "x unbend", "peak MB", "disparity to the sheet"
    heading("Isomap on a Swiss roll, 15 neighbours", *columns)
    full = {"scikit-learn": manifold.Isomap(n_neighbors=15, n_jobs=-1)}
    for n, peers in (10_000, full), (1_000_000, {}):
        X, sheet = swiss_roll(n)
        ours = isolated(_fit, unbend.Isomap(), X, repeats if n < _LONG_RUN else 1)
        results = {"unbend": ours} | {tool: isolated(_fit, peers[tool], X, 1) for tool in peers}
        for tool, (seconds, memory, embedding) in results.items():
            times = f"{seconds:.3f}", f"{seconds / ours[0]:.1f}", f"{memory:.0f}"
            row([f"{n:,}", tool, *times, f"{procrustes(sheet, embedding)[2]:.1e}"])


def _sculpt(init: str, n: int, seeds: int) -> list[float]:
    unbend.ManifoldSculpting(init=init, max_iter=1).fit(swiss_roll(500)[0])
    runs = []
    for seed in range(seeds):
        X, sheet = swiss_roll(n, random_state=seed)
        seconds, model = timed(unbend.ManifoldSculpting(init=init, random_state=seed).fit, X)
        step = model.stage_seconds_["layout"] / model.n_iter_ / n
        runs.append((seconds, model.n_iter_, step, procrustes(sheet, model.embedding_)[2] < 0.01))
    return [*np.median(runs, axis=0)[:3], np.sum(runs, axis=0)[3]]


def _sculpting(repeats: int) -> None:
    columns = "rows", "init", "seconds", "iterations", "ns a row and iteration"
    heading("Manifold Sculpting on a Swiss roll", *columns, "unfolded")
    for n, init in (2000, "geodesic"), (2000, "pca"), (10_000, "geodesic"), (50_000, "geodesic"):
        seeds = _SCULPTING_SEEDS if n == 2000 else repeats
        seconds, iterations, step, unfolded = isolated(_sculpt, init, n, seeds)
        counts = f"{iterations:.0f}", f"{1e9 * step:.0f}", f"{unfolded:.0f} of {seeds}"
        row([f"{n:,}", init, f"{seconds:.3f}", *counts])


def run(setup: Setup) -> None:
    fashion = setup.load("fashion-50").X
    _eigenmaps(fashion, setup.seeds)
    _isomap(setup.seeds)
    _sculpting(setup.seeds)
