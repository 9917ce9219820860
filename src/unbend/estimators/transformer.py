"""The neighbour search as a scikit-learn transformer."""

from numbers import Integral
from typing import Any, Self

import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from unbend.estimators.inputs import validated
from unbend.methods.standalone import as_graph, nearest_neighbors


class NeighborsTransformer(TransformerMixin, BaseEstimator):
    """Turn rows into a sparse graph of distances, as scikit-learn's `KNeighborsTransformer` does.

    It suits `scanpy.pp.neighbors(transformer=...)`, and estimators with `metric="precomputed"`.

    Parameters
    ----------
    n_neighbors : int, default=15
        Each row of the result has one entry more than this: a training row comes first itself.
    metric, metric_kwds, nn_method, device, random_state, n_jobs
        As in `nearest_neighbors`.

    Attributes
    ----------
    neighbors_ : Neighbors
        Those of the training rows.
    """

    def __init__(
        self,
        n_neighbors: int = 15,
        *,
        metric: Any = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        nn_method: str = "auto",
        device: str = "cpu",
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.nn_method = nn_method
        self.device = device
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : ignored
        """
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        X = validated(X, self, reset=True)
        self.neighbors_ = nearest_neighbors(
            X, **self.get_params() | {"n_neighbors": self.n_neighbors + 1}
        )
        return self

    def fit_transform(self, X: Any, y: Any = None) -> sp.csr_matrix:
        """Return the graph of `X` on itself.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : ignored
        """
        return as_graph(self.fit(X).neighbors_, len(self.neighbors_.indices))

    def transform(self, X: Any) -> sp.csr_matrix:
        """Return the distances from the rows of `X` to their nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        """
        check_is_fitted(self)
        found = self.neighbors_.query(validated(X, self, reset=False), n_jobs=self.n_jobs)
        return as_graph(found, len(self.neighbors_.indices))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.metric == "precomputed"
        return tags
