"""Uniform Manifold Approximation and Projection."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from unbend.estimators.base import Embedder, Job
from unbend.estimators.inputs import (
    EMBEDDER_CONSTRAINTS,
    LARGEST_COORDINATE,
    as_map,
    at_least,
)
from unbend.estimators.stored import graph_entries, graph_from
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.tiles import Tiles, tile
from unbend.layout import adam, sgd
from unbend.layout.curve import Curve, fit_ab
from unbend.layout.place import Placer, balanced_unit
from unbend.neighbors.search import Lists
from unbend.runtime.archive import Archive
from unbend.runtime.jit import Array
from unbend.runtime.keys import new_key
from unbend.runtime.threads import Workers
from unbend.runtime.warn import warn
from unbend.start.landmark import landmark_positions
from unbend.start.pca import pca_positions
from unbend.start.scale import scaled
from unbend.start.spectral import spectral_positions

_WARM_UP = 0.3  # of the epochs, for clusters to gather after a rough start
# A new row starts beside its neighbours, so it needs fewer and smaller steps than a fit.
_PLACING_EPOCHS, _PLACING_RATE = 1 / 3, 1 / 8
# It is also an extra among rows already in balance: full repulsion would push it to their rim.
_PLACING_REPULSION = 0.8
_MOST_EPOCHS = 1_000_000


class UMAP(Embedder):
    """Map rows to a few dimensions so that neighbours stay neighbours.

    Parameters
    ----------
    n_neighbors : int, default=15
        The size of a neighbourhood, counting the row itself. Larger values favour the broad shape.
    n_components : int, default=2
        Dimensions of the map, at most 256.
    metric : {"euclidean", "cosine"}, default="euclidean"
    min_dist : float, default=0.1
        How closely points may pack. At most `spread`.
    spread : float, default=1.0
        The scale of the map.
    init : {"landmark", "spectral", "pca", "random"} or array, default="landmark"
        The start. An array of shape (n_rows, n_components) is centred and rescaled, unless
        `n_epochs` is 0.
    n_epochs : int, optional
        By default from 400 for small inputs down to 130 for large ones (500 and 200 with
        `optimizer="sgd"`). 0 returns the start.
    learning_rate : float, default=1.0
        Scales the size of the steps.
    repulsion_strength : float, default=1.0
        More keeps neighbours better and separates clusters less.
    negative_sample_rate : int, default=5
        Repelling pairs for each attracting one.
    local_connectivity : float, default=1.0
        How many neighbours of a row count as fully connected. It may be fractional.
    bandwidth : float, default=1.0
        A row's weights sum to `bandwidth * log2(n_neighbors)`.
    set_op_mix_ratio : float, default=1.0
        1 keeps an edge that either end lists; 0 only an edge that both do.
    a, b : float, optional
        The similarity curve `1 / (1 + a * d**(2 * b))`. By default it is fitted to `min_dist`
        and `spread`.
    optimizer : {"adam", "sgd"}, default="adam"
        "sgd" is the original edge-sampled optimiser: on one thread, and many times slower.
    nn_method : {"auto", "exact", "kd_tree", "brute_force", "approximate"}, default="auto"
        See `nearest_neighbors`.
    precomputed_knn : (indices, distances), Neighbors or sparse matrix, optional
        Neighbours to use in place of a search, with or without each row itself.
    random_state : int, RandomState, Generator or None, default=0
        A seed gives the same bits at any `n_jobs`. `None` draws a fresh one.
    n_jobs : int, default=-1
        Threads to use; -1 means all cores.
    verbose : bool, default=False
        Show a progress bar for each stage.

    Attributes
    ----------
    embedding_ : float32 array of shape (n_rows, n_components)
        The map. Equal rows have equal positions.
    graph_ : sparse matrix of shape (n_rows, n_rows)
        The symmetric fuzzy graph. A repeated row has one edge, to its first occurrence.
    n_connected_components_ : int
        Pieces of the neighbour graph. Distances between pieces in the map mean little.
    a_, b_ : float
        The curve that was used.
    n_epochs_ : int
        The epochs that were run.
    stage_seconds_ : dict
        The time that each stage of the fit took.

    Examples
    --------
    >>> import unbend
    >>> from sklearn.datasets import load_digits
    >>> unbend.UMAP().fit_transform(load_digits().data).shape
    (1797, 2)
    """

    _counts_self, _dtype = True, "float32"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **EMBEDDER_CONSTRAINTS,
        "n_neighbors": [at_least(2)],
        "min_dist": [Interval(Real, 0, None, closed="left")],
        "spread": [Interval(Real, 1e-3, 1e3, closed="both")],
        "init": [StrOptions({"landmark", "spectral", "pca", "random"}), "array-like"],
        "n_epochs": [at_least(0, _MOST_EPOCHS), None],
        "learning_rate": [Interval(Real, 0, 1e3, closed="right")],
        "repulsion_strength": [Interval(Real, 0, 1e6, closed="both")],
        "negative_sample_rate": [at_least(0)],
        "local_connectivity": [Interval(Real, 0, None, closed="left")],
        "bandwidth": [Interval(Real, 0, None, closed="neither")],
        "set_op_mix_ratio": [Interval(Real, 0, 1, closed="both")],
        "a": [Interval(Real, 0, 1e12, closed="right"), None],
        "b": [Interval(Real, 0, 100, closed="right"), None],
        "optimizer": [StrOptions({"adam", "sgd"})],
        "precomputed_knn": [object],
    }

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: str = "euclidean",
        *,
        min_dist: float = 0.1,
        spread: float = 1.0,
        init: Any = "landmark",
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        local_connectivity: float = 1.0,
        bandwidth: float = 1.0,
        set_op_mix_ratio: float = 1.0,
        a: float | None = None,
        b: float | None = None,
        optimizer: str = "adam",
        nn_method: str = "auto",
        precomputed_knn: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.min_dist = min_dist
        self.spread = spread
        self.init = init
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.local_connectivity = local_connectivity
        self.bandwidth = bandwidth
        self.set_op_mix_ratio = set_op_mix_ratio
        self.a = a
        self.b = b
        self.optimizer = optimizer
        self.nn_method = nn_method
        self.precomputed_knn = precomputed_knn
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_embedding(cls, X: Any, embedding: Any, **parameters: Any) -> Self:
        """Make a fitted model from a map that was made elsewhere, to place new rows in it.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The data that was mapped.
        embedding : array-like of shape (n_rows, n_components)
            Its coordinates, at any scale. They are kept, as float32. Equal rows all take the
            position of the first of them.
        **parameters
            For the constructor: at least the `metric` that the map was made with.

        Examples
        --------
        >>> import unbend
        >>> X, sheet = unbend.datasets.swiss_roll(1000)
        >>> model = unbend.UMAP.from_embedding(X[:900], sheet[:900])
        >>> model.transform(X[900:]).shape
        (100, 2)
        """
        embedding = as_map(embedding, "embedding")
        model = cls(**{"n_components": embedding.shape[1], **parameters})
        return model._fit(X, lambda job: model._adopt(job, embedding))

    def _check_against(self, X: Array) -> None:
        self._curve()
        if not isinstance(self.init, str):
            as_map(self.init, "init", (len(X), self.n_components))

    def _embed(self, job: Job) -> Array:
        graph, workers = self._connect(job), job.workers
        settings, key = self._settings(len(graph)), new_key(job.rng)
        with job.progress.stage("start"):
            tiles = tile(graph, workers)
            points, self.graph_ = workers.together(
                lambda: self._start(job, graph, tiles), lambda: graph.over_data(job.data)
            )
        with job.progress.stage("layout", settings.n_epochs) as advance:
            if self.optimizer == "adam":
                points = adam.optimize(tiles, points, settings, key, workers, advance)
            else:
                points = sgd.optimize(graph, points, settings, key, advance)
        if settings.n_epochs or isinstance(self.init, str):
            points -= points[job.data.places].mean(axis=0, dtype=float)
        return self._finish(job, graph, points, settings, unit=1.0)

    def _adopt(self, job: Job, embedding: Array) -> Array:
        embedding = as_map(embedding, "embedding", (len(job.data.places), self.n_components))
        if (embedding[job.data.firsts][job.data.places] != embedding).any():
            warn("Equal rows of X have different coordinates; all take those of the first.")
        graph, points = self._connect(job), embedding[job.data.firsts].astype(np.float32)
        self.graph_, settings = graph.over_data(job.data), self._settings(len(graph))
        unit = balanced_unit(graph, points, settings, job.rng)
        return self._finish(job, graph, points, settings, unit)

    def _connect(self, job: Job) -> Graph:
        options = self.local_connectivity, self.bandwidth, self.set_op_mix_ratio
        self._fuzzy = Fuzzy(*map(float, options))
        with job.progress.stage("graph"):
            return self._fuzzy.graph(job.lists, job.workers)

    def _finish(
        self, job: Job, graph: Graph, points: Array, settings: adam.Settings, unit: float
    ) -> Array:
        self.n_connected_components_ = int(graph.components.max()) + 1
        (self.a_, self.b_), self.n_epochs_ = self._curve(), settings.n_epochs
        placing = replace(
            settings,
            n_epochs=int(settings.n_epochs * _PLACING_EPOCHS),
            learning_rate=settings.learning_rate * _PLACING_RATE,
            repulsion_strength=settings.repulsion_strength * _PLACING_REPULSION,
            warm_up=0.0,
        )
        self._placer = Placer(points, unit, placing, int(new_key(job.rng)))
        return points

    def _place(self, queries: Array, lists: Lists, workers: Workers) -> Array:
        weights = self._fuzzy.directed(lists.lengths, workers)
        return self._placer.place(lists.indices, weights, workers)

    def _curve(self) -> tuple[float, float]:
        if (self.a is None) != (self.b is None):
            raise ValueError("Give both a and b, or neither.")
        if self.a is not None and self.b is not None:
            return float(self.a), float(self.b)
        if self.min_dist > self.spread:
            raise ValueError(f"min_dist ({self.min_dist}) must not exceed spread ({self.spread}).")
        return fit_ab(float(self.min_dist), float(self.spread))

    def _settings(self, n: int) -> adam.Settings:
        default_epochs = adam.default_epochs if self.optimizer == "adam" else sgd.default_epochs
        return adam.Settings(
            Curve.of(*self._curve(), self.spread),
            default_epochs(n) if self.n_epochs is None else int(self.n_epochs),
            float(self.learning_rate),
            float(self.repulsion_strength),
            int(self.negative_sample_rate),
            _WARM_UP if self._rough_start else 0.0,
        )

    @property
    def _rough_start(self) -> bool:
        """Whether the start piles up distant rows, which full repulsion at once would shatter."""
        return isinstance(self.init, str) and self.init in ("spectral", "random")

    def _start(self, job: Job, graph: Graph, tiles: Tiles) -> Array:
        rows, rng, workers = job.data.index.rows, job.rng, job.workers
        if not isinstance(self.init, str):
            points = as_map(self.init, "init")[job.data.firsts]
            if self.n_epochs == 0:
                return points.astype(np.float32)
        elif self.init == "random" or len(rows) == 1:
            points = rng.uniform(-1, 1, (len(rows), self.n_components))
        elif self.init == "pca":
            points = pca_positions(rows, self.n_components, rng)
        elif self.init == "spectral":
            points = spectral_positions(graph, rows, self.n_components, rng, workers)
        else:
            points = landmark_positions(graph, tiles, rows, self.n_components, rng, workers)
        return scaled(points, graph, rng, may_grow=not self._rough_start) * np.float32(self.spread)

    def _entries(self) -> dict[str, Any]:
        placer, settings = self._placer, self._placer.settings
        return graph_entries(self.graph_) | {
            "n_epochs": self.n_epochs_,
            "curve.a": self.a_,
            "curve.b": self.b_,
            "curve.spread": float(settings.curve.spread),
            "fuzzy.local_connectivity": self._fuzzy.local_connectivity,
            "fuzzy.bandwidth": self._fuzzy.bandwidth,
            "place.unit": placer.unit,
            "place.key": placer.key,
            "place.n_epochs": settings.n_epochs,
            "place.learning_rate": settings.learning_rate,
            "place.repulsion_strength": settings.repulsion_strength,
            "place.negative_sample_rate": settings.negative_sample_rate,
        }

    def _restore(self, archive: Archive) -> None:
        value = archive.value
        self.graph_ = graph_from(archive, len(self.embedding_))
        self.n_epochs_ = value("n_epochs", int, 0)
        self.a_, self.b_ = value("curve.a", float, 0, 1e30), value("curve.b", float, 0, 100)
        self._fuzzy = Fuzzy(
            value("fuzzy.local_connectivity", float, 0), value("fuzzy.bandwidth", float, 0)
        )
        settings = adam.Settings(
            Curve.of(self.a_, self.b_, value("curve.spread", float, 1e-4, 1e4)),
            value("place.n_epochs", int, 0, _MOST_EPOCHS),
            value("place.learning_rate", float, 0, 1e3),
            value("place.repulsion_strength", float, 0, 1e6),
            value("place.negative_sample_rate", int, 0, 2**31),
        )
        unit = value("place.unit", float, 0, LARGEST_COORDINATE)
        self._placer = Placer(self._points, unit, settings, value("place.key", int, 0, 2**64 - 1))
