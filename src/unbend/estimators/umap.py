"""UMAP as a scikit-learn estimator."""

from typing import Any, Self

from unbend.data.checks import as_map, as_matrix
from unbend.estimators.base import FuzzyEmbedder
from unbend.estimators.ignored_arguments import ignoring_tuning_arguments
from unbend.methods import combining, umap
from unbend.methods.updating import update
from unbend.model.fitted import FittedMap
from unbend.runtime.rules import FLAG
from unbend.runtime.threads import start_workers

_RADII = {"rad_orig_": "radii.data", "rad_emb_": "radii.map"}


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
    output_dens : bool, default=False
        Also measure each row's local radius. `fit_transform` then returns the map, `rad_orig_`
        and `rad_emb_`.
    anchor_strength : float, default=0.0
        A pull towards the start's broad layout. 1 keeps much of it, and most neighbours too.
    pins : array of shape (n_rows, n_components), optional
        Positions that chosen rows keep. Free rows hold NaN.
    pin_strength : float or array of shape (n_rows,), optional
        Only draw those rows towards their pins. At 1, a pin pulls as all of a row's edges do.
    nn_method : {"auto", "exact", "kd_tree", "brute_force", "approximate"}, default="auto"
        See `nearest_neighbors`.
    precomputed_knn : (indices, distances), Neighbors or sparse matrix, optional
        Neighbours to use in place of a search, with or without each row itself.
    callback : function, optional
        It is called with the count of epochs so far and the rows' positions, which are not yet
        centred. Islands and near copies get their own places only afterwards. It is not saved.
    callback_epochs : int or list of int, default=10
        Call it after every so many epochs, or after those that are listed.
    device : {"cpu", "cuda", "cuda:N", "mps", "torch"}, default="cpu"
        Any but "cpu" needs PyTorch. "torch" is that back end on CPU tensors, for testing it.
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
    rad_orig_, rad_emb_ : float32 array of shape (n_rows,)
        With `output_dens`, the logarithm of each row's mean squared distance to its neighbours,
        in the data and in the map.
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

    _settings, _dtype = umap.Settings, "float32"

    __init__ = ignoring_tuning_arguments(umap.Settings.__init__)
    set_params = ignoring_tuning_arguments(FuzzyEmbedder.set_params)
    fit = ignoring_tuning_arguments(FuzzyEmbedder.fit)
    transform = ignoring_tuning_arguments(FuzzyEmbedder.transform)

    @ignoring_tuning_arguments
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Make the map of `X`, and return a copy of `embedding_`, or three under `output_dens`.

        Parameters
        ----------
        X, y
            As in `fit`.
        """
        names = (
            ["embedding_", *_RADII]
            if self.fit(X, y).get_params()["output_dens"]
            else ["embedding_"]
        )
        first, *radii = (getattr(self, name).copy() for name in names)
        return (first, *radii) if radii else first

    @ignoring_tuning_arguments
    def update(self, X: Any, y: Any = None, *, pin: bool = False) -> Self:
        """Add rows to the map, after those that it has. If that fails, the model stays as it was.

        Unlike with `transform`, a new kind of row gets a place of its own. Old rows stay close to
        their positions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features)
            Under `metric="precomputed"`, their distances to the old rows and then to each other.
        y : array-like of shape (n_new,), optional
            Their labels. It may also hold those of all rows, old and new.
        pin : bool, default=False
            Keep every old row's position, bit for bit.
        """
        FLAG.check("pin", pin)
        fitted, running = self._map, {"n_jobs": self.n_jobs, "device": self.device}
        X = as_matrix(X) if fitted.data.space.metric.name == "precomputed" else self._new_rows(X)
        if fitted.preparation is not None:
            with start_workers(self.n_jobs) as workers:
                X = fitted.preparation(X, workers)
        return self.set_map(update(fitted, X, y, bool(pin), **running))

    def __mul__(self, other: "UMAP") -> Self:
        """Map rows that two models share, with those close that are close in both."""
        return self._combined(other, combining.intersection)

    def __add__(self, other: "UMAP") -> Self:
        """Map rows that two models share, with those close that are close in either."""
        return self._combined(other, combining.union)

    def __sub__(self, other: "UMAP") -> Self:
        """Map rows that two models share, with those close that are close only in the first."""
        return self._combined(other, combining.difference)

    def _combined(self, other: Any, operation: Any) -> Any:
        if not isinstance(other, UMAP):
            return NotImplemented
        running = {"n_jobs": self.n_jobs, "device": self.device}
        fitted = combining.combined(self._map, other.get_map(), operation, **running)
        return UMAP(**fitted.parameters).set_map(fitted)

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
        return model._fit(X, embedding, umap.adopt)

    def _attributes(self, fitted: FittedMap) -> dict[str, Any]:
        report, places = fitted.report, fitted.data.places
        radii = {name: report[entry][places] for name, entry in _RADII.items() if entry in report}
        return radii | {
            "a_": report["curve.a"],
            "b_": report["curve.b"],
            "n_epochs_": report["n_epochs"],
        }
