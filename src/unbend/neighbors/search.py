"""Chooses an index, and finds every row's neighbours with it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from unbend.neighbors.approximate import approximate_neighbors
from unbend.neighbors.cells import CellIndex
from unbend.neighbors.distinct import equal_rows, inverse, reorder, row_hashes
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.given import GivenIndex
from unbend.neighbors.inverted import InvertedIndex
from unbend.neighbors.measures import Squares, cost_of
from unbend.neighbors.space import DenseSpace, Space, too_wide
from unbend.neighbors.tree import TreeIndex, build_tree
from unbend.runtime.jit import Array
from unbend.runtime.threads import Workers, serially, start_workers

Index = ExactIndex | TreeIndex | CellIndex | InvertedIndex | GivenIndex

NEEDS_EUCLIDEAN = "needs dense input and a metric that reduces to Euclidean."
NN_METHODS = ("auto", "exact", "kd_tree", "brute_force", "approximate")

_TREE_COLUMNS = 10  # with more, a tree prunes too little
_LIST_COST = 12  # keeping the lists costs a scan about as much as this many columns
# An exact search is preferred up to this many multiply-adds (some tens of milliseconds), and for
# so few rows that the approximate one would spend as long on its sample and its cells.
_EXACT_WORK, _EXACT_ROWS = 1e10, 4096

_UNDERFLOW = 1e-38  # a squared distance below this has lost its digits
MOST_UNRESOLVED = 0.25  # the share of rows that may be lost to float32 before the data is refused


@dataclass(frozen=True)
class Distinct:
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

    def outline(self) -> Array | None:
        return self.space.outline(self.index.rows)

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
class Lists:
    """Each row's nearest other rows, nearest first. A gap is index -1 at length infinity."""

    indices: Array
    lengths: Array


def _resolve(method: str, data: Distinct, k: int) -> str:
    n, columns = data.index.rows.shape
    work = n * n * (columns * cost_of(data.space.measure) + _LIST_COST)
    narrow = data.euclidean and columns <= _TREE_COLUMNS
    if method == "auto":
        cheap = n <= max(_EXACT_ROWS, 16 * k) or work <= _EXACT_WORK
        method = "exact" if cheap or narrow else "approximate"
    if method == "exact":
        return "kd_tree" if narrow else "brute_force"
    return "brute_force" if k < 2 else method


def put_self_first(indices: Array) -> Array:
    """Swap each row to the head of its own list, where another row at distance 0 stood."""
    rows = np.flatnonzero(indices[:, 0] != np.arange(len(indices)))
    lists = indices[rows]
    indices[rows] = np.where(lists == rows[:, None], lists[:, :1], lists)
    indices[rows, 0] = rows
    return indices


def unresolved(data: Distinct) -> str:
    """Describe the value that is furthest from the centre."""
    space = cast(DenseSpace, data.space)
    rows = cast(Array, data.index.rows)[:, : space.n_features]
    place, column = np.unravel_index(np.abs(rows).argmax(), rows.shape)
    value = float(rows[place, column]) / space.scale + space.centre[column]
    return too_wide(value, data.firsts[place], int(column))


def search(
    data: Distinct,
    n_others: int,
    method: str,
    rng: np.random.Generator,
    workers: Workers,
    batch_size: int | None = None,
) -> tuple[Distinct, Lists]:
    """Index the rows, which reorders them in place, and list each one's nearest others."""
    index, order, k = data.index, np.arange(len(data)), min(n_others + 1, len(data))
    if method == "kd_tree" and not data.euclidean:
        raise ValueError(f"nn_method='kd_tree' {NEEDS_EUCLIDEAN}")
    if isinstance(index, GivenIndex):
        return data, Lists(*index.others(k - 1))
    if not isinstance(index, ExactIndex):
        found = index.query(cast(Any, index.rows), k, workers)
    elif (method := _resolve(method, data, k)) == "approximate":
        index, order, found = approximate_neighbors(index, k, rng, workers)
    elif method == "kd_tree":
        order, axes, boxes = build_tree(index.rows, workers)
        reorder(index.rows, order)
        index = TreeIndex(index.rows, axes, boxes)
        found = index.query(index.rows, k, workers)
    else:
        found = index.query(index.rows, k, workers, batch_size)
    data = Distinct(data.space, index, inverse(order)[data.places])
    return data, lists_of(data, *found)


def lists_of(data: Distinct, indices: Array, squared: Array) -> Lists:
    """Drop each row from the result of its own query, which is used up."""
    if (
        data.euclidean
        and indices.shape[1] > 1
        and np.mean(squared[:, -1] < _UNDERFLOW) > MOST_UNRESOLVED
    ):
        raise ValueError(unresolved(data))
    put_self_first(indices)
    return Lists(_without_first(indices, np.copy), _without_first(squared, data.space.lengths))


def _without_first(lists: Array, convert: Callable[[Array], Array]) -> Array:
    """Convert all but the first column, into the same memory."""
    n, k = lists.shape
    rest = lists.reshape(-1)[: n * (k - 1)].reshape(n, k - 1)

    def move(lo: int, hi: int) -> None:
        rest[lo:hi] = convert(lists[lo:hi, 1:])

    serially(move, n)
    return rest
