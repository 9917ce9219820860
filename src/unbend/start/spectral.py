"""The spectral start: Laplacian eigenvectors, for each component of the graph."""

import numpy as np

from unbend.graph.edges import Graph
from unbend.linalg.eigen import laplacian_eigenpairs
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers
from unbend.start.components import arrangement, split

_TOLERANCE = 1e-2  # the layout moves every point much further than this
_LEAST_WEIGHT = 1e-4  # keeps a component in one piece where the set operations left no weight
_LEAST_ROWS = 32  # a smaller component needs no start of its own
_FAR = 4.0  # standard deviations; a loosely tied handful of rows can lie far beyond


def spectral_positions(
    graph: Graph, rows: Array | None, n_components: int, rng: np.random.Generator, workers: Workers
) -> Array:
    points = rng.standard_normal((len(graph), n_components))
    weights = graph.matrix(np.maximum(graph.weights, _LEAST_WEIGHT))
    for members, part in split(weights, graph.components, min(_LEAST_ROWS, len(graph))):
        count = min(n_components, len(members) - 1)
        _, vectors = laplacian_eigenpairs(part, count, _TOLERANCE, rng, workers)
        vectors /= np.sqrt(part.sum(axis=1))[:, None]
        points[members, :count] = (vectors / vectors.std(axis=0)).clip(-_FAR, _FAR)
    offsets, factors = arrangement(points, graph.components, rows, rng, resize=True)
    return points * factors[graph.components, None] + offsets[graph.components]
