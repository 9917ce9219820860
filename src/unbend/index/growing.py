"""Adds rows to an index and to its neighbour lists, without searching for the old rows again."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.device_rows import kept_on_device
from unbend.data.precomputed import PrecomputedSpace
from unbend.data.repeats import drop_repeats, inverse
from unbend.index.descent import insert_if_new
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.index.storing import plain_index
from unbend.runtime.arrays import Array
from unbend.runtime.jit import kernel
from unbend.runtime.lanes.top_k import empty_lists, pack, packed, renumbered, unpack
from unbend.runtime.threads import Workers

# Times the neighbours wanted. An old row is offered each new row that lists it among so many.
LISTED = 2


def _with_distances(
    data: IndexedRows, space: PrecomputedSpace, X: Any, workers: Workers
) -> IndexedRows:
    n, total = len(data.places), len(data.places) + X.shape[0]
    if X.shape[1] != total:
        raise ValueError(
            f"X needs each new row's distances to the {n} old rows and then to the {X.shape[0]} "
            f"new ones, but has {X.shape[1]} columns."
        )
    space = replace(space, n_features=total)
    back = sp.csr_array(X[:, :n].T) if sp.issparse(X) else X[:, :n].T
    back = replace(space, n_features=X.shape[0], ignored=space.ignored[:0]).rows(back, workers)
    old = (
        data.index.rows[data.places].view(np.int64),
        renumbered(back.view(np.int64), np.arange(n, total)),
    )
    keys = np.r_[np.sort(np.hstack(old))[:, : space.width], space.rows(X, workers).view(np.int64)]
    rows, places = drop_repeats(keys.view(np.int32), workers)
    return IndexedRows(space, plain_index(space, rows, places), places)


def with_rows(data: IndexedRows, X: Any, workers: Workers) -> IndexedRows:
    """Return new indexed rows, with those of `X` after the data's. No array is shared."""
    if isinstance(data.space, PrecomputedSpace):
        return _with_distances(data, data.space, X, workers)
    rows, places = drop_repeats(data.space.rows(kept_on_device(X, None), workers), workers)
    numbers = data.find(rows, workers)
    fresh = np.flatnonzero(numbers < 0)
    numbers[fresh] = len(data) + np.arange(len(fresh))
    index, order = data.index.extended(rows[fresh], workers)
    return IndexedRows(data.space, index, inverse(order)[np.r_[data.places, numbers[places]]])


@kernel
def _offer_back(rows: Array, indices: Array, lengths: Array, lists: Array, k: int) -> None:
    for at in range(len(rows)):
        for slot in range(indices.shape[1]):
            other = indices[at, slot]
            if other != rows[at] and other >= 0:
                insert_if_new(lists, rows[at], k, pack(lengths[at, slot], other))
                insert_if_new(lists, other, k, pack(lengths[at, slot], rows[at]))


def grown_lists(
    old: NeighborLists, moved_to: Array, rows: Array, found: NeighborLists
) -> NeighborLists:
    """Merge the old lists, whose rows have `moved_to` new places, and what new `rows` found."""
    lists = empty_lists(len(moved_to) + len(rows), k := old.indices.shape[1])
    # Ties may be out of order now, which an insertion must not meet.
    lists[moved_to, :k] = np.sort(renumbered(packed(old.indices, old.lengths), moved_to))
    _offer_back(rows, found.indices, found.lengths, lists, k)
    return NeighborLists(*unpack(lists, k))
