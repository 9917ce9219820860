"""What Manifold Sculpting preserves: the distance to each neighbour, and an angle at it.

The angle lies at the neighbour, between the row and the neighbour's most collinear neighbour, its
partner. Arrays have a column for each neighbour, padded to whole vectors.
"""

from typing import NamedTuple

import numpy as np

from unbend.index.rows import NeighborLists
from unbend.index.scans.pairs import squared_distance
from unbend.runtime.arrays import Array
from unbend.runtime.jit import kernel
from unbend.runtime.lanes.vector import WIDTH
from unbend.runtime.threads import Workers, block_rows

_SHORTCUT = 3  # times the distance to a row's furthest neighbour
_FEWEST_NEARER = 8  # with fewer neighbours, paths zigzag


class Relations(NamedTuple):
    neighbors: Array
    partners: Array
    lengths: Array  # in units of their mean
    angles: Array
    counted: Array  # one row: 1 for a neighbour, 0 for padding


class Sides(NamedTuple):
    """Products of the two sides of each angle: to the row, and to the partner."""

    near: Array  # squared
    far: Array  # squared
    both: Array


def mean_length(lists: NeighborLists, longest: float) -> float:
    return (
        float(np.minimum(lists.lengths, longest).sum(dtype=float) / max(lists.lengths.size, 1))
        or 1.0
    )


def nearer_half(lists: NeighborLists) -> NeighborLists:
    count = max(_FEWEST_NEARER, lists.indices.shape[1] // 2)
    return NeighborLists(
        *(np.ascontiguousarray(part[:, :count]) for part in (lists.indices, lists.lengths))
    )


def nearest_instead(lists: NeighborLists, unwanted: Array) -> NeighborLists:
    """Put a row's nearest neighbour in the place of each unwanted one."""
    return NeighborLists(
        *(np.where(unwanted, part[:, :1], part) for part in (lists.indices, lists.lengths))
    )


def without_shortcuts(lists: NeighborLists, own: Array, points: Array) -> NeighborLists:
    """Drop the neighbours whose points lie far from the row's own: they are across a fold."""
    unwanted = np.empty(lists.indices.shape, bool)
    for slot, column in enumerate(lists.indices.T):
        squared = ((points[column] - own) ** 2).cumsum(axis=1)[:, -1]
        unwanted[:, slot] = np.sqrt(squared) > _SHORTCUT * lists.lengths[:, -1]
    return nearest_instead(lists, unwanted)


def _padded(array: Array, dtype: type) -> Array:
    out = np.zeros((len(array), -(-array.shape[1] // WIDTH) * WIDTH), dtype)
    out[:, : array.shape[1]] = array
    return out


@kernel
def _find_partners(
    lo: int,
    hi: int,
    queries: Array,
    indices: Array,
    rows: Array,
    onward: tuple[Array, Array],
    partners: Array,
) -> None:
    """`onward` holds the training rows' own neighbours and their distances."""
    for query in range(lo, hi):
        for slot in range(indices.shape[1]):
            neighbor = indices[query, slot]
            near = squared_distance(queries, query, rows, neighbor)
            partners[query, slot], straightest = neighbor, np.inf
            for step in range(onward[0].shape[1]):
                other, far = onward[0][neighbor, step], onward[1][neighbor, step]
                across = squared_distance(queries, query, rows, other)
                leaning = (near + far * far - across) / far  # the cosine, times a constant
                if across > 0 and leaning < straightest:  # a row is never its own partner
                    partners[query, slot], straightest = other, leaning


@kernel
def _measure(
    lo: int, hi: int, queries: Array, rows: Array, neighbors: Array, partners: Array, sides: Sides
) -> None:
    for query in range(lo, hi):
        for slot in range(neighbors.shape[1]):
            neighbor, partner = neighbors[query, slot], partners[query, slot]
            near = squared_distance(queries, query, rows, neighbor)
            far = squared_distance(rows, partner, rows, neighbor)
            across = squared_distance(queries, query, rows, partner)
            sides.near[query, slot], sides.far[query, slot] = near, far
            sides.both[query, slot] = (near + far - across) / 2


def sides_of(
    queries: Array, rows: Array, neighbors: Array, partners: Array, workers: Workers
) -> Sides:
    sides = Sides(*np.empty((3, *neighbors.shape), np.float32))
    block = block_rows(16 * neighbors.shape[1] * (rows.shape[1] + WIDTH))
    workers.run(_measure, len(queries), block, queries, rows, neighbors, partners, sides)
    return sides


def relate(
    queries: Array,
    indices: Array,
    rows: Array,
    onward: tuple[Array, Array],
    unit: float,
    longest: float,
    n_components: int,
    workers: Workers,
) -> Relations:
    """Record the relations of queries to their neighbours. No length exceeds `longest`."""
    partners, k = np.empty_like(indices), indices.shape[1]
    block = block_rows(4 * k * k * (rows.shape[1] + WIDTH))
    workers.run(_find_partners, len(queries), block, queries, indices, rows, onward, partners)
    sides = sides_of(queries, rows, indices, partners, workers)
    lengths = np.sqrt(sides.near)
    products = lengths * np.sqrt(sides.far)
    cosines = np.divide(sides.both, products, out=np.zeros_like(products), where=products > 0)
    angles = np.arccos(cosines.clip(-1, 1))
    if n_components == 1:  # on a line, an angle is either flat or folded
        angles[angles > 0] = np.pi
    angles[lengths > longest] = 0  # an outlier's angles are lost in rounding
    return Relations(
        _padded(indices, np.uint32),
        _padded(partners, np.uint32),
        _padded(np.minimum(lengths, longest) / unit, np.float32),
        _padded(angles, np.float32),
        _padded(np.ones((1, k)), np.float32)[0],
    )


def straight_lists(
    lists: NeighborLists, queries: Array, rows: Array, workers: Workers
) -> NeighborLists:
    """Return the lists with the straight distances between the stored rows, whatever the metric."""
    sides = sides_of(queries, rows, lists.indices, lists.indices, workers)
    return NeighborLists(lists.indices, np.sqrt(sides.near))
