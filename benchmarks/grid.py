"""A grid of shapes and parameters on synthetic data, ranked by the ratio to each cell's peer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks import tools
from benchmarks.data import Setup
from benchmarks.harness import heading, isolated, number, row, timed, without_avx512

_CHECKED = 1000  # rows whose true neighbours are found
_NEW_SHARE = 5  # one new row for so many training rows
_BRIEF = 0.5  # seconds; a shorter call is timed again, and the best counts
# Enough to take the path of more rows. The peer's largest cells follow smaller ones of their kind.
_WARM_UP_ROWS = {"unbend": 61_000, "peer": 4200}


@dataclass(frozen=True)
class Cell:
    method: str = "UMAP"
    rows: int = 10_000
    columns: int = 64
    kind: str = "clusters"
    n_neighbors: int = 15
    n_components: int = 2

    def name(self) -> str:
        extras = [
            f"{n}={v}"
            for n in ("n_neighbors", "n_components")
            if (v := getattr(self, n)) != getattr(Cell, n)
        ]
        return ", ".join([f"{self.rows:,} x {self.columns:,} {self.kind}", *extras])

    def data(self) -> Any:
        rng, n = np.random.default_rng(1), self.rows + self.rows // _NEW_SHARE
        groups = rng.integers(12, size=n)
        if self.kind == "hubs":  # in a plain Gaussian, rows near the centre neighbour everyone
            return rng.standard_normal((n, self.columns), np.float32)
        if self.kind == "sparse":  # words by Zipf's law, half of them from a topic's own list
            words = (self.columns ** rng.random((n, 40))).astype(int)
            words[:, 20:] = (words[:, 20:] + 397 * rng.integers(200, size=(n, 1))) % self.columns
            entries = rng.random(words.size, np.float32), words.ravel(), np.arange(n + 1) * 40
            return sp.csr_matrix(sp.csr_matrix(entries, (n, self.columns)).tocoo())
        latent = rng.normal(size=(n, 10)) + 1.2 * rng.normal(size=(12, 10))[groups]
        X = np.tanh(
            latent.astype(np.float32) @ rng.normal(0, 0.25, (10, self.columns)).astype(np.float32)
        )
        return X + 0.1 * rng.standard_normal(X.shape, np.float32)

    def models(self, tool: str) -> list[Any]:
        """Return the tool's ways to do this cell, of which the fastest counts."""
        shape = {"n_neighbors": self.n_neighbors, "n_components": self.n_components}
        if self.method == "UMAP":
            metric = "cosine" if self.kind == "sparse" else "euclidean"
            return [tools.make(tool, 0, metric=metric, **shape)]
        if tool == "unbend":
            import unbend

            return [getattr(unbend, self.method)(**shape)]
        from sklearn import manifold

        if self.method == "LaplacianEigenmaps":  # ARPACK takes many times as long on more rows
            solvers = "arpack" if self.rows <= 1000 else "lobpcg", "amg"
            shape |= {"n_jobs": -1, "random_state": 0}
            return [manifold.SpectralEmbedding(**shape, eigen_solver=solver) for solver in solvers]
        small = self.method == "Isomap" and self.rows <= 3000  # it needs rows squared of memory
        return [manifold.Isomap(**shape, n_jobs=-1)] if small else []


Seconds = dict[tuple[Cell, str], float]


def _varied(base: Cell, **values: tuple[Any, ...]) -> list[Cell]:
    return [base, *(replace(base, **{name: value}) for name in values for value in values[name])]


_UMAP_CELLS = [
    *_varied(
        Cell(),
        rows=(100, 1000, 200_000),
        columns=(3, 512, 4096),
        n_neighbors=(5, 200),
        n_components=(1, 10, 50),
    ),
    *_varied(Cell(kind="sparse", columns=4096), rows=(1000, 50_000)),
    *_varied(Cell(kind="hubs"), rows=(50_000,), columns=(512,)),
]
_SLOW_CELLS = [Cell(rows=200_000, kind="sparse", columns=4096), Cell(rows=200_000, kind="hubs")]
_CORNERS = {"columns": (3, 4096), "n_neighbors": (5, 200), "n_components": (1, 50)}
_OTHER_CELLS = [
    *_varied(Cell("LaplacianEigenmaps"), rows=(100, 50_000), kind=("hubs",), **_CORNERS),
    Cell("LaplacianEigenmaps", kind="sparse", columns=4096),
    *_varied(Cell("Isomap", 2000), rows=(100, 200_000), kind=("hubs",), **_CORNERS),
    *_varied(Cell("ExactUMAP", 5000), rows=(100, 50_000), **_CORNERS),
    *_varied(Cell("ManifoldSculpting", 2000), rows=(100, 20_000), **_CORNERS),
]


def _best(function: Any, *args: Any) -> float:
    seconds = timed(function, *args)[0]
    return (
        seconds
        if seconds > _BRIEF
        else min(seconds, *(timed(function, *args)[0] for _ in range(2)))
    )


def measure(tool: str, cells: list[Cell]) -> Seconds:
    seconds: Seconds = {}
    for cell, model in [(each, way) for each in cells for way in each.models(tool)]:
        X, places = cell.data(), hasattr(model, "transform")
        old, new = X[: cell.rows], X[cell.rows :]
        if tool == "unbend" or (cell.method == "UMAP" and cell.rows <= _WARM_UP_ROWS["unbend"]):
            model.fit(old[: _WARM_UP_ROWS[tool]]).transform(new[:100])  # compiles
        seconds[cell, "fit"] = min(_best(model.fit, old), seconds.get((cell, "fit"), np.inf))
        if places:
            model.transform(new[:10])  # builds what the tool builds on first use
            seconds[cell, "transform"] = _best(model.transform, new)
    return seconds


def _search_recall(tool: str, cell: Cell) -> float:
    """Return the share of a sample's true neighbours that the tool's fit finds."""
    from sklearn.neighbors import NearestNeighbors

    import unbend

    X, k = cell.data()[: cell.rows], cell.n_neighbors
    if tool == "unbend":
        found = unbend.nearest_neighbors(X, k).indices
    else:
        found = tools.make(tool, 0, n_epochs=11).fit(X)._knn_indices  # noqa: SLF001
    true = NearestNeighbors(n_neighbors=k).fit(X).kneighbors(X[:_CHECKED], return_distance=False)
    return float((found[:_CHECKED, :, None] == true[:, None, 1:]).any(axis=1).mean())


def _ratios(ours: Seconds, peers: Seconds) -> Seconds:
    return {key: peers[key] / ours[key] for key in ours if key in peers}


def run(setup: Setup) -> None:
    cells = _UMAP_CELLS + _SLOW_CELLS + _OTHER_CELLS
    ours, peers = (isolated(measure, tool, cells) for tool in tools.NAMES[:2])
    ours_held, held = (
        without_avx512(measure, tool, _UMAP_CELLS + _SLOW_CELLS) or {} for tool in tools.NAMES[:2]
    )
    peers = {key: min(peers[key], held.get(key, np.inf)) for key in peers}
    ratios = _ratios(ours, peers), _ratios(ours_held, peers)
    columns = "unbend, s", "peer, s", "ratio", "ratio without AVX-512"
    heading("The grid", "method", "data", "call", *columns)
    for key in sorted(ours, key=lambda key: ratios[0].get(key, np.inf)):
        times = f"{ours[key]:.4f}", number(peers.get(key), ".4f")
        leads = (number(one.get(key), ".1f") for one in ratios)
        row([key[0].method, key[0].name(), key[1], *times, *leads])
    heading("The search's recall on noise", "data", "unbend", "peer")
    for cell in (cell for cell in cells if (cell.method, cell.kind) == ("UMAP", "hubs")):
        recalls = (isolated(_search_recall, tool, cell) for tool in tools.NAMES[:2])
        row([cell.name(), *(f"{recall:.3f}" for recall in recalls)])
