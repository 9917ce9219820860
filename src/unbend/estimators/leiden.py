"""Leiden clustering as a scikit-learn estimator."""

import copy
from typing import Any, Self

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from unbend.backends.choose import start_backend
from unbend.clustering.leiden import RESOLUTION
from unbend.clustering.stability import DRAWS
from unbend.data.checks import as_matrix
from unbend.data.footprint import check_size, stored_bytes
from unbend.estimators.base import Embedder
from unbend.estimators.inputs import validated
from unbend.methods.clusters import clusters_of, neighbors_of, predicted
from unbend.methods.umap_settings import UmapSettings
from unbend.runtime.arrays import Array
from unbend.runtime.rules import whole
from unbend.stages.neighbors import SEARCH_RULES, find_neighbors
from unbend.stages.run import start_run

_RULES = {"resolution": RESOLUTION, "n_neighbors": whole(2), **SEARCH_RULES}


class Leiden(ClusterMixin, BaseEstimator):
    """Find clusters in the neighbour graph, and never in a picture (Traag et al. 2019).

    Parameters
    ----------
    resolution : float, default=1.0
        Larger values give more and smaller clusters.
    n_neighbors, metric, metric_kwds, nn_method, random_state, n_jobs
        As in `UMAP`.

    Attributes
    ----------
    labels_ : int32 array of shape (n_rows,)
        Each row's cluster, numbered from the largest. Every cluster is connected in the graph.
    n_clusters_ : int

    Examples
    --------
    >>> import unbend
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(300, 20, centers=4, random_state=0)
    >>> unbend.Leiden().fit(X).n_clusters_
    4
    """

    def __init__(
        self,
        resolution: float = 1.0,
        *,
        n_neighbors: int = 15,
        metric: Any = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        nn_method: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.resolution = resolution
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.nn_method = nn_method
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features), or a fitted model
            A model, such as a `UMAP`, lends its rows, metric, preparation and neighbours. Labels
            that it was fitted with play no part.
        y : ignored
        """
        for name, value in self.get_params().items():
            _RULES[name].check(name, value)
        columns = X if isinstance(X, Embedder) else copy.copy(self)  # which knows their names
        with start_run(self.random_state, self.n_jobs) as run:
            if isinstance(X, Embedder):
                neighbors = neighbors_of(X.get_map(), run)
            else:
                X, k = validated(X, columns, reset=True), int(self.n_neighbors) - 1
                check_size(
                    X.shape, stored_bytes(X, self.metric), UmapSettings.footprint.per_row(k, 1)
                )
                search = {
                    name: getattr(self, name) for name in ("metric", "metric_kwds", "nn_method")
                }
                neighbors = find_neighbors(X, k, run, **search)
            clusters = clusters_of(neighbors, float(self.resolution), run)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(
            {name: x for name, x in vars(columns).items() if name.endswith("_in_")}
        )
        self._clusters, self._data = clusters, neighbors.data
        self._n_voters = max(1, neighbors.lists.indices.shape[1])
        self._preprocessor = X.preprocessor_ if isinstance(X, Embedder) else None
        self.labels_ = clusters.of_rows()
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self

    def predict(self, X: Any) -> Array:
        """Give new rows the commonest cluster of their neighbours, or -1 if they have none.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        """
        check_is_fitted(self)
        preprocessor = self._preprocessor
        X = (
            as_matrix(preprocessor.transform(X))
            if preprocessor
            else validated(X, self, reset=False)
        )
        with start_backend("cpu", self.n_jobs) as backend:
            return predicted(self._data, self._clusters.of_rows(), self._n_voters, X, backend)

    def coarse_labels(self) -> Array:
        """Return labels at a fifth of the resolution. Each of these clusters joins whole ones."""
        check_is_fitted(self)
        return self._clusters.level(False, self.n_jobs).of_rows()

    def fine_labels(self) -> Array:
        """Return labels at five times the resolution. Each of these clusters lies within one."""
        check_is_fitted(self)
        return self._clusters.level(True, self.n_jobs).of_rows()

    def stability(self, n_draws: int = DRAWS) -> Array:
        """Say for each cluster, from 0 to 1, how well it comes back in a random 80% of the rows.

        Above 0.8 it is a real group. Below 0.6 its borders are arbitrary: it is a slice of a
        continuum, or of noise.

        Parameters
        ----------
        n_draws : int, default=10
            Each takes about as long as the clustering did.
        """
        check_is_fitted(self)
        whole(1).check("n_draws", n_draws)
        return self._clusters.stability(int(n_draws), self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.metric == "precomputed"
        return tags
