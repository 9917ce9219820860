"""The two values that a search gives: the indexed rows, and their lists of neighbours."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.data.measures import Squares
from unbend.data.repeats import equal_rows, row_hashes
from unbend.data.space import DenseSpace, Space
from unbend.index.protocol import Index
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers, start_workers

NEEDS_EUCLIDEAN = "needs dense input and a metric that reduces to Euclidean."


@dataclass(frozen=True)
class IndexedRows:
    """The distinct rows of some data, in the order of their index."""

    space: Space
    index: Index
    places: Array  # row i of the data is index.rows[places[i]]

    def __len__(self) -> int:
        return len(self.index.rows)

    @property
    def euclidean(self) -> bool:
        """Whether the rows are dense, and straight distances between them order the pairs."""
        return isinstance(self.space, DenseSpace) and isinstance(self.space.measure, Squares)

    def projection(self, some: Any = slice(None)) -> Array | None:
        return self.space.projection(self.index.rows[some])

    @functools.cached_property
    def _by_hash(self) -> tuple[Array, Array]:
        with start_workers(1) as workers:
            hashes = row_hashes(self.index.rows, workers)
        order = np.argsort(hashes, kind="stable")
        return hashes[order], order

    def find(self, rows: Any, workers: Workers) -> Array:
        """Return the distinct row that equals each of `rows`, or -1."""
        (hashes, order), wanted = self._by_hash, row_hashes(rows, workers)
        slots = np.minimum(np.searchsorted(hashes, wanted), len(hashes) - 1)
        likely, found = np.flatnonzero(hashes[slots] == wanted), np.full(len(rows), -1)
        if len(likely):
            sure = likely[equal_rows(rows, likely, self.index.rows, order[slots[likely]], workers)]
            found[sure] = order[slots[sure]]
        return found

    @functools.cached_property
    def firsts(self) -> Array:
        """The first row of the data that equals each distinct row."""
        firsts = np.full(len(self), len(self.places))
        np.minimum.at(firsts, self.places, np.arange(len(self.places)))
        return firsts

    def with_repeats(self, indices: Array, lengths: Array, k: int) -> tuple[Array, Array]:
        """Turn lists of distinct rows into lists of `k` rows of the data, repeats included."""
        if len(self.places) == len(self):
            return self.firsts.astype(np.int32)[indices], lengths
        members, sizes = np.argsort(self.places, kind="stable"), np.bincount(self.places)
        taken = np.diff(np.minimum(sizes[indices].cumsum(axis=1), k), prepend=0).ravel()
        within = np.arange(len(indices) * k) - np.repeat(taken.cumsum() - taken, taken)
        rows = members[np.repeat((sizes.cumsum() - sizes)[indices], taken) + within]
        return rows.astype(np.int32).reshape(-1, k), np.repeat(lengths, taken).reshape(-1, k)


@dataclass(frozen=True)
class NeighborLists:
    """Each row's nearest other rows, nearest first. A gap is index -1 at length infinity."""

    indices: Array
    lengths: Array


def radii_of(lists: NeighborLists) -> Array:
    """Return the length to each row's last neighbour, or 0 if it has none."""
    if not lists.lengths.shape[1]:
        return np.zeros(len(lists.lengths), np.float32)
    radii = lists.lengths[:, -1].copy()
    short = lists.lengths[np.isinf(radii)]
    radii[np.isinf(radii)] = np.where(short < np.inf, short, 0).max(axis=1)
    return radii
