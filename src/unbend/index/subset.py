"""Searches among some of the rows, for groups whose own lists lead nowhere else."""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.index.exact import ExactIndex
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.index.search import search
from unbend.runtime.arrays import Array
from unbend.runtime.lanes.top_k import NO_ROW, renumbered, unpack
from unbend.runtime.threads import Workers

_WORTH_AN_INDEX = 3000  # queries; an index costs about as much as so many scans of its rows
_BLOCK_VALUES = 1 << 18  # targets are copied out this many values at a time, to stay in the cache
_UNIT_SAMPLE = 32


def searchable(data: IndexedRows) -> bool:
    """Precomputed distances are kept only to each row's nearest few."""
    return data.space.metric.name != "precomputed"


def _scan(index: ExactIndex, queries: Array, targets: Array, k: int, workers: Workers) -> Array:
    found = [np.full((len(queries), k), NO_ROW)]

    def task(lo: int, hi: int) -> None:
        best, step = found[0], max(k, _BLOCK_VALUES // queries.shape[1])
        for first in range(lo, hi, step):
            numbers = np.arange(first, min(first + step, hi))
            keys = replace(index, rows=index.rows[targets[numbers]]).nearest(queries, k)[:, :k]
            best = np.sort(np.hstack([best, renumbered(keys, numbers)]), axis=1)[:, :k]
        found.append(best)

    workers.run(task, len(targets), -(-len(targets) // (4 * workers.count)))
    return np.sort(np.hstack(found), axis=1)[:, :k].copy()


def nearest_among(
    data: IndexedRows, rows: Array, targets: Array, k: int, workers: Workers
) -> NeighborLists:
    """List the `k` targets nearest each of some rows, by their places in `targets`."""
    stored: Any = data.index.rows
    k, queries = min(k, len(targets)), stored[rows]
    exact = ExactIndex(stored, data.space.measure)
    if not data.index.dense:
        indices, measured = data.index.among(targets).query(queries, k, workers)
    elif len(rows) < _WORTH_AN_INDEX:
        indices, measured = unpack(_scan(exact, queries, targets, k, workers), k)
    else:
        some = IndexedRows(
            data.space, replace(exact, rows=stored[targets]), np.arange(len(targets))
        )
        some, _ = search(some, k, "auto", np.random.default_rng(0), workers)
        indices, measured = some.index.query(queries, k, workers)
        indices = some.firsts.astype(np.int32)[indices]
    return NeighborLists(indices, data.space.lengths(measured))


def unit_of(data: IndexedRows, lists: NeighborLists, workers: Workers) -> float:
    """Return the length in some lists, which may come from elsewhere, that is 1 in `data`."""
    last = lists.lengths[:, -1:]
    whole = np.flatnonzero((last > 0) & (last < np.inf))
    if not len(sample := whole[:: len(whole) // _UNIT_SAMPLE + 1]):
        return 1.0
    targets, k = np.union1d(sample, lists.indices[sample]), lists.indices.shape[1]
    own = nearest_among(data, sample, targets, k + 1, workers).lengths[:, -1]
    return float(np.median(lists.lengths[sample, -1] / np.where(own > 0, own, np.inf))) or 1.0
