"""How faithful a map is. Higher is better for every score."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import mode, spearmanr
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from unbend.runtime.jit import Array

_QUERIES, _PAIRS, _SILHOUETTE_ROWS = 2000, 50_000, 5000  # sample sizes: errors of about 0.01
_BLOCK_DISTANCES = 1 << 23


def _map_neighbors(embedding: Array, queries: Array, k: int) -> Array:
    found = KDTree(embedding).query(embedding[queries], k + 1)[1]
    others_first = np.argsort(found == queries[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, others_first[:, :k], axis=1)


def _true_ranks(X: Array, queries: Array, neighbors: Array) -> Array:
    """Return the place of each listed row among all of the query's neighbours, from 1."""
    norms, ranks = np.einsum("ij,ij->i", X, X), np.empty_like(neighbors)
    step = max(1, _BLOCK_DISTANCES // len(X))
    for first in range(0, len(queries), step):
        block = norms - 2 * X[queries[first : first + step]] @ X.T
        for query, distances in enumerate(block, first):
            distances[queries[query]] = -np.inf
            listed = distances[neighbors[query]]
            ranks[query] = np.searchsorted(np.sort(distances[distances < listed.max()]), listed)
    return ranks


def _pair_distances(points: Array, first: Array, second: Array) -> Array:
    return np.linalg.norm(points[first] - points[second], axis=1)


def scores(
    X: Any, embedding: Any, labels: Any = None, *, metric: str = "euclidean", n_neighbors: int = 15
) -> dict[str, float]:
    """Score a map on a fixed sample of its rows.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    embedding : array-like of shape (n_rows, n_components)
    labels : array-like of shape (n_rows,), optional
    metric : {"euclidean", "cosine"}, default="euclidean"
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
    X, embedding = (
        check_array(X, dtype=float, input_name="X"),
        check_array(embedding, dtype=float, input_name="embedding"),
    )
    n, k, rng = len(X), n_neighbors, np.random.default_rng(0)
    if metric not in ("euclidean", "cosine"):
        raise ValueError(f"metric must be 'euclidean' or 'cosine', but is {metric!r}.")
    if len(embedding) != n:
        raise ValueError(f"X has {n} rows, but the embedding has {len(embedding)}.")
    if not 0 < 2 * k < n:
        raise ValueError(f"n_neighbors must be positive and below half of the {n} rows.")
    X = normalize(X) if metric == "cosine" else X
    X = X - X.mean(axis=0)
    queries = rng.choice(n, min(n, _QUERIES), replace=False)
    neighbors = _map_neighbors(embedding, queries, k)
    ranks = _true_ranks(X, queries, neighbors)
    anchor, one, other = rng.integers(0, n, (3, _PAIRS))
    true_order, map_order = (
        _pair_distances(points, anchor, one) < _pair_distances(points, anchor, other)
        for points in (X, embedding)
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
