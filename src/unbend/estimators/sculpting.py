"""Manifold Sculpting as a scikit-learn estimator."""

from typing import Any

from unbend.estimators.base import Embedder
from unbend.methods import sculpting
from unbend.model.fitted import FittedMap


class ManifoldSculpting(Embedder):
    """Flatten a sheet by degrees, keeping the distances and angles between neighbours.

    Parameters
    ----------
    n_components : int, default=2
    n_neighbors : int, default=20
        Other rows whose relations to a row are kept. Too few let the sheet fold; too many cut
        across its folds.
    squishing_rate : float, default=0.99
        The factor by which the dimensions to remove shrink in each iteration.
    n_init : int, default=1
        Runs from the same start along different random paths, in parallel. The best is kept.
    max_iter : int, default=5000
    patience : int, default=50
        Once the dimensions to remove are below 1% of their size, a run stops when its error has
        not fallen by 0.1% for this many iterations.
    init : {"geodesic", "pca"} or array, default="geodesic"
        "geodesic" refines landmark Isomap. "pca" is the original algorithm, which often stays
        folded. Of an array with a row for each row of `X`, the first `n_components` columns are
        refined and the others squished.
    metric, metric_kwds
        One that reduces to Euclidean. Under "cosine", the rows are sculpted at unit length.
    nn_method, preprocessor, random_state, n_jobs, verbose
        As in `UMAP`.

    Attributes
    ----------
    embedding_ : float64 array of shape (n_rows, n_components)
        In the units of `X`.
    error_history_ : array of shape (n_iter_,)
        The mean error of a row after each iteration of the best run.
    n_iter_ : int
    converged_ : bool
        Whether the best run stopped before `max_iter`.
    final_errors_ : array of shape (n_init,)
        The error of each run's map. A folded map has a much larger one.
    n_connected_components_ : int
        Pieces of the neighbour graph, which are set side by side.
    stage_seconds_ : dict

    Examples
    --------
    >>> import unbend
    >>> X, sheet = unbend.datasets.s_curve()
    >>> unbend.ManifoldSculpting().fit(X).converged_
    True
    """

    _settings = sculpting.Settings
    __init__ = sculpting.Settings.__init__

    def _attributes(self, fitted: FittedMap) -> dict[str, Any]:
        return {
            "error_history_": fitted.report["error_history"],
            "n_iter_": len(fitted.report["error_history"]),
            "final_errors_": fitted.report["final_errors"],
            "converged_": fitted.report["converged"],
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
