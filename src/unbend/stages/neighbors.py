"""The first stage: each row's nearest rows."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from unbend.data.checks import as_matrix
from unbend.data.metrics import ALIASES, METRICS
from unbend.graph.near_copies import NearCopies, near_copies
from unbend.index.precise import SPARE, rank_in_float64
from unbend.index.precomputed.neighbors import has_neighbors, precomputed_lists
from unbend.index.rows import NEEDS_EUCLIDEAN, IndexedRows, NeighborLists
from unbend.index.search import NN_METHODS
from unbend.index.storing import store_rows, warn_if_few
from unbend.index.subset import unit_of
from unbend.model.novelty import NoveltyScale
from unbend.runtime.arrays import Array
from unbend.runtime.memory import release_pages
from unbend.runtime.rules import NONE, SEED, Rule, checked, of_type, one_of, whole
from unbend.stages.run import Run

SEARCH_RULES = {
    "metric": one_of(*METRICS, *ALIASES) | Rule(callable, "a function"),
    "metric_kwds": of_type(dict, "a dict") | NONE,
    "nn_method": one_of(*NN_METHODS),
    "random_state": SEED | NONE,
    "n_jobs": of_type(Integral, "an integer") | NONE,
}


@dataclass(frozen=True, eq=False)
class NeighborGraph:
    """The result of `find_neighbors`.

    Later stages see only the distinct rows, in the order that suits the index.

    Parameters
    ----------
    data : IndexedRows
    lists : NeighborLists
        The `indices` of each row's nearest others, and their `lengths`, in a unit of their own.
    copies, novelty_scale, precomputed
        Any groups of near copies, the scale for new rows, and whether the caller gave the lists.
    """

    data: IndexedRows
    lists: NeighborLists
    copies: NearCopies | None
    novelty_scale: NoveltyScale | None = None
    precomputed: bool = False

    def in_input_order(self, values: Array) -> Array:
        """Return a value for each row of `X`, given one for each indexed row.

        Parameters
        ----------
        values : array
        """
        return values[self.data.places]

    def in_index_order(self, values: Any) -> Array:
        """Return a value for each indexed row, given one for each row of `X`.

        Parameters
        ----------
        values : array-like
        """
        return np.asarray(values)[self.data.firsts]


def neighbor_graph(
    data: IndexedRows, lists: NeighborLists, run: Run, precomputed: bool = False
) -> NeighborGraph:
    copies = near_copies(data, lists, run.workers)
    unit = unit_of(data, lists, run.workers) if precomputed else None
    scale = NoveltyScale.of(data, lists, unit, copies, run.backend)
    return NeighborGraph(data, lists, copies, scale, precomputed)


@checked(n_others=whole(1), **SEARCH_RULES)
def find_neighbors(
    X: Any,
    n_others: int,
    run: Run,
    *,
    metric: Any = "euclidean",
    metric_kwds: dict[str, Any] | None = None,
    nn_method: str = "auto",
    precomputed_knn: Any = None,
    knn_batch_size: int | None = None,
    precision: str = "float32",
) -> NeighborGraph:
    """Index the rows of `X`, and list each one's nearest others.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    n_others : int
        How many to list. UMAP's `n_neighbors` is one more, since it counts the row itself.
    run : Run
    metric, metric_kwds, nn_method, precomputed_knn
        As in `unbend.UMAP`.
    knn_batch_size, precision
        As in `unbend.ExactUMAP`.
    """
    is_precomputed, is_precise = has_neighbors(precomputed_knn), precision == "float64"
    if is_precomputed and metric == "precomputed":
        raise ValueError("Give precomputed_knn or metric='precomputed', not both.")
    with run.progress.stage("input"):
        X = as_matrix(X, device=run.device)
        stays = is_precomputed or is_precise  # these read the rows on the host
        data = store_rows(
            X if stays else run.backend.taken(X, metric), metric, metric_kwds, n_others, run.workers
        )
        release_pages(X)
        warn_if_few(data, n_others)
    if is_precise and not data.euclidean:
        raise ValueError(f"precision='float64' {NEEDS_EUCLIDEAN}")
    with run.progress.stage("neighbors"):
        if is_precomputed:
            lists = precomputed_lists(precomputed_knn, data, n_others, run.workers)
        else:
            listed = n_others + SPARE * is_precise
            data, lists = run.backend.search(data, listed, nn_method, run.rng, knn_batch_size)
            lists = rank_in_float64(X, data, lists, n_others, run.workers) if is_precise else lists
        return neighbor_graph(data, lists, run, is_precomputed)
