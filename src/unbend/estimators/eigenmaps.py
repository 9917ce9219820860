"""Laplacian eigenmaps."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from unbend.engines.cpu import Engine
from unbend.estimators.base import Embedder, Job
from unbend.estimators.footprint import Footprint
from unbend.estimators.inputs import EMBEDDER_CONSTRAINTS, at_least
from unbend.estimators.stored import graph_entries, graph_from
from unbend.graph.export import FittedWeights, Weights
from unbend.graph.gaussian import gaussian_graph, sigmas_of
from unbend.layout.eigenmap import Eigenmap, eigenmap
from unbend.neighbors.search import Lists
from unbend.runtime.archive import Archive
from unbend.runtime.jit import Array


class LaplacianEigenmaps(Embedder):
    """Map rows by the smoothest functions on their neighbour graph.

    Parameters
    ----------
    n_components : int, default=2
    n_neighbors : int, default=30
        Other rows that each row lists. An edge exists where either end lists the other.
    bandwidth_neighbor : int, default=18
        An edge weighs `exp(-d**2 / (s_i * s_j))`, where `s` is a row's distance to this neighbour,
        or to its last if `n_neighbors` is smaller.
    skip_harmonics : bool, default=False
        Pass over eigenvectors that are functions of earlier ones, as on a long strip.
    degree_scaling : bool, default=True
        Divide the eigenvectors of the normalised Laplacian by the root of each row's degree, as
        Belkin and Niyogi's problem asks. `False` returns them as they are.
    metric, metric_kwds, nn_method, preprocessor, random_state, n_jobs, verbose
        As in `UMAP`.

    Attributes
    ----------
    embedding_ : float64 array of shape (n_rows, n_components)
    eigenvalues_ : array of shape (n_components,)
        Those of the columns, ascending. If the graph is in pieces, those of the largest.
    affinity_matrix_ : sparse matrix of shape (n_rows, n_rows)
        The weights. A repeated row has one edge, to its first occurrence.
    n_connected_components_ : int
        Pieces of the graph. Each is mapped alone, and they are set side by side.
    stage_seconds_ : dict

    Examples
    --------
    >>> import unbend
    >>> X, sheet = unbend.datasets.swiss_roll(2000)
    >>> unbend.LaplacianEigenmaps(skip_harmonics=True).fit_transform(X).shape
    (2000, 2)
    """

    _footprint = Footprint(60, 35, 380)
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **EMBEDDER_CONSTRAINTS,
        "bandwidth_neighbor": [at_least(1)],
        "skip_harmonics": ["boolean"],
        "degree_scaling": ["boolean"],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 30,
        bandwidth_neighbor: int = 18,
        skip_harmonics: bool = False,
        degree_scaling: bool = True,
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
        self.bandwidth_neighbor = bandwidth_neighbor
        self.skip_harmonics = skip_harmonics
        self.degree_scaling = degree_scaling
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.nn_method = nn_method
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def affinity_matrix_(self) -> sp.csr_matrix:
        """The Gaussian weights between the training rows, made on first use."""
        check_is_fitted(self)
        return self._weights.matrix

    def _embed(self, job: Job) -> Array:
        self._bandwidth_neighbor = int(self.bandwidth_neighbor)
        with job.progress.stage("graph"):
            self._sigmas = sigmas_of(job.lists.lengths, self._bandwidth_neighbor)
            graph = gaussian_graph(job.lists, self._sigmas, job.workers)
        with job.progress.stage("layout"):
            shape = job.lists.indices, job.data.outline(), self.n_components
            self._map = eigenmap(
                graph, *shape, self.skip_harmonics, self.degree_scaling, job.rng, job.workers
            )
        self._weights: Weights = FittedWeights.of(graph, job.data)
        self._describe()
        return self._map.points()

    def _describe(self) -> None:
        self.n_connected_components_ = len(self._map.centres)
        self.eigenvalues_ = self._map.eigenvalues[np.bincount(self._map.pieces).argmax()].copy()

    def _place(self, queries: Array, lists: Lists, engine: Engine) -> Array:
        own = sigmas_of(lists.lengths, self._bandwidth_neighbor)
        return self._map.extend(lists.indices, lists.lengths, own, self._sigmas)

    def _narrow(self, kept: Array) -> None:
        """Place new rows among these distinct rows only."""
        whole, self._sigmas = self._map, self._sigmas[kept]
        stretches = None if whole.stretches is None else whole.stretches[kept]
        self._map = replace(
            whole, functions=whole.functions[kept], stretches=stretches, pieces=whole.pieces[kept]
        )
        self._describe()

    def _entries(self) -> dict[str, Any]:
        entries = {f"eigenmap.{name}": value for name, value in vars(self._map).items()}
        bandwidth = {"sigmas": self._sigmas, "bandwidth_neighbor": self._bandwidth_neighbor}
        return entries | bandwidth | graph_entries(self._weights)

    def _restore(self, archive: Archive) -> None:
        (n, columns), count, array = self._points.shape, self.n_connected_components_, archive.array
        stretched = archive.value("eigenmap.stretches", object) is not None
        self._map = Eigenmap(
            array("eigenmap.functions", np.float64, (n, columns)),
            array("eigenmap.stretches", np.float64, (n,), 0) if stretched else None,
            array("eigenmap.pieces", np.int32, (n,), 0, count - 1),
            array("eigenmap.centres", np.float64, (count, columns)),
            array("eigenmap.eigenvalues", np.float64, (count, columns), 0),
        )
        self._sigmas = array("sigmas", np.float32, (n,), 1e-30)
        self._bandwidth_neighbor = archive.value("bandwidth_neighbor", int, 1)
        self._weights = graph_from(archive, len(self.embedding_))
        self._describe()
