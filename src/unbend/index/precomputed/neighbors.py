"""Checks neighbours that the caller found, and restates them for the distinct rows."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.precomputed import check_not_weights, nearest_distinct, stored_entries
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers
from unbend.runtime.warn import warn

_SELF_DISTANCE = 0.05  # of the largest distance in its row; rounding leaves less than this
_UNIT_SAMPLE = 1000


def has_neighbors(knn: Any) -> bool:
    """umap-learn's way to give no neighbours is a tuple of `None`."""
    return not (knn is None or (isinstance(knn, tuple | list) and all(x is None for x in knn)))


def as_arrays(found: Any) -> tuple[Array, Array]:
    if sp.issparse(found):
        check_not_weights(sp.csr_array(found))
        found = stored_entries(sp.csr_array(found))
    elif hasattr(found, "indices"):
        found = found.indices, found.distances
    if not isinstance(found, tuple | list) or len(found) not in (2, 3):
        raise ValueError(
            "The given graph must be (indices, distances), a sparse matrix of distances, or the "
            "result of unbend.nearest_neighbors."
        )
    indices, distances = np.asarray(found[0]), np.array(found[1], np.float64)
    if indices.dtype.kind not in "iu":
        raise ValueError(
            f"The given graph must begin with integer indices, but they are {indices.dtype}. "
            "scikit-learn's kneighbors returns the distances first: swap the two."
        )
    if indices.ndim != 2 or indices.shape != distances.shape:
        raise ValueError(
            "The given graph needs two 2-D arrays of one shape, but has indices "
            f"{indices.shape} and distances {distances.shape}."
        )
    return indices.astype(np.int64), distances


def _check(indices: Array, distances: Array) -> None:
    n, listed = len(indices), (indices >= 0) & np.isfinite(distances)
    largest = np.where(listed, distances, 0).max(axis=1, keepdims=True, initial=0)
    itself = listed & (indices == np.arange(n)[:, None])
    faults = {
        f"an index outside 0 to {n - 1} (or -1 for a gap)": (indices < -1) | (indices >= n),
        "a NaN distance": (indices >= 0) & np.isnan(distances),
        "a negative distance": (indices >= 0) & (distances < -1e-4 * largest),
        "a row at a distance from itself, as similarities have,": (
            itself & (distances > _SELF_DISTANCE * largest)
        ),
    }
    for fault, places in faults.items():
        if places.any():
            row, column = np.argwhere(places)[0]
            raise ValueError(f"The given graph has {fault} at row {row}, column {column}.")
    if listed.all() and (steps := np.diff(distances)).any() and (steps <= 0).all():
        raise ValueError(
            "The given graph falls along every row, as similarities do. Give distances."
        )


def _refill(lists: NeighborLists, crowded: Array, data: IndexedRows, workers: Workers) -> None:
    """Search anew for the rows whose precomputed lists were mostly repeats of a few rows."""
    rows: Any = data.index.rows
    k = lists.indices.shape[1]
    indices, squared = data.index.query(rows[crowded], k + 1, workers)
    # The precomputed lengths have a unit of their own, which the other rows reveal.
    known = np.flatnonzero(np.isfinite(lists.lengths[:, 0]))[:_UNIT_SAMPLE]
    own = (
        data.space.lengths(data.index.query(rows[known], 2, workers)[1][:, 1])
        if len(known)
        else known
    )
    theirs = lists.lengths[known, 0].sum(dtype=float)
    unit = theirs / own.sum(dtype=float) if theirs and own.any() else 1
    lists.indices[crowded], lists.lengths[crowded] = (
        indices[:, 1:],
        unit * data.space.lengths(squared[:, 1:]),
    )


def precomputed_lists(
    found: Any, data: IndexedRows | None, n_others: int, workers: Workers
) -> NeighborLists:
    """Return up to `n_others` neighbours for each distinct row, without itself or repeats."""
    indices, distances = as_arrays(found)
    everyone = np.arange(len(indices))
    firsts, places = (everyone, everyone) if data is None else (data.firsts, data.places)
    if len(indices) != len(places):
        raise ValueError(f"The given graph has {len(indices)} rows, but X has {len(places)}.")
    _check(indices, distances)
    available = indices.shape[1] - int((indices == everyone[:, None]).any())
    if available < 1:
        raise ValueError("The given graph lists no neighbours but the rows themselves.")
    if available < min(n_others, len(firsts) - 1):
        warn(f"The given graph has only {available} neighbours for each row; using those.")

    indices, distances = indices[firsts], distances[firsts].clip(0)
    listed = ((indices >= 0) & np.isfinite(distances)).sum(axis=1) - (indices.shape[1] - available)
    indices = np.where(indices < 0, -1, places[indices])
    kept = min(n_others, available, len(firsts) - 1)
    indices[indices == np.arange(len(indices))[:, None]] = -1
    indices, distances = nearest_distinct(indices, distances, kept)
    positive = distances[np.isfinite(distances) & (distances > 0)]
    lengths = distances / (np.median(positive) if len(positive) else 1)
    lengths = np.where(np.isinf(lengths), np.inf, np.minimum(lengths, 1e30))
    lists = NeighborLists(
        np.ascontiguousarray(indices, np.int32), np.ascontiguousarray(lengths, np.float32)
    )
    crowded = np.flatnonzero(2 * (indices >= 0).sum(axis=1) < np.minimum(listed, kept))
    if data is not None and len(data) < len(places) and len(crowded):
        _refill(lists, crowded, data, workers)
    return lists
