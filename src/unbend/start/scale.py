"""Brings any start to the size that the layout works best from."""

import math

import numpy as np

from unbend.graph.edges import Graph
from unbend.runtime.arrays import Array
from unbend.runtime.seeds import noise

# Too large a start tears clusters and lineages, since attraction fades with distance. Too small a
# start crumples a sheet. Both are avoided by making the mean edge about this long, within these
# limits on the deviation along an axis of a plane. More axes hold as many points in less.
_EDGE_LENGTH, _DEVIATIONS = 0.25, (6.5, 12.0)
# A long curve or a vast sheet may pass the upper limit, to keep its edges at least this long.
_LEAST_EDGE_LENGTH = 0.08
_ROWS_PER_DEVIATION = 150  # but not beyond the room that its largest component would need as a line
_JITTER = 0.01  # parts coincident points, and fills axes that the start left flat
_SAMPLED_EDGES = 20_000


def _in_axes(deviation_in_a_plane: float, n_components: int) -> float:
    return math.pow(deviation_in_a_plane, 2 / max(n_components, 2))


def scaled(points: Array, graph: Graph, rng: np.random.Generator, may_grow: bool = True) -> Array:
    """Centre, scale and jitter a start, for a curve of unit spread.

    `may_grow` is false for a start whose edges are short by construction, whatever the data.
    """
    points = points / (np.abs(points).max() or 1)
    points = points - np.array([axis.mean() for axis in points.T])  # quicker than along an axis
    points /= np.sqrt(np.mean(points**2)) or 1
    sources, targets, weights = graph.sample_edges(_SAMPLED_EDGES)
    lengths = np.linalg.norm(points[sources] - points[targets], axis=1)
    per_edge = weights.sum() / max(float((lengths * weights).sum()), 1e-12)
    deviation = _DEVIATIONS[0]
    if may_grow:
        as_line = np.bincount(graph.components).max() / _ROWS_PER_DEVIATION
        needed = min(_LEAST_EDGE_LENGTH * per_edge, as_line)
        deviation = max(np.clip(_EDGE_LENGTH * per_edge, *_DEVIATIONS), needed)
    jittered = noise(rng, points.shape, _JITTER)
    jittered += np.multiply(points, _in_axes(deviation, points.shape[1]), out=points)
    return jittered


def enlarged(points: Array, multiple: float) -> Array:
    """Scale a map up to a multiple of the smallest start. A larger one would tear, so it stays."""
    deviation = np.sqrt(np.mean([axis.var(dtype=float) for axis in points.T]))
    wanted = multiple * _in_axes(_DEVIATIONS[0], points.shape[1])
    return points * np.float32(wanted / deviation) if 0 < deviation < wanted else points
