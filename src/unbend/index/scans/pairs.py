"""Distances between single pairs of rows."""

from typing import Any

from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.distance import add_squares, as_floats, no_squares
from unbend.runtime.lanes.memory import load, load_some, prefetch
from unbend.runtime.lanes.top_k import empty_lists, insert, pack
from unbend.runtime.lanes.vector import ONE, WIDTH, depth_of, total

_FETCHED = 64  # values of a row that are asked for early; the processor foresees the rest
_STRIDE = depth_of(4)  # independent sums, to keep the multiply-add units busy


@inline
def squared_distance(left: Array, i: int, right: Array, j: int) -> Any:
    columns, column = left.shape[1], 0
    wide, narrow = no_squares(left, _STRIDE), no_squares(left, ONE)
    while column + WIDTH * len(_STRIDE) <= columns:
        wide = add_squares(
            load(left, (i, column), _STRIDE), load(right, (j, column), _STRIDE), wide
        )
        column += WIDTH * len(_STRIDE)
    while column + WIDTH <= columns:
        narrow = add_squares(load(left, (i, column), ONE), load(right, (j, column), ONE), narrow)
        column += WIDTH
    rest = columns - column
    narrow = add_squares(
        load_some(left, (i, column), rest), load_some(right, (j, column), rest), narrow
    )
    return total(as_floats(wide)) + total(as_floats(narrow))


@inline
def fetch_early(rows: Array, row: int, most: int) -> None:
    for column in range(0, min(rows.shape[1], most), WIDTH):
        prefetch(rows, (row, column))


@kernel
def _rerank(queries: Array, shortlists: Array, rows: Array, lists: Array) -> None:
    for query in range(len(queries)):
        for slot in range(shortlists.shape[1]):
            row = shortlists[query, slot]
            fetch_early(rows, shortlists[min(query + 1, len(queries) - 1), slot], _FETCHED)
            if row >= 0:
                insert(lists, query, pack(squared_distance(queries, query, rows, row), row))


def rerank(queries: Array, shortlists: Array, rows: Array, k: int) -> Array:
    """Return lists of the `k` shortlisted rows that are nearest in all columns."""
    lists = empty_lists(len(queries), k)
    _rerank(queries, shortlists, rows, lists)
    return lists
