"""Manifold Sculpting."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, cast

import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import Interval, StrOptions

from unbend.engines.cpu import Engine
from unbend.estimators.base import Embedder, Job
from unbend.estimators.footprint import Footprint
from unbend.estimators.inputs import EMBEDDER_CONSTRAINTS, as_map, at_least
from unbend.graph.edges import Graph, length_graph, longest_edge
from unbend.layout.relations import mean_length, nearer_half, sides_of, without_shortcuts
from unbend.layout.sculpt import Run, Sculpture, hidden_sides, mean_edge, run_all
from unbend.neighbors.search import NEEDS_EUCLIDEAN, Distinct, Lists
from unbend.runtime.archive import Archive
from unbend.runtime.jit import Array
from unbend.runtime.keys import new_key
from unbend.runtime.progress import no_progress
from unbend.runtime.threads import Workers
from unbend.start.components import arrangement
from unbend.start.isomap import N_LANDMARKS, isomap
from unbend.start.pca import pca_positions


def _rows(data: Distinct) -> Array:
    if not data.euclidean:
        raise ValueError(f"ManifoldSculpting measures angles, so it {NEEDS_EUCLIDEAN}")
    return cast(Array, data.index.rows)


def _straight(lists: Lists, queries: Array, rows: Array, workers: Workers) -> Lists:
    """Return the lists with the straight distances between the stored rows, whatever the metric."""
    sides = sides_of(queries, rows, lists.indices, lists.indices, workers)
    return Lists(lists.indices, np.sqrt(sides.near))


class ManifoldSculpting(Embedder):
    """Flatten a sheet by degrees, keeping the distances and angles between neighbours.

    Parameters
    ----------
    n_components : int, default=2
    n_neighbors : int, default=20
        Other rows whose relations to a row are kept. Too few let the sheet fold; too many cut
        across its folds.
    squishing_rate : float, default=0.99
        The factor by which the dimensions to remove shrink in each iteration.
    n_init : int, default=1
        Runs from the same start along different random paths, in parallel. The best is kept.
    max_iter : int, default=5000
    patience : int, default=50
        Once the dimensions to remove are below 1% of their size, a run stops when its error has
        not fallen by 0.1% for this many iterations.
    init : {"geodesic", "pca"} or array, default="geodesic"
        "geodesic" refines landmark Isomap. "pca" is the original algorithm, which often stays
        folded. Of an array with a row for each row of `X`, the first `n_components` columns are
        refined and the others squished.
    metric, metric_kwds
        One that reduces to Euclidean. Under "cosine", the rows are sculpted at unit length.
    nn_method, preprocessor, random_state, n_jobs, verbose
        As in `UMAP`.

    Attributes
    ----------
    embedding_ : float64 array of shape (n_rows, n_components)
        In the units of `X`.
    error_history_ : array of shape (n_iter_,)
        The mean error of a row after each iteration of the best run.
    n_iter_ : int
    converged_ : bool
        Whether the best run stopped before `max_iter`.
    final_errors_ : array of shape (n_init,)
        The error of each run's map. A folded map has a much larger one.
    n_connected_components_ : int
        Pieces of the neighbour graph, which are set side by side.
    stage_seconds_ : dict

    Examples
    --------
    >>> import unbend
    >>> X, sheet = unbend.datasets.s_curve()
    >>> unbend.ManifoldSculpting().fit(X).converged_
    True
    """

    _footprint = Footprint(90, 28, 300)
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **EMBEDDER_CONSTRAINTS,
        "squishing_rate": [Interval(Real, 0, 1, closed="neither")],
        "n_init": [at_least(1)],
        "max_iter": [at_least(1)],
        "patience": [at_least(1)],
        "init": [StrOptions({"geodesic", "pca"}), "array-like"],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 20,
        squishing_rate: float = 0.99,
        n_init: int = 1,
        max_iter: int = 5000,
        patience: int = 50,
        init: Any = "geodesic",
        metric: Any = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        nn_method: str = "auto",
        preprocessor: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.squishing_rate = squishing_rate
        self.n_init = n_init
        self.max_iter = max_iter
        self.patience = patience
        self.init = init
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.nn_method = nn_method
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_against(self, X: Any) -> None:
        if sp.issparse(X):
            raise ValueError("ManifoldSculpting takes no sparse input. Reduce it first, as by PCA.")
        if not isinstance(self.init, str):
            shape = as_map(self.init, "init").shape
            if shape[0] != X.shape[0] or shape[1] < self.n_components:
                raise ValueError(
                    f"init has shape {shape}, but needs {X.shape[0]} rows and at least "
                    f"{self.n_components} columns."
                )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _embed(self, job: Job) -> Array:
        rows, workers = _rows(job.data), job.workers
        lists = _straight(job.lists, rows, rows, workers)
        with job.progress.stage("graph"):
            longest = longest_edge(lists.lengths)
            graph = length_graph(lists, longest, workers)
        with job.progress.stage("start"):
            lists, whole, kept = self._start(job, lists, graph, longest)
            sculpture = Sculpture.of(rows, lists, longest, graph.components, kept)
            relations = sculpture.relations(rows, lists.indices, workers)
            hidden = hidden_sides(whole, kept, sculpture.unit, relations, workers)
        with job.progress.stage("layout", self.max_iter) as advance:
            paths = (np.random.default_rng(new_key(job.rng)) for _ in range(self.n_init))
            runs = [
                Run(relations, hidden, sculpture.points, self.squishing_rate, rng) for rng in paths
            ]
            run_all(runs, self.max_iter, self.patience, workers, advance)
        errors, maps = zip(*(run.result() for run in runs), strict=True)
        best, points = runs[np.argmin(errors)], maps[np.argmin(errors)]
        offsets, _ = arrangement(points, graph.components, rows, job.rng, resize=False)
        points += offsets[graph.components]
        points -= points.mean(axis=0)

        self.final_errors_, self.error_history_ = np.array(errors), np.array(best.history)
        self.n_iter_, self.converged_ = len(best.history), bool(best.stale >= self.patience)
        self.n_connected_components_ = len(offsets)
        self._sculpture = replace(sculpture, points=points)
        return points * (sculpture.unit / job.data.space.scale)

    def _start(
        self, job: Job, lists: Lists, graph: Graph, longest: float
    ) -> tuple[Lists, Array, Array]:
        """Return the lists to sculpt by, the start in all its dimensions, and those to keep."""
        rows, workers = _rows(job.data), job.workers
        if not isinstance(self.init, str):
            whole = as_map(self.init, "init")[job.data.firsts]
        elif self.init == "pca":
            return lists, rows, pca_positions(rows, self.n_components, job.rng)
        else:
            # The furthest neighbours are those that cut across folds, so paths do without them.
            nearer = length_graph(nearer_half(lists), longest, workers)
            paths = nearer if nearer.components.max() == graph.components.max() else graph
            count = max(N_LANDMARKS, 2 * self.n_components)
            _, whole = isomap(paths, rows, self.n_components, count, job.rng, workers, no_progress)
            lists = without_shortcuts(lists, whole, whole)
        whole = whole - whole.mean(axis=0)
        whole *= mean_length(lists, longest) / (mean_edge(whole, lists.indices) or 1)
        return lists, whole, whole[:, : self.n_components]

    def _place(self, queries: Array, lists: Lists, engine: Engine) -> Array:
        points = self._sculpture.place(
            queries, _straight(lists, queries, self._sculpture.rows, engine.workers), engine.workers
        )
        return points * (self._sculpture.unit / self._data.space.scale)

    def _entries(self) -> dict[str, Any]:
        sculpture = self._sculpture
        return {
            "error_history": self.error_history_,
            "final_errors": self.final_errors_,
            "converged": self.converged_,
            "longest_edge": sculpture.longest,
            "sculpture.neighbors": sculpture.lists.indices,
            "sculpture.lengths": sculpture.lists.lengths,
            "sculpture.unit": sculpture.unit,
            "sculpture.components": sculpture.components,
            "sculpture.points": sculpture.points,
        }

    def _restore(self, archive: Archive) -> None:
        n, array = len(self._points), archive.array
        self.error_history_ = array("error_history", np.float64, (None,))
        self.final_errors_ = array("final_errors", np.float64, (None,))
        self.n_iter_, self.converged_ = len(self.error_history_), archive.value("converged", bool)
        neighbors = array("sculpture.neighbors", np.int32, (n, None), 0, n - 1)
        self._sculpture = Sculpture(
            _rows(self._data),
            Lists(neighbors, array("sculpture.lengths", np.float32, neighbors.shape, 0)),
            archive.value("sculpture.unit", float, 1e-38, 1e38),
            archive.value("longest_edge", float, 0, 1e38),
            array("sculpture.components", np.int32, (n,), 0, n - 1),
            array("sculpture.points", np.float64, self._points.shape, -1e30, 1e30),
        )
