"""Chooses an index, and finds every row's neighbours with it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from unbend.data.measures import Largest, cost_of
from unbend.data.repeats import inverse
from unbend.data.space import DenseSpace, too_wide
from unbend.index.cells.build import approximate_neighbors
from unbend.index.rows import NEEDS_EUCLIDEAN, IndexedRows, NeighborLists
from unbend.index.sparse.postings import approximate_sparse, is_worthwhile
from unbend.index.tree import build_tree
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers, serially

NN_METHODS = ("auto", "exact", "kd_tree", "brute_force", "approximate")

_TREE_COLUMNS = 10  # with more, a tree prunes too little
_LIST_COST = 12  # keeping the lists costs a scan about as much as this many columns
# An exact search is preferred up to this many multiply-adds (some tens of milliseconds), and for
# so few rows that the approximate one would spend as long on its sample and its cells.
_EXACT_WORK, _EXACT_ROWS = 4e9, 4096

_FEWEST_SPARSE = 10  # rows for each neighbour; with fewer, there is nothing to pass over

_UNDERFLOW = 1e-38  # a squared distance below this has lost its digits
MOST_UNRESOLVED = 0.25  # the share of rows that may be lost to float32 before the data is refused


def _resolve(method: str, data: IndexedRows, k: int) -> str:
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


def unresolved(data: IndexedRows) -> str:
    """Describe the value that is furthest from the centre."""
    space = cast(DenseSpace, data.space)
    rows = np.asarray(data.index.rows)[:, : space.n_features]
    place, column = np.unravel_index(np.abs(rows).argmax(), rows.shape)
    value = float(rows[place, column]) / space.scale + space.centre[column]
    return too_wide(float(value), int(data.firsts[place]), int(column))


def search(
    data: IndexedRows,
    n_others: int,
    method: str,
    rng: np.random.Generator,
    workers: Workers,
    batch_size: int | None = None,
) -> tuple[IndexedRows, NeighborLists]:
    """Index the rows, which reorders them in place, and list each one's nearest others."""
    index: Any = data.index
    order, k = np.arange(len(data)), min(n_others + 1, len(data))
    if method == "kd_tree" and not data.euclidean:
        raise ValueError(f"nn_method='kd_tree' {NEEDS_EUCLIDEAN}")
    if (listed := index.others(k - 1)) is not None:
        return data, NeighborLists(*listed)
    if not index.dense:
        is_rough = method == "approximate" or (method == "auto" and is_worthwhile(index, k))
        if (
            is_rough
            and k > 1
            and len(data) > _FEWEST_SPARSE * k
            and not isinstance(index.measure, Largest)
        ):
            index, order, found = approximate_sparse(index, k, rng, workers)
        else:
            found = index.query(index.rows, k, workers)
    elif (method := _resolve(method, data, k)) == "approximate":
        index, order, found = approximate_neighbors(index, k, rng, workers)
    elif method == "kd_tree":
        index, order = build_tree(index.rows, workers)
        found = index.query(index.rows, k, workers)
    else:
        found = replace(index, batch_size=batch_size).query(index.rows, k, workers)
    data = IndexedRows(data.space, index, inverse(order)[data.places])
    return data, lists_of(data, *found)


def lists_of(data: IndexedRows, indices: Array, squared: Array) -> NeighborLists:
    """Drop each row from the result of its own query, which is used up."""
    is_checked = data.euclidean and indices.shape[1] > 1
    if is_checked and np.mean(squared[:, -1] < _UNDERFLOW) > MOST_UNRESOLVED:
        raise ValueError(unresolved(data))
    put_self_first(indices)
    return NeighborLists(
        _without_first(indices, np.copy), _without_first(squared, data.space.lengths)
    )


def _without_first(lists: Array, convert: Callable[[Array], Array]) -> Array:
    """Convert all but the first column, into the same memory."""
    n, k = lists.shape
    rest = lists.reshape(-1)[: n * (k - 1)].reshape(n, k - 1)

    def move(lo: int, hi: int) -> None:
        rest[lo:hi] = convert(lists[lo:hi, 1:])

    serially(move, n)
    return rest
