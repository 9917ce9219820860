"""UMAP with its unsmoothed curve and a true gradient."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from unbend.engines.cpu import Engine
from unbend.estimators.base import Job
from unbend.estimators.footprint import Footprint
from unbend.estimators.fuzzy import FUZZY_CONSTRAINTS, MOST_EPOCHS, FuzzyEmbedder
from unbend.estimators.inputs import at_least
from unbend.graph.fuzzy import Fuzzy
from unbend.layout.adam import Settings
from unbend.layout.curve import ExactCurve
from unbend.layout.exact import Objective
from unbend.neighbors.precise import SPARE, rank_in_float64
from unbend.neighbors.search import NEEDS_EUCLIDEAN, Distinct, Lists
from unbend.runtime.archive import Archive
from unbend.runtime.jit import Array
from unbend.start.scale import scaled

_JITTER = 1e-6  # parts coincident points, whose forces have no direction
_PLACING_RATE = 2  # turns Adam's constant step into the first of the steps that place a new row


class ExactUMAP(FuzzyEmbedder):
    """UMAP without its approximations: exact neighbours, the unsmoothed curve, a stated loss.

    Parameters
    ----------
    n_neighbors : int, default=10
        The size of a neighbourhood, counting the row itself.
    n_components : int, default=2
    min_dist : float, default=0.0
        The curve is `exp(-max(0, d - min_dist))`.
    learning_rate : float, default=0.1
        Adam's step, which is constant.
    n_epochs : int, default=500
        Steps, each over all rows. 0 returns the start.
    negative_sample_rate : int, default=5
        Pairs without an edge that are sampled in an epoch, for each edge.
    repulsion_strength : float, default=1.0
    balance : bool, default=True
        Average the two parts of the loss, so that `negative_sample_rate` does not shift their
        balance. `False` sums them.
    init : {"landmark", "spectral", "pca", "random"} or array, default="landmark"
        "random" is uniform between 0 and 1, as in the original. An array is used at its own scale.
    knn_batch_size : int, optional
        The most rows whose neighbours are searched at once. By default it suits the cache, or the
        device's free memory. It does not change the result.
    precision : {"float32", "float64"}, default="float32"
        Of the distances that rank the neighbours in the fit. The layout is always float64.
    device : str, default="cpu"
        As in `UMAP`, except "mps", which has no float64.
    metric, metric_kwds, preprocessor, random_state, n_jobs, verbose
        As in `UMAP`.

    Attributes
    ----------
    embedding_ : float64 array of shape (n_rows, n_components)
    graph_ : sparse matrix of shape (n_rows, n_rows)
    loss_ : float
        The loss of `embedding_`, on a fresh sample of pairs.
    loss_history_ : array of shape (n_epochs,)
        The loss before each step.
    n_connected_components_ : int
    stage_seconds_ : dict

    Examples
    --------
    >>> import unbend
    >>> from sklearn.datasets import load_digits
    >>> model = unbend.ExactUMAP().fit(load_digits().data)
    >>> bool(model.loss_ < model.loss_history_[0])
    True
    """

    nn_method = "exact"
    _footprint = Footprint(62, 110, 0)
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **FUZZY_CONSTRAINTS,
        "n_epochs": [at_least(0, MOST_EPOCHS)],
        "balance": ["boolean"],
        "knn_batch_size": [at_least(1), None],
        "precision": [StrOptions({"float32", "float64"})],
    }

    def __init__(
        self,
        n_neighbors: int = 10,
        n_components: int = 2,
        *,
        min_dist: float = 0.0,
        learning_rate: float = 0.1,
        n_epochs: int = 500,
        negative_sample_rate: int = 5,
        repulsion_strength: float = 1.0,
        balance: bool = True,
        init: Any = "landmark",
        knn_batch_size: int | None = None,
        precision: str = "float32",
        metric: Any = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        device: str = "cpu",
        preprocessor: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.min_dist = min_dist
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.negative_sample_rate = negative_sample_rate
        self.repulsion_strength = repulsion_strength
        self.balance = balance
        self.init = init
        self.knn_batch_size = knn_batch_size
        self.precision = precision
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.device = device
        self.preprocessor = preprocessor
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.device == "mps":
            raise ValueError("ExactUMAP needs float64, which 'mps' lacks. Choose device='cpu'.")

    def _neighbors(
        self, X: Array, data: Distinct, n_others: int, rng: np.random.Generator, engine: Engine
    ) -> tuple[Distinct, Lists]:
        engine.batch_size = self.knn_batch_size
        if self.precision == "float32":
            return engine.search(data, n_others, self.nn_method, rng)
        if not data.euclidean:
            raise ValueError(f"precision='float64' {NEEDS_EUCLIDEAN}")
        data, shortlists = engine.search(data, n_others + SPARE, self.nn_method, rng)
        return data, rank_in_float64(X, data, shortlists, n_others, engine.workers)

    def _embed(self, job: Job) -> Array:
        graph, curve = self._connect(job, Fuzzy()), ExactCurve(float(self.min_dist))
        with job.progress.stage("start"):
            tiles, points = self._start(job, graph)
            if isinstance(self.init, str) and self.init != "random":
                points = scaled(points, graph, job.rng, self.init != "spectral").astype(float)
        rate, strength = int(self.negative_sample_rate), float(self.repulsion_strength)
        with job.progress.stage("layout", self.n_epochs) as advance:
            if self.n_epochs:
                points = points + job.rng.normal(0, _JITTER, points.shape)
            objective = Objective.of(tiles, len(graph), curve, rate, strength, self.balance)
            steps = int(self.n_epochs), float(self.learning_rate)
            points, losses = job.engine.descend(objective, points, *steps, job.rng, advance)
        if self.n_epochs:
            points -= points[job.data.places].mean(axis=0)
        self.loss_history_, self.loss_ = losses[:-1], float(losses[-1])
        push = objective.push_per_weight() / max(rate, 1)
        return self._finish(
            job, graph, points, Settings(curve, steps[0], _PLACING_RATE * steps[1], push, rate)
        )

    def _entries(self) -> dict[str, Any]:
        losses = {"loss": self.loss_, "loss_history": self.loss_history_}
        return super()._entries() | losses | {"curve.min_dist": self._placer.settings.curve[0]}

    def _restore_curve(self, archive: Archive) -> ExactCurve:
        self.loss_ = archive.value("loss", float)
        self.loss_history_ = archive.array("loss_history", np.float64, (None,))
        return ExactCurve(archive.value("curve.min_dist", float, 0, 1e3))
