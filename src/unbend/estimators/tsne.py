"""t-SNE as a scikit-learn estimator."""

from typing import Any

from unbend.estimators.base import FuzzyEmbedder
from unbend.methods import tsne
from unbend.model.fitted import FittedMap


class TSNE(FuzzyEmbedder):
    """t-SNE, which keeps more of each row's nearest neighbours than UMAP does.

    Parameters
    ----------
    n_components : {1, 2, 3}, default=2
    perplexity : float, default=30.0
        About how many neighbours each row attends to.
    exaggeration : float, optional
        A factor on the attraction, as in openTSNE. At 4, clusters stand apart as in a UMAP.
    anchor_strength : float, default=0.0
        A pull towards the start's broad layout. 1 keeps much of it, and most neighbours too.
    init : {"landmark", "pca", "spectral", "random"} or array, default="landmark"
        Only the shape of an array counts, not its scale.
    early_exaggeration : float or "auto", default="auto"
        The factor in the first quarter of the steps. "auto" is 12 after an array. The other starts
        need none, since their clusters gather on coarser graphs.
    max_iter : int, optional
        The number of steps. By default it falls from 800 to 300 as the rows grow.
    learning_rate : float or "auto", default="auto"
        A number scales the steps by its ratio to scikit-learn's "auto", but at most by 1.5.
    method : {"barnes_hut", "exact"}, default="barnes_hut"
        "exact" weighs and repels every pair of rows, in quadratic time and memory.
    angle : float, default=0.5
        The apparent size below which a group of rows repels as one. 0.5 errs by under 1%.
    n_neighbors : int, optional
        How many other rows may attract a row. The default is `3 * perplexity + 1`.
    metric_params : dict, optional
        scikit-learn's name for `metric_kwds`.
    n_iter_without_progress, min_grad_norm
        Accepted, but without effect: the steps shrink on a schedule, so all of them are taken.
    metric, metric_kwds, nn_method, preprocessor, random_state, n_jobs, verbose
        As in `UMAP`.

    Attributes
    ----------
    embedding_ : float32 array of shape (n_rows, n_components)
    kl_divergence_ : float
        Of `embedding_`, over the distinct rows and without exaggeration.
    graph_ : sparse matrix of shape (n_rows, n_rows)
        The joint probabilities, times the number of distinct rows.
    n_iter_ : int
    n_connected_components_ : int
    stage_seconds_ : dict

    Examples
    --------
    >>> import unbend
    >>> from sklearn.datasets import load_digits
    >>> model = unbend.TSNE().fit(load_digits().data)
    >>> bool(model.kl_divergence_ < 0.8)
    True
    """

    _dtype = "float32"
    _settings = tsne.Settings
    __init__ = tsne.Settings.__init__

    def _attributes(self, fitted: FittedMap) -> dict[str, Any]:
        return {"kl_divergence_": fitted.report["divergence"], "n_iter_": fitted.report["n_epochs"]}
