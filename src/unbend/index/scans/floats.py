"""Scan rows for the nearest to each query: the inner loop of every index.

Distances between floats are summed from differences, so nothing cancels, and no result depends on
the other queries.
"""

from typing import Any

import numba
import numpy as np

from unbend.data.measures import TILE, Custom, Measure, Squares, tile_of
from unbend.index.scans.panel import Panel, fill_panel, new_panel, offer_tile
from unbend.index.scans.sketches import scan_sketches
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.top_k import insert, pack
from unbend.runtime.lanes.vector import WIDTH

_ROUNDING, _LARGEST = 1e-5, 1e38  # limits on what a custom metric may return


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
        offer_tile(sums, panel, group, first, first_row, hi, lists, k)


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
    terms: Array | None = None,
) -> None:
    """Offer each cell's rows to the queries `groups[begin:end]` of that cell's span.

    `groups` ends with 16 spare entries, since a panel always reads that many. Sketches that are
    scanned often come with their `terms`.
    """
    if isinstance(measure, Custom):
        _scan_pairs(
            measure.function, measure.arguments, queries, groups, spans, rows, starts, lists
        )
    elif isinstance(measure, Squares) and rows.dtype == np.int32:
        scan_sketches(queries, groups, spans, rows, starts, lists, k, terms)
    else:
        _scan_panels(measure, queries, groups, spans, rows, starts, lists, k, new_panel(rows))
