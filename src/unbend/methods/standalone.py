"""Stages of the estimators that are useful alone: the neighbour search and the landmark start."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.backends.choose import start_backend
from unbend.backends.cpu import CpuBackend
from unbend.data.checks import as_matrix
from unbend.data.footprint import SEARCH, check_size, stored_bytes
from unbend.graph.edges import list_matrix
from unbend.graph.fuzzy import Fuzzy
from unbend.index.precomputed.neighbors import precomputed_lists
from unbend.index.rows import IndexedRows
from unbend.index.search import put_self_first, search
from unbend.index.storing import store_rows, warn_if_few
from unbend.runtime.arrays import Array
from unbend.runtime.rules import checked, whole
from unbend.runtime.seeds import generator
from unbend.runtime.threads import start_workers
from unbend.runtime.warn import warn
from unbend.stages.neighbors import SEARCH_RULES
from unbend.start.landmark import N_LANDMARKS, landmark_positions
from unbend.start.scale import scaled


@dataclass(frozen=True, eq=False)
class Neighbors:
    """The result of `nearest_neighbors`.

    Attributes
    ----------
    indices : int32 array of shape (n_rows, n_neighbors)
        Row numbers in the searched data, nearest first.
    distances : float64 array of shape (n_rows, n_neighbors)
        The distances to those rows.
    """

    indices: Array
    distances: Array
    _data: IndexedRows = field(repr=False)
    _device: str = field(repr=False)
    _columns: list[Any] = field(repr=False)  # their names, if the data was a frame
    _tuned_to: int = field(repr=False)  # the neighbours of the first search

    def query(self, X: Any, n_neighbors: int | None = None, n_jobs: int | None = -1) -> "Neighbors":
        """Find the nearest rows of the searched data for new rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
        n_neighbors : int, optional
            By default, as many as in the first search.
        n_jobs : int, default=-1
            Threads to use; -1 means all cores.

        Returns
        -------
        Neighbors
            A row's result does not depend on the other rows of `X`.
        """
        columns = list(getattr(X, "columns", self._columns))
        if self._columns and columns != self._columns:
            raise ValueError(f"X has the columns {columns}, but the index has {self._columns}.")
        data, X = self._data, as_matrix(X, device=self._device)
        k = self.indices.shape[1] if n_neighbors is None else n_neighbors
        if not isinstance(k, int | np.integer) or not 1 <= k <= len(data.places):
            raise ValueError(f"n_neighbors must be from 1 to {len(data.places)}, but is {k}.")
        k = int(k)
        with start_backend(self._device, n_jobs) as backend:
            queries = data.space.rows(X, backend.workers)
            wider = replace(data, index=data.index.widened(k / self._tuned_to))
            indices, squared = backend.query(wider, queries, min(k, len(data)))
        indices, lengths = data.with_repeats(indices, data.space.lengths(squared), k)
        return replace(self, indices=indices, distances=data.space.distances(lengths))


def as_graph(found: Neighbors, columns: int, skip: int = 0) -> sp.csr_matrix:
    """Return lists as a sparse matrix in the order of distance, without their first `skip`."""
    indices, distances = found.indices[:, skip:], found.distances[:, skip:]
    return sp.csr_matrix(list_matrix(indices, distances, columns))


@checked(n_neighbors=whole(1), **SEARCH_RULES)
def nearest_neighbors(
    X: Any,
    n_neighbors: int = 15,
    *,
    metric: Any = "euclidean",
    metric_kwds: dict[str, Any] | None = None,
    nn_method: str = "auto",
    device: str = "cpu",
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Neighbors:
    """Find each row's nearest rows. The row itself comes first.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    n_neighbors : int, default=15
        How many to find, counting the row itself.
    metric, metric_kwds
        As in `UMAP`.
    nn_method : {"auto", "exact", "kd_tree", "brute_force", "approximate"}, default="auto"
        "auto" searches exactly where that is cheap. "approximate" works until a sample shows that
        it has found at least 95% of the true neighbours.
    device : str, default="cpu"
        As in `UMAP`.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the approximate search.
    n_jobs : int, default=-1
        Threads to use; -1 means all cores. The result does not depend on it.

    Returns
    -------
    Neighbors
        With `indices`, `distances`, and `query` for new rows.

    Examples
    --------
    >>> import unbend
    >>> found = unbend.nearest_neighbors([[0.0], [1.0], [5.0]], 2)
    >>> found.indices.tolist()
    [[0, 1], [1, 0], [2, 1]]
    >>> found.query([[4.5]]).distances.tolist()
    [[0.5, 3.5]]
    """
    columns, X = list(getattr(X, "columns", ())), as_matrix(X, device=device)
    k = min(n_neighbors, X.shape[0])
    if k < n_neighbors:
        warn(f"n_neighbors is {n_neighbors}, but X has {k} row(s); using {k}.")
    check_size(X.shape, stored_bytes(X, metric), SEARCH.per_row(k, 0))
    with start_backend(device, n_jobs) as backend:
        data = store_rows(X, metric, metric_kwds, k - 1, backend.workers)
        data, lists = backend.search(data, k - 1, nn_method, generator(random_state))
    if (lists.indices < 0).any():
        raise ValueError(f"The given distances leave a row with fewer than {k - 1} neighbours.")
    everyone = np.arange(len(lists.indices), dtype=np.int32)
    indices = np.column_stack([everyone, lists.indices])
    indices, lengths = data.with_repeats(indices, np.pad(lists.lengths, ((0, 0), (1, 0))), k)
    indices = put_self_first(indices[data.places])
    return Neighbors(indices, data.space.distances(lengths[data.places]), data, device, columns, k)


@checked(n_components=whole(1), n_neighbors=whole(2), n_landmarks=whole(1), **SEARCH_RULES)
def landmark_start(
    X: Any = None,
    n_components: int = 2,
    *,
    graph: Any = None,
    n_neighbors: int = 15,
    n_landmarks: int = N_LANDMARKS,
    metric: Any = "euclidean",
    metric_kwds: dict[str, Any] | None = None,
    nn_method: str = "auto",
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Array:
    """Lay out distances along the neighbour graph: the default start of `UMAP`, for any optimiser.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features), optional
        The data. It may be left out if `graph` is given.
    n_components : int, default=2
    graph : sparse matrix, (indices, distances) or Neighbors, optional
        Distances from each row to its neighbours. By default they are found in `X`.
    n_neighbors : int, default=15
        The most neighbours to use for a row, counting the row itself.
    n_landmarks : int, default=200
        The most landmarks to use. The time to place them grows with the cube of their number.
    metric, metric_kwds, nn_method, random_state, n_jobs
        As in `nearest_neighbors`.

    Returns
    -------
    float32 array of shape (n_rows, n_components)
        Centred, at about the size of a finished UMAP.

    Examples
    --------
    >>> import unbend
    >>> X, sheet = unbend.datasets.swiss_roll(2000)
    >>> unbend.landmark_start(X).shape
    (2000, 2)
    """
    if X is None and graph is None:
        raise ValueError("landmark_start needs X, graph or both.")
    rng = generator(random_state)
    with start_workers(n_jobs) as workers:
        if X is None:
            lists = precomputed_lists(graph, None, n_neighbors - 1, workers)
            data, places = None, np.arange(len(lists.indices))
        else:
            data = store_rows(as_matrix(X), metric, metric_kwds, n_neighbors - 1, workers)
            warn_if_few(data, n_neighbors - 1)
            if graph is None:
                data, lists = search(data, n_neighbors - 1, nn_method, rng, workers)
            else:
                lists = precomputed_lists(graph, data, n_neighbors - 1, workers)
            places = data.places
        edges = Fuzzy().graph(lists, workers)
        points = landmark_positions(
            edges, data, n_components, rng, CpuBackend(workers), n_landmarks
        )
    points = scaled(points, edges, rng)[places]
    return points - points.mean(axis=0, dtype=float).astype(np.float32)
