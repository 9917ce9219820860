"""Brings any start to the size that the layout works best from."""

import numpy as np

from unbend.graph.edges import Graph
from unbend.runtime.jit import Array

# Too large a start tears clusters and lineages, since attraction fades with distance. Too small a
# start crumples a sheet. Both are avoided by making the mean edge about this long.
_EDGE_LENGTH = 0.25
# Limits on the deviation along an axis of a plane. More axes hold as many points in less.
_LEAST_DEVIATION, _MOST_DEVIATION = 3.5, (12.0, 100.0)
_ROWS_PER_DEVIATION = (
    150  # sets the upper limit: room for the largest component to be one long line
)
_JITTER = 0.01  # parts coincident points, and fills axes that the start left flat
_SAMPLED_EDGES = 20_000


def scaled(points: Array, graph: Graph, rng: np.random.Generator, may_grow: bool = True) -> Array:
    """Centre, scale and jitter a start, for a curve of unit spread.

    `may_grow` is false for a start whose edges are short by construction, whatever the data.
    """
    points = points / (np.abs(points).max() or 1)
    points = points - points.mean(axis=0)
    points /= np.sqrt(np.mean(points**2)) or 1
    sources, edges = graph.sample_edges(_SAMPLED_EDGES)
    lengths = np.linalg.norm(points[sources] - points[graph.targets[edges]], axis=1)
    weights = graph.weights[edges]
    wanted = _EDGE_LENGTH * weights.sum() / max(float(lengths @ weights), 1e-12)
    largest = np.bincount(graph.components).max()
    most = (
        np.clip(largest / _ROWS_PER_DEVIATION, *_MOST_DEVIATION) if may_grow else _LEAST_DEVIATION
    )
    deviation = np.clip(wanted, _LEAST_DEVIATION, most) ** (2 / max(points.shape[1], 2))
    jitter = _JITTER * rng.standard_normal(points.shape, np.float32)
    return (deviation * points + jitter).astype(np.float32)
