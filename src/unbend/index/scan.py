"""Scan rows for the nearest to each query: the inner loop of every index.

Distances between floats are summed from differences, so nothing cancels, and no result depends on
the other queries.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from unbend.data.measures import TILE, Custom, Measure, Squares, tile_of
from unbend.runtime.jit import Array, inline, kernel
from unbend.runtime.lanes.distance import (
    add_products,
    add_squares,
    as_floats,
    less_twice,
    lifted,
    no_squares,
)
from unbend.runtime.lanes.memory import (
    aligned,
    broadcast_column,
    gather_columns,
    load,
    load_some,
    store,
)
from unbend.runtime.lanes.top_k import distance_of, insert, pack
from unbend.runtime.lanes.vector import ONE, WIDTH, Lanes, at_most, depth_of, total
from unbend.runtime.numba_internals import trailing_zeros

_SQUARE = depth_of(WIDTH)
_ROUNDING, _LARGEST = 1e-5, 1e38  # limits on what a custom metric may return


class Panel(NamedTuple):
    """Scratch for 16 queries."""

    columns: Array
    bounds: Array  # the distance that a row must beat
    tile: Array  # the distances to one tile of rows


def new_panel(rows: Array) -> Panel:
    distances = aligned((1 + len(TILE), WIDTH), np.float32)
    return Panel(aligned((rows.shape[1], WIDTH), rows.dtype), distances[0], distances[1:])


@inline
def fill_panel(
    panel: Panel, queries: Array, group: Array, first: int, count: int, lists: Array, k: int
) -> None:
    """Transpose the queries `group[first : first + 16]`. Only the first `count` can match."""
    columns = queries.shape[1]
    if columns >= WIDTH:
        for step in range(0, columns, WIDTH):
            column = min(step, columns - WIDTH)
            store(panel.columns, column, gather_columns(queries, group, first, column, _SQUARE))
    else:
        for column in range(columns):
            store(panel.columns, column, gather_columns(queries, group, first, column, ONE))
    for lane in range(WIDTH):
        panel.bounds[lane] = distance_of(lists[group[first + lane], k - 1]) if lane < count else -1


@inline
def _offer(
    sums: Lanes,
    panel: Panel,
    group: Array,
    first: int,
    first_row: int,
    hi: int,
    lists: Array,
    k: int,
) -> None:
    """Insert those of a tile's distances that beat their queries' bounds."""
    store(panel.tile, 0, sums)
    for first_level in range(0, min(len(TILE), hi - first_row), 4):
        hits = at_most(sums, load(panel.bounds, 0, ONE), first_level)
        while hits:
            bit = trailing_zeros(hits)
            hits &= hits - 1
            level, lane = first_level + (bit >> 4), bit & 15
            if first_row + level < hi:
                query = group[first + lane]
                insert(lists, query, pack(panel.tile[level, lane], first_row + level))
                panel.bounds[lane] = distance_of(lists[query, k - 1])


@inline
def scan_panel(
    measure: Measure,
    panel: Panel,
    group: Array,
    first: int,
    rows: Array,
    lo: int,
    hi: int,
    lists: Array,
    k: int,
) -> None:
    """Offer `rows[lo:hi]` to the queries of a filled panel."""
    for first_row in range(lo, hi, len(TILE)):
        sums = tile_of(measure, panel.columns, rows, first_row)
        _offer(sums, panel, group, first, first_row, hi, lists, k)


@kernel
def _scan_panels(
    measure: Measure,
    queries: Array,
    groups: Array,
    group_spans: Array,
    rows: Array,
    cell_starts: Array,
    lists: Array,
    k: int,
    panel: Panel,
) -> None:
    for cell in range(len(group_spans)):
        end = group_spans[cell, 1] if cell_starts[cell] < cell_starts[cell + 1] else 0
        for first in range(group_spans[cell, 0], end, WIDTH):
            fill_panel(panel, queries, groups, first, end - first, lists, k)
            scan_panel(
                measure,
                panel,
                groups,
                first,
                rows,
                cell_starts[cell],
                cell_starts[cell + 1],
                lists,
                k,
            )


@inline
def _row_term(rows: Array, row: int) -> Any:
    """Return the sum of `r * (r + 2 * LIFT)` over a row's bytes."""
    sums = no_squares(rows, ONE)
    for column in range(0, rows.shape[1], WIDTH):
        values = load_some(rows, (row, column), rows.shape[1] - column)
        sums = add_products(
            lifted(no_squares(rows, ONE)), values, add_products(lifted(values), values, sums)
        )
    return total(sums)


@kernel
def _scan_sketches(
    queries: Array,
    groups: Array,
    group_spans: Array,
    rows: Array,
    cell_starts: Array,
    lists: Array,
    k: int,
    panel: Panel,
    terms: Array,
) -> None:
    """In integers nothing cancels, so a distance may come from products: a third of the work."""
    for cell in range(len(group_spans)):
        lo, hi, begin, end = (
            cell_starts[cell],
            cell_starts[cell + 1],
            group_spans[cell, 0],
            group_spans[cell, 1],
        )
        for row in range(lo, hi if begin < end else lo):
            terms[row - lo, 0] = _row_term(rows, row)
        for first in range(begin, end if lo < hi else begin, WIDTH):
            fill_panel(panel, queries, groups, first, end - first, lists, k)
            own = nothing = no_squares(rows, ONE)
            for column in range(rows.shape[1]):
                values = load(panel.columns, column, ONE)
                own = add_squares(values, nothing, own)
                store(panel.columns, column, lifted(values))
            for first_row in range(lo, hi, len(TILE)):
                sums = no_squares(rows, TILE)
                for column in range(rows.shape[1]):
                    theirs = broadcast_column(rows, first_row, column, TILE)
                    sums = add_products(load(panel.columns, column, ONE), theirs, sums)
                sums = less_twice(own, broadcast_column(terms, first_row - lo, 0, TILE), sums)
                _offer(as_floats(sums), panel, groups, first, first_row, hi, lists, k)


@numba.njit(nogil=True)  # not cached: the caller's function is part of its type
def _scan_pairs(
    function: Any,
    arguments: tuple[Any, ...],
    queries: Array,
    groups: Array,
    group_spans: Array,
    rows: Array,
    cell_starts: Array,
    lists: Array,
) -> None:
    for cell in range(len(group_spans)):
        for query in groups[group_spans[cell, 0] : group_spans[cell, 1]]:
            for row in range(cell_starts[cell], cell_starts[cell + 1]):
                distance = function(queries[query], rows[row], *arguments)
                if not -_ROUNDING < distance < _LARGEST:
                    raise ValueError("The metric returned a negative or non-finite distance.")
                key = pack(abs(distance), row)
                if key < lists[query, -1]:
                    insert(lists, query, key)


def scan_groups(
    measure: Measure,
    queries: Array,
    groups: Array,
    spans: Array,
    rows: Array,
    starts: Array,
    lists: Array,
    k: int,
) -> None:
    """Offer each cell's rows to the queries `groups[begin:end]` of that cell's span.

    `groups` ends with 16 spare entries, since a panel always reads that many.
    """
    if isinstance(measure, Custom):
        _scan_pairs(
            measure.function, measure.arguments, queries, groups, spans, rows, starts, lists
        )
    elif isinstance(measure, Squares) and rows.dtype == np.int32:
        terms = np.empty((np.diff(starts).max(), 1), np.int32)
        _scan_sketches(queries, groups, spans, rows, starts, lists, k, new_panel(rows), terms)
    else:
        _scan_panels(measure, queries, groups, spans, rows, starts, lists, k, new_panel(rows))
