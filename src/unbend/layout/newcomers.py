"""Moves a cluster of new rows off the old rows that it has gathered on.

Its few outside edges draw it to their mean, which may lie within another cluster. Old rows are
held in place, so as repulsion grows they would cut it in two.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from unbend.graph.edges import Graph
from unbend.layout.islands import STRETCHED, free_places
from unbend.linalg.aggregate import means_by
from unbend.runtime.arrays import Array

_AMONG_NEW = 0.8  # of a row's weight; with less on new rows, it belongs to an old cluster
_FEWEST = 30  # rows; a smaller group is too short to straddle a cluster
_MOST_TIES = 0.1  # of a cluster's weight; with more outside it, its edges know where it belongs
_WATER = 0.5  # spreads, to leave around a moved cluster
_PER_OFFSET = 2.0  # a long cluster's radius, in its rows' mean distances from the centre
_CROWD, _MIDDLE = 10, 0.7  # so many old rows, within this share of its radius, lie across a cluster


def with_newcomers_clear(points: Array, graph: Graph, held: Array, spread: float) -> Array:
    """Return the points, with each buried cluster of rows that are not `held` at a free place."""
    if points.shape[1] > 2:  # there is room to pass by
        return points
    rows = np.flatnonzero(~held)
    edges = graph.matrix(graph.weights)[rows]
    degrees = edges.sum(axis=1)
    is_core = edges @ ~held > _AMONG_NEW * degrees
    if is_core.sum() < _FEWEST:
        return points
    from scipy.spatial import KDTree  # slow to load, and seldom needed

    rows, degrees = rows[is_core], degrees[is_core]
    inner = edges[is_core][:, rows].tocoo()
    spans = np.linalg.norm(points[rows[inner.row]] - points[rows[inner.col]], axis=1)
    inner.data[spans > STRETCHED * spread] = 0
    inner.eliminate_zeros()
    pieces = connected_components(inner, directed=False)[1]
    sizes = np.bincount(pieces)
    ties = 1 - np.bincount(pieces, inner.sum(axis=1)) / np.bincount(pieces, degrees)
    centres, shifts = means_by(pieces, points[rows]), np.zeros((len(sizes), points.shape[1]))
    offsets = np.linalg.norm(points[rows] - centres[pieces], axis=1)
    radii = _PER_OFFSET * np.bincount(pieces, offsets) / sizes
    crowds = KDTree(points[held]).query(centres, [_CROWD])[0][:, 0]
    is_buried = (sizes >= _FEWEST) & (ties < _MOST_TIES) & (crowds < _MIDDLE * radii)
    if not len(buried := np.flatnonzero(is_buried)):
        return points

    land = np.delete(points, rows[np.isin(pieces, buried)], axis=0)
    gaps = np.full(len(buried), _WATER * spread)
    shifts[buried] = (
        free_places(land, centres[buried], radii[buried], gaps, spread) - centres[buried]
    )
    points = points.copy()
    points[rows] += shifts[pieces].astype(points.dtype)
    return points
