"""Landmark Isomap as a scikit-learn estimator."""

from unbend.estimators.base import Embedder
from unbend.methods import isomap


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

    _settings = isomap.Settings
    __init__ = isomap.Settings.__init__
