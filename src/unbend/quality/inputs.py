"""Checks the data, its map and its labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.checks import as_map, as_matrix
from unbend.graph.supervised import unlabelled
from unbend.index.rows import IndexedRows
from unbend.index.storing import store_rows
from unbend.runtime.arrays import Array
from unbend.runtime.rules import whole
from unbend.runtime.threads import Workers
from unbend.stages.neighbors import SEARCH_RULES

RULES = {"n_neighbors": whole(1), **SEARCH_RULES}


@dataclass(frozen=True)
class Mapped:
    """Some data and its map. Only `given` is the caller's own memory."""

    data: IndexedRows
    points: Array
    given: Array | None  # a dense matrix of precomputed distances


def admit(X: Any, embedding: Any, metric: Any, keywords: Any, k: int, workers: Workers) -> Mapped:
    X, points = as_matrix(X), np.array(as_map(embedding, "embedding"), order="C")
    if len(points) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but the embedding has {len(points)}.")
    given = X if metric == "precomputed" and not sp.issparse(X) else None
    return Mapped(store_rows(X, metric, keywords, k, workers), points, given)


def fitting(n_neighbors: int, n: int) -> int:
    """Keep a neighbourhood below half of the rows, where ranks can still tell near from far."""
    return max(1, min(int(n_neighbors), (n - 1) // 2))


def classes_of(labels: Any, n: int) -> Array:
    """Number the classes in sorted order, which settles tied votes. -1 is no label."""
    labels = np.asarray(labels.astype(object).filled(-1) if np.ma.is_masked(labels) else labels)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(f"X has {n} rows, but labels has shape {labels.shape}.")
    if labels.dtype == object:  # mixed kinds cannot be sorted, but their names can
        labels = np.array(["nan" if label is None else str(label) for label in labels.flat])
    kinds, classes = np.unique(labels.ravel(), return_inverse=True)
    return np.where(np.array(list(map(unlabelled, kinds)))[classes], -1, classes)
