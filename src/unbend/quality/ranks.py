"""Neighbours in one space, ranked in the other. Ranks are counted, so no row is sorted."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from unbend.data.measures import TILE
from unbend.quality.distances import Distances, Table
from unbend.runtime.arrays import Array
from unbend.runtime.jit import kernel
from unbend.runtime.threads import Workers

_STRETCH = 2048  # distances that stay in the first-level cache while the bounds go by
_TABLE_VALUES = 1 << 22  # distances that a thread holds at once, unless one tile needs more
_MOST_QUERIES = 64  # in a block: enough to repay reading all the rows


def map_neighbors(points: Array, queries: Array, k: int) -> Array:
    found = KDTree(points).query(points[queries], k + 1)[1]
    others_first = np.argsort(found == queries[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, others_first[:, :k], axis=1)


def votes_right(classes: Array, queries: Array, neighbors: Array) -> Array:
    from scipy.stats import mode  # only here: it is slow to import

    return mode(classes[neighbors], axis=1).mode == classes[queries]


@kernel
def _count_nearer(distances: Array, listed: Array, counts: Array) -> None:
    for first in range(0, len(distances), _STRETCH):
        stretch = distances[first : first + _STRETCH]
        for slot in range(len(listed)):
            bound, count = distances[listed[slot]], np.int32(0)
            for row in range(len(stretch)):
                count = np.int32(count + (stretch[row] < bound))
            counts[slot] += count


@kernel
def _nearest(true: Array, shown: Array, nearest: Array) -> None:
    """List the first rows by `true`. Ties go by `shown`, since any of the tied rows is right."""
    last, bound = len(nearest) - 1, np.inf
    for row in range(len(true)):
        if true[row] > bound:
            continue
        key, slot = (true[row], shown[row]), min(row, last + 1)
        while slot and key < (true[nearest[slot - 1]], shown[nearest[slot - 1]]):
            if slot <= last:
                nearest[slot] = nearest[slot - 1]
            slot -= 1
        if slot <= last:
            nearest[slot] = row
        if row >= last:
            bound = true[nearest[last]]


def from_queries(table: Table, queries: Array) -> Array:
    """Return distances to all rows, with each query before even its own repeats."""
    distances = table(queries)
    distances[np.arange(len(queries)), queries] = -np.inf
    return distances


def queries_per_block(n: int) -> int:
    return len(TILE) * max(1, min(_MOST_QUERIES, _TABLE_VALUES // n) // len(TILE))


class Ranks(NamedTuple):
    """Places among a query's other rows, from 1. Tied rows all take the best of their places."""

    in_data: Array  # of each query's neighbours in the map
    in_map: Array  # of its neighbours in the data


def cross_ranks(
    truth: Distances,
    shown: Distances | None,
    n: int,
    queries: Array,
    neighbors: Array,
    workers: Workers,
) -> Ranks:
    """Rank the map's `neighbors` in the data and, given `shown`, the data's in the map."""
    ranks, everyone = Ranks(*np.zeros((2, *neighbors.shape), np.int64)), np.arange(n)
    true_table, map_table = truth.to(everyone), shown and shown.to(everyone)

    def task(lo: int, hi: int) -> None:
        nearest = np.empty(neighbors.shape[1] + 1, np.int64)
        for at, true in enumerate(from_queries(true_table, queries[lo:hi]), lo):
            _count_nearer(true, neighbors[at], ranks.in_data[at])
            if map_table:
                (mapped,) = from_queries(map_table, queries[at : at + 1])
                _nearest(true, mapped, nearest)
                _count_nearer(mapped, nearest[1:], ranks.in_map[at])

    workers.run(task, len(queries), queries_per_block(n))
    return ranks


def recalls(ranks: Array) -> Array:
    return np.mean(ranks <= ranks.shape[1], axis=1)


def trusts(ranks: Array, n: int) -> Array:
    """Return each query's term of trustworthiness or continuity (Venna and Kaski 2001)."""
    k = ranks.shape[1]
    return 1 - np.mean((ranks - k).clip(0), axis=1) / (n - (3 * k + 1) / 2)
