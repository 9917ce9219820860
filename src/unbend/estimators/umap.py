"""Uniform Manifold Approximation and Projection."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions

from unbend.estimators.inputs import SEARCH_CONSTRAINTS, as_map, as_matrix, at_least, find_lists
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.tiles import Tiles, tile
from unbend.layout import adam, sgd
from unbend.layout.curve import Curve, fit_ab
from unbend.neighbors.search import Distinct, distinct_rows
from unbend.runtime.jit import Array
from unbend.runtime.keys import generator, new_key
from unbend.runtime.progress import Progress
from unbend.runtime.threads import Workers, start_workers
from unbend.start.landmark import landmark_positions
from unbend.start.pca import pca_positions
from unbend.start.scale import scaled
from unbend.start.spectral import spectral_positions

MOST_COMPONENTS = 256  # the epoch is unrolled over the components, so compile time grows with them
_WARM_UP = 0.3  # of the epochs, for clusters to gather after a rough start


class UMAP(BaseEstimator):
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

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SEARCH_CONSTRAINTS,
        "n_neighbors": [at_least(2)],
        "n_components": [at_least(1, MOST_COMPONENTS)],
        "min_dist": [Interval(Real, 0, None, closed="left")],
        "spread": [Interval(Real, 1e-3, 1e3, closed="both")],
        "init": [StrOptions({"landmark", "spectral", "pca", "random"}), "array-like"],
        "n_epochs": [at_least(0), None],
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
        "verbose": ["verbose"],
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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Make the map of `X`, an array-like of shape (n_rows, n_features). `y` is ignored."""
        self._validate_params()
        X, rng, progress = as_matrix(X, self), generator(self.random_state), Progress(self.verbose)
        fuzzy = Fuzzy(self.local_connectivity, self.bandwidth, self.set_op_mix_ratio)
        given = None if isinstance(self.init, str) else as_map(self.init, len(X), self.n_components)
        a, b = self._curve()
        with start_workers(self.n_jobs) as workers:
            with progress.stage("input"):
                data = distinct_rows(X, self.metric, workers)
            with progress.stage("neighbors"):
                data, lists = find_lists(
                    data, self.n_neighbors - 1, self.nn_method, self.precomputed_knn, rng, workers
                )
            with progress.stage("graph"):
                graph = fuzzy.graph(lists, workers)
                tiles = tile(graph.starts, graph.targets, graph.weights, workers)
            settings = self._settings(a, b, len(graph))
            with progress.stage("start"):
                points, self.graph_ = workers.together(
                    lambda: self._start(given, data, graph, tiles, rng, workers),
                    lambda: graph.over_data(data),
                )
            with progress.stage("layout", settings.n_epochs) as advance:
                if self.optimizer == "adam":
                    points = adam.optimize(tiles, points, settings, new_key(rng), workers, advance)
                else:
                    points = sgd.optimize(graph, points, settings, new_key(rng), advance)
        if settings.n_epochs:
            points -= points[data.places].mean(axis=0, dtype=float)
        self.embedding_ = points[data.places]
        self.n_connected_components_ = int(graph.components.max()) + 1
        self.a_, self.b_, self.n_epochs_ = a, b, settings.n_epochs
        self.stage_seconds_ = progress.seconds
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Make the map of `X` and return a copy of it."""
        return self.fit(X, y).embedding_.copy()

    def _curve(self) -> tuple[float, float]:
        if (self.a is None) != (self.b is None):
            raise ValueError("Give both a and b, or neither.")
        if self.a is not None and self.b is not None:
            return float(self.a), float(self.b)
        if self.min_dist > self.spread:
            raise ValueError(f"min_dist ({self.min_dist}) must not exceed spread ({self.spread}).")
        return fit_ab(float(self.min_dist), float(self.spread))

    def _settings(self, a: float, b: float, n: int) -> adam.Settings:
        default_epochs = adam.default_epochs if self.optimizer == "adam" else sgd.default_epochs
        return adam.Settings(
            Curve.of(a, b, self.spread),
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

    def _start(
        self,
        given: Array | None,
        data: Distinct,
        graph: Graph,
        tiles: Tiles,
        rng: np.random.Generator,
        workers: Workers,
    ) -> Array:
        rows = data.index.rows
        if given is not None:
            points = given[data.firsts]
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
