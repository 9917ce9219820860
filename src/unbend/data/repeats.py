"""Finds equal rows, and rearranges rows in place."""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.device_rows import DeviceRows
from unbend.data.sparse_rows import SparseRows
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import kernel
from unbend.runtime.seeds import mix
from unbend.runtime.threads import Workers, block_rows

_SHORT_ROW = 512  # bytes


@kernel
def _hash(lo: int, hi: int, words: Array, salts: Array, hashes: Array) -> None:
    for row in range(lo, hi):
        combined = np.uint64(0)
        for column in range(len(salts)):
            spread = np.uint64(words[row, column]) * salts[column]
            combined += spread ^ (spread >> np.uint64(29))
        hashes[row] = mix(combined, 0)


@functools.lru_cache(maxsize=16)
def _salts(columns: int) -> Array:
    return mix(0, np.arange(1, columns + 1)) | np.uint64(1)


def row_hashes(rows: Any, workers: Workers) -> Array:
    if isinstance(rows, SparseRows):
        return rows.hashes()
    if isinstance(rows, DeviceRows):
        return mix(rows.salted_sums(_salts(rows.shape[1])), 0)
    salts, hashes = _salts(rows.shape[1]), np.empty(len(rows), np.uint64)
    workers.run(_hash, len(rows), block_rows(rows.shape[1]), rows.view(np.uint32), salts, hashes)
    return hashes


def equal_rows(left: Any, i: Array, right: Any, j: Array, workers: Workers) -> Array:
    """Return whether each `left[i]` equals its `right[j]`."""
    if isinstance(left, SparseRows):
        return np.diff((left.matrix[i] != right.matrix[j]).indptr) == 0
    if isinstance(left, DeviceRows) or isinstance(right, DeviceRows):
        return (
            left[i].equals(right[j]) if isinstance(left, DeviceRows) else right[j].equals(left[i])
        )
    equal = np.empty(len(i), bool)

    def task(lo: int, hi: int) -> None:
        equal[lo:hi] = (left[i[lo:hi]] == right[j[lo:hi]]).all(axis=1)

    workers.run(task, len(i), block_rows(64 * left.shape[1]))
    return equal


@kernel
def _follow_cycles(rows: Array, order: Array, lo: int, spare: Array) -> None:
    """Move as many columns as `spare` holds, from `lo` on."""
    for first in range(len(order)):
        if order[first] == first:
            continue
        for column in range(len(spare)):
            spare[column] = rows[first, lo + column]
        row = first
        while order[row] != row:
            source, order[row] = order[row], row
            values, target = spare if source == first else rows[source, lo:], rows[row, lo:]
            for column in range(len(spare)):
                target[column] = values[column]
            row = source


def _reorder_columns(lo: int, hi: int, rows: Array, order: Array) -> None:
    _follow_cycles(rows, order.astype(np.int64), lo, np.empty(hi - lo, rows.dtype))


def reorder(rows: Array, order: Array) -> None:
    """Do `rows[:] = rows[order]` for a permutation, without a second copy of the rows."""
    _reorder_columns(0, rows.shape[1], rows, order)


def reorder_on(workers: Workers, rows: Array, order: Array) -> None:
    """The same on all threads. Short rows are copied, which takes less than their graph will."""
    if rows[0].nbytes > _SHORT_ROW:
        parts = min(workers.count, rows[0].nbytes // _SHORT_ROW)
        return workers.run(_reorder_columns, rows.shape[1], -(-rows.shape[1] // parts), rows, order)
    moved, block = np.empty_like(rows), 1 << 14
    workers.run(lambda lo, hi: rows.take(order[lo:hi], 0, moved[lo:hi], "clip"), len(rows), block)
    workers.run(lambda lo, hi: np.copyto(rows[lo:hi], moved[lo:hi]), len(rows), block)


def stacked(first: Any, second: Any) -> Any:
    """Return two sets of stored rows as one, on the host."""
    if isinstance(first, SparseRows):
        return SparseRows(sp.vstack([first.matrix, second.matrix], format="csr"))
    both = aligned((len(first) + len(second), first.shape[1]), first.dtype)
    return np.concatenate([first, second], out=both)


def inverse(order: Array) -> Array:
    """Return where `reorder` moves each row."""
    moved_to = np.empty(len(order), np.int64)
    moved_to[order] = np.arange(len(order))
    return moved_to


def drop_repeats(rows: Any, workers: Workers) -> tuple[Any, Array]:
    """Move the distinct rows to the front. Return them, and where each old row now is."""
    hashes, everyone = row_hashes(rows, workers), np.arange(len(rows))
    if np.diff(np.sort(hashes)).all():
        return rows, everyone
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    original = firsts[groups]
    repeats = np.flatnonzero(original != everyone)
    collided = repeats[~equal_rows(rows, repeats, rows, original[repeats], workers)]
    original[collided] = collided
    kept = original == everyone
    places = (np.cumsum(kept) - 1)[original]
    if isinstance(rows, SparseRows | DeviceRows):
        return rows[np.flatnonzero(kept)], places
    reorder(rows, np.argsort(~kept, kind="stable"))
    distinct = rows[: kept.sum()]
    mostly_repeats = 2 * len(distinct) < len(rows)  # then a view would hold on to dead memory
    return distinct.copy() if mostly_repeats else distinct, places
