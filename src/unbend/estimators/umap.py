"""Uniform Manifold Approximation and Projection."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from unbend.estimators.base import Job
from unbend.estimators.footprint import Footprint
from unbend.estimators.fuzzy import FUZZY_CONSTRAINTS, MOST_EPOCHS, FuzzyEmbedder
from unbend.estimators.habits import accepting_habits
from unbend.estimators.inputs import as_map, at_least, is_supplied
from unbend.graph import supervised
from unbend.graph.disconnection import connected
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.merged import merged
from unbend.graph.surroundings import Surroundings
from unbend.graph.tiles import Tiles
from unbend.layout import adam, sgd
from unbend.layout.copies import with_copies
from unbend.layout.curve import Curve, QuickCurve, fit_ab
from unbend.layout.density import Density, data_radii
from unbend.layout.islands import moored
from unbend.layout.levels import Gathering
from unbend.layout.place import balanced_unit
from unbend.neighbors.copies import Copies
from unbend.runtime.archive import Archive
from unbend.runtime.jit import Array
from unbend.runtime.keys import new_key
from unbend.runtime.progress import Advance
from unbend.runtime.warn import warn
from unbend.start.scale import scaled

# densMAP rearranges a map that has nearly settled, which takes more and larger steps. It also
# packs dense regions tightly, where more repulsion keeps the neighbours in order.
_DENSMAP_EPOCHS, _DENSMAP_RATE, _DENSMAP_REPULSION = 3, 2.0, 1.3
_WARM_UP = 0.3  # of the epochs, for clusters to gather after a rough start
# Clusters turn and drift at no cost, and would lose the start's broad shape. A spring this weak
# keeps it, and is no match for the edges that draw a torn cluster together. Beyond these rows it
# fades: there, it would hold clusters that the start laid over each other.
_TETHER, _TETHERED_ROWS = 0.0015, 30_000


class UMAP(FuzzyEmbedder):
    """Map rows to a few dimensions so that neighbours stay neighbours.

    umap-learn's tuning arguments, such as `low_memory`, are accepted and have no effect.

    Parameters
    ----------
    n_neighbors : int, default=15
        The size of a neighbourhood, counting the row itself. Larger values favour the broad shape.
    n_components : int, default=2
        Dimensions of the map, at most 256.
    metric : str or function, default="euclidean"
        Also "sqeuclidean", "cosine", "correlation", "manhattan", "chebyshev", "minkowski",
        "canberra", "braycurtis", "seuclidean", "mahalanobis", "hellinger", "haversine", "hamming",
        "jaccard", "dice", "precomputed", or a function of two rows that Numba can compile.
    metric_kwds : dict, optional
        As in SciPy: `p` and `w`, `V`, or `VI`. A function gets them as further arguments.
    min_dist : float, default=0.1
        How closely points may pack. At most `spread`.
    spread : float, default=1.0
        The scale of the map.
    init : {"landmark", "spectral", "pca", "random"} or array, default="landmark"
        The start. An array of shape (n_rows, n_components) is centred and rescaled, unless
        `n_epochs` is 0.
    n_epochs : int, optional
        By default from 290 for small inputs down to 72 for large ones, after their clusters have
        gathered on coarser graphs (500 and 200 with `optimizer="sgd"`). 0 returns the start.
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
    disconnection_distance : float, optional
        Neighbours this far or further get no edge. By default, those with nothing in common.
    target_metric : {"categorical", "l1", "l2", "manhattan", "euclidean"}, default="categorical"
        Whether `y` holds classes, or numbers to compare.
    target_weight : float, default=0.5
        From 0 to 1: how far `y` overrules the data. 0 ignores `y`.
    densmap : bool, default=False
        Make the map's local density follow the data's.
    dens_lambda, dens_frac, dens_var_shift : float, default=2.0, 0.3, 0.1
        The strength of that aim, the final share of the epochs that pursue it, and a floor under
        the variance of the map's radii.
    nn_method : {"auto", "exact", "kd_tree", "brute_force", "approximate"}, default="auto"
        See `nearest_neighbors`.
    precomputed_knn : (indices, distances), Neighbors or sparse matrix, optional
        Neighbours to use in place of a search, with or without each row itself.
    device : {"cpu", "cuda", "cuda:N", "mps", "torch"}, default="cpu"
        Any but "cpu" needs PyTorch. "torch" is that engine on CPU tensors, for testing it.
    preprocessor : TableEncoder or CountsPCA, optional
        From `unbend.preprocessing`. A copy of it, `preprocessor_`, is fitted first. It then
        prepares the rows for `transform` too, and `save` keeps it.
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

    _dtype = "float32"
    _footprint = Footprint(46, 28, 60)
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **FUZZY_CONSTRAINTS,
        "spread": [Interval(Real, 1e-3, 1e3, closed="both")],
        "n_epochs": [at_least(0, MOST_EPOCHS), None],
        "local_connectivity": [Interval(Real, 0, None, closed="left")],
        "bandwidth": [Interval(Real, 0, None, closed="neither")],
        "set_op_mix_ratio": [Interval(Real, 0, 1, closed="both")],
        "a": [Interval(Real, 0, 1e12, closed="right"), None],
        "b": [Interval(Real, 0, 100, closed="right"), None],
        "optimizer": [StrOptions({"adam", "sgd"}), None],
        "precomputed_knn": [object],
        "init": [StrOptions({"auto", "landmark", "spectral", "pca", "random"}), "array-like"],
        "disconnection_distance": [Interval(Real, 0, np.inf, closed="right"), None],
        "target_metric": [StrOptions({"categorical", *supervised.NORMS})],
        "target_weight": [Interval(Real, 0, 1, closed="both")],
        "densmap": ["boolean"],
        "dens_lambda": [Interval(Real, 0, 1e6, closed="both")],
        "dens_frac": [Interval(Real, 0, 1, closed="both")],
        "dens_var_shift": [Interval(Real, 0, None, closed="left")],
    }

    @accepting_habits
    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: Any = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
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
        optimizer: str | None = "adam",
        disconnection_distance: float | None = None,
        target_metric: str = "categorical",
        target_weight: float = 0.5,
        densmap: bool = False,
        dens_lambda: float = 2.0,
        dens_frac: float = 0.3,
        dens_var_shift: float = 0.1,
        nn_method: str = "auto",
        precomputed_knn: Any = None,
        device: str = "cpu",
        preprocessor: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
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
        self.disconnection_distance = disconnection_distance
        self.target_metric = target_metric
        self.target_weight = target_weight
        self.densmap = densmap
        self.dens_lambda = dens_lambda
        self.dens_frac = dens_frac
        self.dens_var_shift = dens_var_shift
        self.nn_method = nn_method
        self.precomputed_knn = precomputed_knn
        self.device = device
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    set_params = accepting_habits(FuzzyEmbedder.set_params)
    fit = accepting_habits(FuzzyEmbedder.fit)
    fit_transform = accepting_habits(FuzzyEmbedder.fit_transform)
    transform = accepting_habits(FuzzyEmbedder.transform)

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
        return model._fit(X, None, lambda job: model._adopt(job, embedding))

    def _validate_params(self) -> None:
        super()._validate_params()
        if (self.a is None) != (self.b is None):
            raise ValueError("Give both a and b, or neither.")
        if self.a is None and self.min_dist > self.spread:
            raise ValueError(f"min_dist ({self.min_dist}) must not exceed spread ({self.spread}).")
        if self.optimizer == "sgd" and self.device != "cpu":
            raise ValueError("optimizer='sgd' takes one step at a time, so it needs device='cpu'.")
        if self.densmap and (self.optimizer == "sgd" or self.device != "cpu"):
            raise ValueError("densmap=True needs optimizer='adam' and device='cpu'.")
        if self.disconnection_distance is not None and is_supplied(self.precomputed_knn):
            raise ValueError("With precomputed_knn, mark far neighbours as -1 to disconnect them.")

    def _embed(self, job: Job) -> Array:
        return self._lay_out(job, self._graph(job))

    def _lay_out(self, job: Job, graph: Graph) -> Array:
        """Map the rows. Near copies count as one of them, and remote ones are set apart."""
        copies, inner, mapped = self._copies(job), job, graph
        around = Surroundings(job.data, job.lists, copies, self.disconnection_distance)
        if copies is not None:
            lists = connected(copies.lists, job.data.space, self.disconnection_distance)
            mapped = merged(graph, copies, self._fuzzy.directed(lists.lengths, job.workers))
            inner = replace(job, data=copies.of(job.data))
        if self._moors:
            mapped = around.without_remote_edges(mapped, job.workers)
        labelled, points, settings = self._arrange(inner, mapped, around)
        if copies is not None:
            points = with_copies(points, copies, job.data, job.rng)
        if isinstance(self.init, str) or settings.n_epochs:
            points -= points[job.data.places].mean(axis=0, dtype=float)
        graph = labelled if mapped is graph else self._supervise(job, graph)[0]
        return self._finish(job, graph, points, settings)

    def _copies(self, job: Job) -> Copies | None:
        """Return the near copies to map as one row, unless that would lose most of the classes."""
        if job.copies is None or self.n_epochs == 0:
            return None
        if job.y is None or not self.target_weight or self.target_metric != "categorical":
            return job.copies
        own = supervised.classes_of(job.y, job.data)
        shared = supervised.classes_of(job.y, job.copies.of(job.data))[job.copies.groups]
        return job.copies if 2 * np.sum(shared >= 0) >= np.sum(own >= 0) else None

    @property
    def _moors(self) -> bool:
        """Whether islands are moved. In a start that the caller gave, they have their places."""
        return self.n_epochs != 0 and isinstance(self.init, str)

    def _arrange(
        self, job: Job, graph: Graph, around: Surroundings
    ) -> tuple[Graph, Array, adam.Settings]:
        """Return the graph as the labels change it, its map, and the settings that made that."""
        settings = self._settings(graph)
        density = self._density(graph) if self.densmap else None
        graph, classes = self._supervise(job, graph)
        with job.progress.stage("start"):
            tiles, points = self._start(job, graph)
            if not isinstance(self.init, str) and not settings.n_epochs:
                return graph, points.astype(np.float32), settings
            if classes is not None and isinstance(self.init, str):
                points = supervised.gathered(points, classes, self.target_weight)
            points = scaled(points, graph, job.rng, not self._rough) * np.float32(self.spread)
        with job.progress.stage("layout", settings.n_epochs) as advance:
            points = self._optimize(job, graph, tiles, points, settings, density, advance)
            if self._moors:
                points = moored(points, graph, around, float(self.spread), job.workers)
        return graph, points, settings

    def _optimize(
        self,
        job: Job,
        graph: Graph,
        tiles: Tiles,
        points: Array,
        settings: adam.Settings,
        density: Density | None,
        advance: Advance,
    ) -> Array:
        key, quick = new_key(job.rng), replace(settings, curve=QuickCurve(*self._curve()))
        if self.optimizer == "sgd":
            return sgd.optimize(graph, points, self._curve(), settings, key, advance)
        if density:
            return adam.optimize(tiles, points, points, quick, key, job.workers, advance, density)
        start = points
        if settings.n_epochs and self._gathers:
            gather = Gathering(
                quick, self.init == "random", job.engine.optimize, job.rng, job.workers
            )
            points = gather(graph, tiles, start)
        return job.engine.optimize(tiles, points, start, quick, key, advance)

    @property
    def _gathers(self) -> bool:
        """Whether a coarser graph is laid out first. A start that the caller gave is respected."""
        return self.optimizer != "sgd" and not self.densmap and isinstance(self.init, str)

    @property
    def _rough(self) -> bool:
        """Whether the start piles up distant rows, so that its broad shape means nothing."""
        return isinstance(self.init, str) and self.init in ("spectral", "random")

    def _density(self, graph: Graph) -> Density:
        return Density(data_radii(graph), self.dens_lambda, self.dens_frac, self.dens_var_shift)

    def _supervise(self, job: Job, graph: Graph) -> tuple[Graph, Array | None]:
        """Return the graph as the labels change it, and the classes if there are any."""
        if job.y is None or not self.target_weight:
            return graph, None
        if self.target_metric != "categorical":
            how = supervised.NORMS[self.target_metric], self.target_weight, job.rng
            return supervised.by_values(graph, job.y, job.data, *how), None
        classes = supervised.classes_of(job.y, job.data)
        if classes.max() < 0:
            return graph, None
        return supervised.by_classes(graph, classes, self.target_weight), classes

    def _adopt(self, job: Job, embedding: Array) -> Array:
        embedding = as_map(embedding, "embedding", (len(job.data.places), self.n_components))
        if (embedding[job.data.firsts][job.data.places] != embedding).any():
            warn("Equal rows of X have different coordinates; all take those of the first.")
        graph = self._graph(job)
        settings = self._settings(graph)
        points = embedding[job.data.firsts].astype(np.float32)
        unit = balanced_unit(graph, points, self._curve(), settings, job.rng)
        return self._finish(job, graph, points, settings, unit)

    def _graph(self, job: Job) -> Graph:
        options = self.local_connectivity, self.bandwidth, self.set_op_mix_ratio
        return self._connect(job, Fuzzy(*map(float, options)), self.disconnection_distance)

    def _curve(self) -> Curve:
        return Curve.of(self.a_, self.b_, self.spread)

    def _settings(self, graph: Graph) -> adam.Settings:
        """Fill in the parameters that were left open."""
        if self.a is None or self.b is None:
            self.a_, self.b_ = fit_ab(float(self.min_dist), float(self.spread))
        else:
            self.a_, self.b_ = float(self.a), float(self.b)
        n, default_epochs = len(graph), (adam if self.optimizer != "sgd" else sgd).default_epochs
        usual = default_epochs(n) * (_DENSMAP_EPOCHS if self.densmap else 1)
        usual = adam.gathered_epochs(n) if self._gathers else usual
        self.n_epochs_ = usual if self.n_epochs is None else int(self.n_epochs)
        return adam.Settings(
            self._curve(),
            self.n_epochs_,
            float(self.learning_rate) * (_DENSMAP_RATE if self.densmap else 1),
            float(self.repulsion_strength) * (_DENSMAP_REPULSION if self.densmap else 1),
            int(self.negative_sample_rate),
            _WARM_UP if self._rough else 0.0,
            0.0 if self._rough or not self._gathers else _TETHER * min(_TETHERED_ROWS / n, 1),
        )

    def _narrow(self, kept: Array) -> None:
        """Place new rows among these distinct rows only."""
        self._placer = replace(self._placer, points=self._placer.points[kept])

    def _entries(self) -> dict[str, Any]:
        return super()._entries() | {
            "n_epochs": self.n_epochs_,
            "curve.a": self.a_,
            "curve.b": self.b_,
            "curve.spread": float(self._placer.settings.curve.spread),
        }

    def _restore_curve(self, archive: Archive) -> Curve:
        self.n_epochs_ = archive.value("n_epochs", int, 0)
        self.a_ = archive.value("curve.a", float, 0, 1e30)
        self.b_ = archive.value("curve.b", float, 0, 100)
        spread = archive.value("curve.spread", float, 1e-4, 1e4)
        return Curve.of(self.a_, self.b_, spread)
