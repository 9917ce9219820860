"""Chooses how the caller's data is stored for its metric, and keeps one copy of each row."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.device_rows import kept_on_device
from unbend.data.metrics import BINARY, Metric
from unbend.data.precomputed import PrecomputedSpace
from unbend.data.repeats import drop_repeats, equal_rows
from unbend.data.space import DenseSpace, Space
from unbend.data.sparse_space import BitSpace, SparseSpace, zeros_and_ones
from unbend.index.exact import ExactIndex
from unbend.index.precomputed.distances import PrecomputedIndex
from unbend.index.protocol import Index
from unbend.index.rows import IndexedRows
from unbend.index.search import MOST_UNRESOLVED, unresolved
from unbend.index.sparse.inverted import InvertedIndex
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers
from unbend.runtime.warn import warn

_FEW_MERGED = 15
_COLUMNS_PER_ENTRY = 256  # sparser binary rows are smaller and faster as lists than as bits
_NEED_DENSE = "mahalanobis", "haversine", "custom"


def _check_repeats(X: Array, data: IndexedRows, workers: Workers) -> None:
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


def plain_index(space: Space, rows: Any, places: Array) -> Index:
    """Return the index that needs no building."""
    if space.kind == PrecomputedSpace.kind:
        return PrecomputedIndex(rows, places)
    if space.kind == SparseSpace.kind:
        negated = space.n_features + 1 if space.metric.name == "correlation" else -1
        return InvertedIndex(rows, space.measure, negated)
    return ExactIndex(rows, space.measure)


def _stored(X: Any, metric: Metric, n_others: int, workers: Workers) -> tuple[Space, Any]:
    binary = metric.name in BINARY or (metric.name == "hamming" and zeros_and_ones(X))
    space: Space
    if metric.name == "precomputed":
        space = PrecomputedSpace.fit(X, metric, n_others)
    elif binary and not (sp.issparse(X) and X.shape[0] * X.shape[1] > _COLUMNS_PER_ENTRY * X.nnz):
        space = BitSpace(metric, X.shape[1], 1.0)
    elif sp.issparse(X) and metric.name not in _NEED_DENSE:
        space = SparseSpace.fit(X, metric)
    else:
        return DenseSpace.fit(X, metric, workers)
    return space, space.rows(X, workers)


def store_rows(X: Any, name: Any, keywords: Any, n_others: int, workers: Workers) -> IndexedRows:
    X = kept_on_device(X, name)
    space, rows = _stored(X, Metric.of(name, keywords, X), n_others, workers)
    rows, places = drop_repeats(rows, workers)
    has_repeats = len(rows) < len(places) and not sp.issparse(X)
    if has_repeats and isinstance(space, PrecomputedSpace):  # they would crowd the short lists
        space = space.ignoring_repeats(places)
        rows, places = drop_repeats(space.rows(X, workers), workers)
    data = IndexedRows(space, plain_index(space, rows, places), places)
    if has_repeats and space.kind == DenseSpace.kind and space.metric.plain:
        _check_repeats(X, data, workers)
    return data


def warn_if_few(data: IndexedRows, n_others: int) -> None:
    if len(data) == 1 < len(data.places):
        warn(f"All {len(data.places)} rows of X are equal, so the map is a single point.")
    elif len(data) <= n_others:
        warn(f"X has only {len(data)} distinct row(s), so n_neighbors is lowered to fit.")
