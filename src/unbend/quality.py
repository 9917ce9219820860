"""How faithful a map is. Higher is better for every score."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree
from scipy.stats import mode, spearmanr
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import pairwise_distances
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from unbend.runtime.jit import Array

_QUERIES, _PAIRS, _SILHOUETTE_ROWS = 2000, 50_000, 5000  # sample sizes: errors of about 0.01
_METRICS = "euclidean", "cosine", "manhattan", "jaccard"
_BLOCK_DISTANCES = 1 << 23


def _map_neighbors(embedding: Array, queries: Array, k: int) -> Array:
    found = KDTree(embedding).query(embedding[queries], k + 1)[1]
    others_first = np.argsort(found == queries[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, others_first[:, :k], axis=1)


def _true_ranks(X: Any, metric: str, queries: Array, neighbors: Array) -> Array:
    """Return the place of each listed row among all of the query's neighbours, from 1."""
    ranks, step = np.empty_like(neighbors), max(1, _BLOCK_DISTANCES // X.shape[0])
    for first in range(0, len(queries), step):
        block = _all_distances(X[queries[first : first + step]], X, metric)
        for query, distances in enumerate(block, first):
            distances[queries[query]] = -np.inf
            listed = distances[neighbors[query]]
            ranks[query] = np.searchsorted(np.sort(distances[distances < listed.max()]), listed)
    return ranks


def _jaccard(shared: Array, sizes: Array) -> Array:
    return (sizes - 2 * shared) / np.maximum(sizes - shared, 1)


def _all_distances(some: Any, X: Any, metric: str) -> Array:
    if metric != "jaccard":
        return pairwise_distances(some, X, metric)
    return _jaccard((some @ X.T).toarray(), some.sum(axis=1)[:, None] + X.sum(axis=1))


def _pair_distances(points: Any, first: Array, second: Array, metric: str = "euclidean") -> Array:
    def part(left: Any, right: Any) -> Array:
        if metric == "cosine":  # the rows have unit length
            return 1 - (left * right).sum(axis=1)
        if metric == "jaccard":
            return _jaccard((left * right).sum(axis=1), (left + right).sum(axis=1))
        power = 1 if metric == "manhattan" else 2
        return (abs(left - right) ** power).sum(axis=1) ** (1 / power)

    blocks = (slice(lo, lo + _QUERIES) for lo in range(0, len(first), _QUERIES))
    return np.concatenate([part(points[first[at]], points[second[at]]) for at in blocks])


def scores(
    X: Any, embedding: Any, labels: Any = None, *, metric: str = "euclidean", n_neighbors: int = 15
) -> dict[str, float]:
    """Score a map on a fixed sample of its rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    embedding : array-like of shape (n_rows, n_components)
    labels : array-like of shape (n_rows,), optional
    metric : {"euclidean", "cosine", "manhattan", "jaccard"}, default="euclidean"
    n_neighbors : int, default=15
        Other rows in a neighbourhood. It must be below half of the rows.

    Returns
    -------
    dict
        `recall`: the share of a row's neighbours in the map that are true neighbours.
        `trust`: trustworthiness, which also weighs how far off the false ones are.
        `triplet`: the share of random triplets whose order of distances is kept.
        With labels, `accuracy` of a vote of the map neighbours, and the labels' `silhouette`.
    """
    X = check_array(X, accept_sparse="csr", dtype=float, input_name="X")
    embedding = check_array(embedding, dtype=float, input_name="embedding")
    n, k, rng = X.shape[0], n_neighbors, np.random.default_rng(0)
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {', '.join(_METRICS)}, but is {metric!r}.")
    if len(embedding) != n:
        raise ValueError(f"X has {n} rows, but the embedding has {len(embedding)}.")
    if not 0 < 2 * k < n:
        raise ValueError(f"n_neighbors must be positive and below half of the {n} rows.")
    X = sp.csr_array(X) if sp.issparse(X) else X
    if metric == "cosine":
        X = normalize(X)
    elif metric == "jaccard":
        X = sp.csr_array(X != 0, dtype=float)
    elif metric == "euclidean" and not sp.issparse(X):
        X = X - X.mean(axis=0)
    queries = rng.choice(n, min(n, _QUERIES), replace=False)
    neighbors = _map_neighbors(embedding, queries, k)
    ranks = _true_ranks(X, metric, queries, neighbors)
    anchor, one, other = rng.integers(0, n, (3, _PAIRS))
    true_order, map_order = (
        _pair_distances(points, anchor, one, how) < _pair_distances(points, anchor, other, how)
        for points, how in ((X, metric), (embedding, "euclidean"))
    )
    result = {
        "recall": np.mean(ranks <= k),
        "trust": 1 - np.mean((ranks - k).clip(0)) / (n - (3 * k + 1) / 2),
        "triplet": np.mean(true_order == map_order),
    }
    if labels is not None:
        classes = np.unique(labels, return_inverse=True)[1]
        result["accuracy"] = np.mean(mode(classes[neighbors], axis=1).mode == classes[queries])
        size = min(n, _SILHOUETTE_ROWS)
        result["silhouette"] = silhouette_score(
            embedding, classes, sample_size=size, random_state=0
        )
    return {name: float(value) for name, value in result.items()}


def unrolled(sheet: Any, embedding: Any) -> float:
    """Return the rank correlation of distances on a known flat sheet with those in the map.

    Parameters
    ----------
    sheet, embedding : array-like with one row for each point
    """
    pairs = np.random.default_rng(0).integers(0, len(sheet), (2, _PAIRS))
    true, shown = (_pair_distances(np.asarray(points), *pairs) for points in (sheet, embedding))
    return float(spearmanr(true, shown).statistic)
