"""Brings any start to the size that the layout works best from."""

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
    deviation = float(deviation) ** (2 / max(points.shape[1], 2))
    jittered = noise(rng, points.shape, _JITTER)
    jittered += np.multiply(points, deviation, out=points)
    return jittered
