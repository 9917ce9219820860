"""The exact UMAP as a scikit-learn estimator."""

from typing import Any

from unbend.estimators.base import FuzzyEmbedder
from unbend.methods import exact_umap
from unbend.model.fitted import FittedMap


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
    _settings = exact_umap.Settings
    __init__ = exact_umap.Settings.__init__

    def _attributes(self, fitted: FittedMap) -> dict[str, Any]:
        return {"loss_": fitted.report["loss"], "loss_history_": fitted.report["loss_history"]}
