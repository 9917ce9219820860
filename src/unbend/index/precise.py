"""Ranks shortlisted neighbours by float64 distances between the caller's own rows."""

import numpy as np

from unbend.index.rows import IndexedRows, NeighborLists
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers, block_rows

SPARE = 16  # rows to shortlist beyond those wanted, for the ones that float32 put out of order


def rank_in_float64(
    X: Array, data: IndexedRows, shortlists: NeighborLists, n_others: int, workers: Workers
) -> NeighborLists:
    firsts, (n, listed), space = data.firsts, shortlists.indices.shape, data.space
    shape = n, min(n_others, listed)
    lists = NeighborLists(np.empty(shape, np.int32), np.empty(shape, np.float32))

    def rows(places: Array) -> Array:
        return space.metric.coordinates(np.asarray(X[firsts[places]])).astype(float, copy=False)

    def task(lo: int, hi: int) -> None:
        own = rows(np.arange(lo, hi))
        indices = shortlists.indices[lo:hi]
        squared = np.empty((hi - lo, listed))
        for slot, column in enumerate(indices.T):
            offsets = (rows(column) - own) * space.scale
            squared[:, slot] = np.einsum("ij,ij->i", offsets, offsets)
        order = np.argsort(squared, axis=1, kind="stable")[:, :n_others]
        lists.indices[lo:hi] = np.take_along_axis(indices, order, axis=1)
        lists.lengths[lo:hi] = space.lengths(np.take_along_axis(squared, order, axis=1))

    workers.run(task, n, block_rows(64 * listed * X.shape[1]))
    return lists
