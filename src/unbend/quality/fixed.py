"""Plain scores on a sample that never changes, for comparing maps across tools and releases."""

from typing import Any

import numpy as np

from unbend.quality.distances import MapDistances, distances_of
from unbend.quality.inputs import admit
from unbend.quality.ranks import cross_ranks, map_neighbors, recalls, trusts, votes_right
from unbend.quality.sampling import N_QUERIES, TRIPLETS_PER_QUERY, some_rows
from unbend.quality.triplets import orders
from unbend.runtime.threads import start_workers

_PAIRS, _SILHOUETTE_ROWS = N_QUERIES * TRIPLETS_PER_QUERY, 5000  # errors of about 0.01
_METRICS = "euclidean", "cosine", "manhattan", "jaccard"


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
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {', '.join(_METRICS)}, but is {metric!r}.")
    with start_workers(-1) as workers:
        mapped = admit(X, embedding, metric, None, n_neighbors, workers)
        points, n, rng = mapped.points, len(mapped.points), np.random.default_rng(0)
        if not 0 < 2 * n_neighbors < n:
            raise ValueError(f"n_neighbors must be positive and below half of the {n} rows.")
        truth, queries = distances_of(mapped.data, None), some_rows(n, N_QUERIES, rng)
        assert truth is not None
        neighbors = map_neighbors(points, queries, n_neighbors)
        ranks = cross_ranks(truth, None, n, queries, neighbors, workers).in_data
        triplets = rng.integers(0, n, (3, _PAIRS))
        true, shown = (orders(each, triplets, workers) for each in (truth, MapDistances(points)))
    result = {
        "recall": np.mean(recalls(ranks)),
        "trust": np.mean(trusts(ranks, n)),
        "triplet": np.mean((true < 0) == (shown < 0)),
    }
    if labels is not None:
        from sklearn.metrics import silhouette_score  # only here: it is slow to import

        classes = np.unique(labels, return_inverse=True)[1]
        result["accuracy"] = np.mean(votes_right(classes, queries, neighbors))
        size = min(n, _SILHOUETTE_ROWS)
        result["silhouette"] = silhouette_score(points, classes, sample_size=size, random_state=0)
    return {name: float(value) for name, value in result.items()}


def unrolled(sheet: Any, embedding: Any) -> float:
    """Return the rank correlation of distances on a known flat sheet with those in the map.

    Parameters
    ----------
    sheet, embedding : array-like with one row for each point
    """
    from scipy.stats import spearmanr  # only here: it is slow to import

    if len(sheet) != len(embedding):
        raise ValueError(f"sheet has {len(sheet)} rows, but the embedding has {len(embedding)}.")
    pairs = np.random.default_rng(0).integers(0, len(sheet), (2, _PAIRS))
    true, shown = (
        MapDistances(np.asarray(points, float)).between(*pairs) for points in (sheet, embedding)
    )
    return float(spearmanr(true, shown).statistic)
