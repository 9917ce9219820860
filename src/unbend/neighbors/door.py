"""Chooses how the caller's data is stored for its metric, and keeps one copy of each row."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.neighbors.distinct import drop_repeats, equal_rows
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.given import GivenIndex, GivenSpace
from unbend.neighbors.metrics import BINARY, Metric
from unbend.neighbors.search import MOST_UNRESOLVED, Distinct, unresolved
from unbend.neighbors.space import DenseSpace
from unbend.neighbors.sparse_space import BitSpace, SparseSpace, zeros_and_ones
from unbend.runtime.jit import Array
from unbend.runtime.threads import Workers
from unbend.runtime.warn import warn

_FEW_MERGED = 15
_COLUMNS_PER_ENTRY = 256  # sparser binary rows are smaller and faster as lists than as bits
_NEED_DENSE = "mahalanobis", "haversine", "custom"


def _check_repeats(X: Array, data: Distinct, workers: Workers) -> None:
    """Rounding may merge a few near-equal rows, but a whole group must not vanish unremarked."""
    crowded = np.flatnonzero(np.bincount(data.places)[data.places] > _FEW_MERGED)
    differing = crowded[~equal_rows(X, crowded, X, data.firsts[data.places[crowded]], workers)]
    counts = np.bincount(data.places[differing])
    lost = counts[counts > _FEW_MERGED].sum()
    if lost > MOST_UNRESOLVED * len(X):
        raise ValueError(unresolved(data))
    if lost:
        warn(
            f"{lost} rows of X differ too little for float32 beside the rest, and count as repeats."
        )


def _given(X: Any, metric: Metric, n_others: int, workers: Workers) -> Distinct:
    space = GivenSpace.fit(X, metric, n_others)
    rows, places = drop_repeats(space.rows(X, workers), workers)
    if len(rows) < len(places) and not sp.issparse(X):  # repeats would crowd the short lists
        space = space.ignoring_repeats(places)
        rows, places = drop_repeats(space.rows(X, workers), workers)
    return Distinct(space, GivenIndex(rows, places), places)


def distinct_rows(X: Any, name: Any, keywords: Any, n_others: int, workers: Workers) -> Distinct:
    metric, sparse = Metric.of(name, keywords, X), sp.issparse(X)
    if metric.name == "precomputed":
        return _given(X, metric, n_others, workers)
    binary = metric.name in BINARY or (metric.name == "hamming" and zeros_and_ones(X))
    if binary and not (sparse and X.shape[0] * X.shape[1] > _COLUMNS_PER_ENTRY * X.nnz):
        bits = BitSpace(metric, X.shape[1], 1.0)
        rows, places = drop_repeats(bits.rows(X, workers), workers)
        return Distinct(bits, ExactIndex(rows, bits.measure), places)
    if sparse and metric.name not in _NEED_DENSE:
        lists = SparseSpace.fit(X, metric)
        rows, places = drop_repeats(lists.rows(X, workers), workers)
        return Distinct(lists, lists.index(rows), places)
    space, rows = DenseSpace.fit(X, metric, workers)
    rows, places = drop_repeats(rows, workers)
    data = Distinct(space, ExactIndex(rows, space.measure), places)
    if len(rows) < len(places) and metric.plain and not sparse:
        _check_repeats(X, data, workers)
    return data
