"""Chooses an index, and finds every row's neighbours with it."""

import functools
from dataclasses import dataclass

import numpy as np

from unbend.neighbors.approximate import approximate_neighbors
from unbend.neighbors.cells import CellIndex
from unbend.neighbors.distinct import drop_repeats, equal_rows, inverse, reorder, row_hashes
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.space import Space, too_wide
from unbend.neighbors.tree import TreeIndex, build_tree
from unbend.runtime.jit import Array
from unbend.runtime.threads import Workers, start_workers
from unbend.runtime.warn import warn

Index = ExactIndex | TreeIndex | CellIndex

NN_METHODS = ("auto", "exact", "kd_tree", "brute_force", "approximate")

_TREE_COLUMNS = 10  # with more, a tree prunes too little
_LIST_COST = 12  # keeping the lists costs a scan about as much as this many columns
# An exact search is preferred up to this many multiply-adds (some tens of milliseconds), and for
# so few rows that the approximate one would spend as long on its sample and its cells.
_EXACT_WORK, _EXACT_ROWS = 1e10, 4096

_UNDERFLOW = 1e-38  # a squared distance below this has lost its digits
_MOST_UNRESOLVED = 0.25  # the share of rows that may be lost to float32 before the data is refused
_FEW_MERGED = 15


@dataclass(frozen=True)
class Distinct:
    """The distinct rows of some data, in the order of their index."""

    space: Space
    index: Index
    places: Array  # row i of the data is index.rows[places[i]]

    def __len__(self) -> int:
        return len(self.index.rows)

    @functools.cached_property
    def _by_hash(self) -> tuple[Array, Array]:
        with start_workers(1) as workers:
            hashes = row_hashes(self.index.rows, workers)
        order = np.argsort(hashes, kind="stable")
        return hashes[order], order

    def find(self, rows: Array, workers: Workers) -> Array:
        """Return the distinct row that equals each of `rows`, or -1."""
        (hashes, order), wanted = self._by_hash, row_hashes(rows, workers)
        slots = np.minimum(np.searchsorted(hashes, wanted), len(hashes) - 1)
        likely, found = np.flatnonzero(hashes[slots] == wanted), np.full(len(rows), -1)
        if len(likely):
            sure = likely[equal_rows(rows, likely, self.index.rows, order[slots[likely]], workers)]
            found[sure] = order[slots[sure]]
        return found

    @property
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


def _resolve(method: str, n: int, columns: int, k: int) -> str:
    cheap = n <= max(_EXACT_ROWS, 16 * k) or n * n * (columns + _LIST_COST) <= _EXACT_WORK
    if method == "auto":
        method = "exact" if cheap or columns <= _TREE_COLUMNS else "approximate"
    if method == "exact":
        return "kd_tree" if columns <= _TREE_COLUMNS else "brute_force"
    return "brute_force" if k < 2 else method


def put_self_first(indices: Array) -> Array:
    """Swap each row to the head of its own list, where another row at distance 0 stood."""
    rows = np.flatnonzero(indices[:, 0] != np.arange(len(indices)))
    lists = indices[rows]
    indices[rows] = np.where(lists == rows[:, None], lists[:, :1], lists)
    indices[rows, 0] = rows
    return indices


def _unresolved(data: Distinct) -> str:
    """Describe the value that is furthest from the centre."""
    rows, space = data.index.rows[:, : data.space.n_features], data.space
    place, column = np.unravel_index(np.abs(rows).argmax(), rows.shape)
    value = float(rows[place, column]) / space.scale + space.centre[column]
    return too_wide(value, data.firsts[place], int(column))


def _check_repeats(X: Array, data: Distinct, workers: Workers) -> None:
    """Rounding may merge a few near-equal rows, but a whole group must not vanish unremarked."""
    crowded = np.flatnonzero(np.bincount(data.places)[data.places] > _FEW_MERGED)
    differing = crowded[~equal_rows(X, crowded, X, data.firsts[data.places[crowded]], workers)]
    counts = np.bincount(data.places[differing])
    lost = counts[counts > _FEW_MERGED].sum()
    if lost > _MOST_UNRESOLVED * len(X):
        raise ValueError(_unresolved(data))
    if lost:
        warn(
            f"{lost} rows of X differ too little for float32 beside the rest, and count as repeats."
        )


def distinct_rows(X: Array, metric: str, workers: Workers) -> Distinct:
    """Bring the data through the door."""
    space, rows = Space.fit(X, metric, workers)
    rows, places = drop_repeats(rows, workers)
    data = Distinct(space, ExactIndex(rows), places)
    if len(rows) < len(X) and metric == "euclidean":  # under cosine, unequal rows may be parallel
        _check_repeats(X, data, workers)
    return data


def search(
    data: Distinct,
    n_others: int,
    method: str,
    rng: np.random.Generator,
    workers: Workers,
    batch_size: int | None = None,
) -> tuple[Distinct, Lists]:
    """Index the rows, which reorders them in place, and list each one's nearest others."""
    rows = data.index.rows
    k = min(n_others + 1, len(rows))
    method = _resolve(method, len(rows), rows.shape[1], k)
    index: Index
    if method == "approximate":
        index, order, found = approximate_neighbors(rows, k, rng, workers)
    elif method == "kd_tree":
        order, axes, boxes = build_tree(rows, workers)
        reorder(rows, order)
        index = TreeIndex(rows, axes, boxes)
        found = index.query(rows, k, workers)
    else:
        index, order = ExactIndex(rows), np.arange(len(rows))
        found = index.query(rows, k, workers, batch_size)
    data = Distinct(data.space, index, inverse(order)[data.places])
    return data, lists_of(data, *found)


def lists_of(data: Distinct, indices: Array, squared: Array) -> Lists:
    """Drop each row from the result of its own query."""
    if indices.shape[1] > 1 and np.mean(squared[:, -1] < _UNDERFLOW) > _MOST_UNRESOLVED:
        raise ValueError(_unresolved(data))
    others = np.ascontiguousarray(put_self_first(indices)[:, 1:])
    return Lists(others, np.ascontiguousarray(data.space.lengths(squared[:, 1:])))
