"""Landmark Isomap."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from unbend.engines.cpu import Engine
from unbend.estimators.base import Embedder, Job
from unbend.estimators.footprint import Footprint
from unbend.estimators.inputs import EMBEDDER_CONSTRAINTS, at_least
from unbend.graph.edges import length_graph, longest_edge
from unbend.neighbors.search import Lists
from unbend.runtime.archive import Archive
from unbend.runtime.jit import Array
from unbend.start.isomap import N_LANDMARKS, Triangulation, isomap

_MDS_BYTES = 48  # for each pair of landmarks


class Isomap(Embedder):
    """Map rows so that distances along their neighbour graph are kept.

    Parameters
    ----------
    n_components : int, default=2
    n_neighbors : int, default=15
        Other rows that each row lists. Too many cut across folds.
    n_landmarks : int, default=100
        Rows, drawn at random, from which distances are measured. Time and memory grow with
        `n_rows * n_landmarks`. With as many as there are rows, this is full Isomap.
    metric, metric_kwds, nn_method, preprocessor, random_state, n_jobs, verbose
        As in `UMAP`.

    Attributes
    ----------
    embedding_ : float64 array of shape (n_rows, n_components)
        In the units of the metric, on its principal axes.
    n_connected_components_ : int
        Pieces of the graph. Each is mapped alone, and they are set side by side.
    stage_seconds_ : dict

    Examples
    --------
    >>> import unbend
    >>> X, sheet = unbend.datasets.swiss_roll(2000)
    >>> unbend.quality.unrolled(sheet, unbend.Isomap().fit_transform(X)) > 0.99
    True
    """

    _footprint = Footprint(25, 40, 40)
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **EMBEDDER_CONSTRAINTS,
        "n_landmarks": [at_least(2)],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 15,
        n_landmarks: int = N_LANDMARKS,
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
        self.n_landmarks = n_landmarks
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.nn_method = nn_method
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _bytes_per_row(self, n: int) -> int:
        landmarks = min(int(self.n_landmarks), n)
        return super()._bytes_per_row(n) + 4 * landmarks + _MDS_BYTES * landmarks**2 // n

    def _check_against(self, X: Array) -> None:
        if self.n_landmarks <= self.n_components:
            raise ValueError(
                f"n_landmarks ({self.n_landmarks}) must exceed n_components ({self.n_components})."
            )

    def _embed(self, job: Job) -> Array:
        with job.progress.stage("graph"):
            self._longest = longest_edge(job.lists.lengths)
            graph = length_graph(job.lists, self._longest, job.workers)
        shape = job.data.outline(), self.n_components, self.n_landmarks
        with job.progress.stage("layout", min(self.n_landmarks, len(graph))) as advance:
            self._triangulation, points = isomap(graph, *shape, job.rng, job.workers, advance)
        self.n_connected_components_ = len(self._triangulation.offsets)
        return job.data.space.distances(points)

    def _place(self, queries: Array, lists: Lists, engine: Engine) -> Array:
        lengths = np.minimum(lists.lengths, np.float32(self._longest))
        return self._data.space.distances(
            self._triangulation.place(lists.indices, lengths, engine.workers)
        )

    def _narrow(self, kept: Array) -> None:
        """Place new rows among these distinct rows only."""
        whole = self._triangulation
        self._triangulation = replace(
            whole, components=whole.components[kept], geodesics=whole.geodesics[kept]
        )

    def _entries(self) -> dict[str, Any]:
        entries = {f"isomap.{name}": value for name, value in vars(self._triangulation).items()}
        return entries | {"longest_edge": self._longest}

    def _restore(self, archive: Archive) -> None:
        (n, columns), count, array = self._points.shape, self.n_connected_components_, archive.array
        geodesics = array("isomap.geodesics", np.float32, (n, None), 0)
        self._triangulation = Triangulation(
            array("isomap.components", np.int32, (n,), 0, count - 1),
            geodesics,
            array("isomap.projections", np.float64, (count, columns, geodesics.shape[1])),
            array("isomap.offsets", np.float64, (count, columns)),
        )
        self._longest = archive.value("longest_edge", float, 0, 1e38)
