"""Sixteen queries side by side, to which a scan offers its rows a tile at a time."""

from typing import NamedTuple

import numpy as np

from unbend.data.measures import TILE
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import inline
from unbend.runtime.lanes.memory import gather_columns, load, store
from unbend.runtime.lanes.top_k import distance_of, insert, pack
from unbend.runtime.lanes.vector import ONE, WIDTH, Lanes, at_most, depth_of
from unbend.runtime.numba_internals import trailing_zeros

_SQUARE = depth_of(WIDTH)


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
def offer_tile(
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
