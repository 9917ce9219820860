"""A small stand-in for a graph: landmarks, the cells around them, and the links between cells."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree

from unbend.graph.edges import Graph
from unbend.graph.geodesic import Territories
from unbend.runtime.jit import Array, kernel
from unbend.runtime.threads import serially

# A sparse or noisy graph has the odd edge across a fold, but such edges are few and weak. A link
# therefore needs this sum of squared weights: one firm edge, or several loose ones.
_LINK_SUPPORT = 0.3
_ANY_EDGE = 1e-9  # the support of an edge without weight


@dataclass(frozen=True)
class Landmarks:
    rows: Array
    cells: Array  # each row's landmark, or -1 if its component has none
    geodesics: Array  # between landmarks; infinite where no path joins them


def _grow(graph: Graph, count: int, rng: np.random.Generator) -> Territories:
    """Draw half of the landmarks evenly, and the rest as k-means++ does, but along the graph.

    A cell grown along the graph cannot straddle a fold, as a cell of the feature space can.
    """
    territories = Territories(graph)
    territories.add(rng.choice(len(graph), count - count // 2, replace=False))
    if count > 1:
        remote = np.minimum(territories.reach, np.finfo(np.float32).max).astype(float) ** 2
        priority = remote / rng.exponential(size=len(graph))
        priority[territories.sources] = -1
        least = max(np.partition(priority, -(count // 2))[-(count // 2)], 0)
        best = np.flatnonzero(priority >= least)  # `argpartition` settles ties by the processor
        territories.add(np.sort(best[np.argsort(-priority[best], kind="stable")[: count // 2]]))
    return territories


@kernel
def _cross_borders(
    lo: int,
    hi: int,
    starts: Array,
    targets: Array,
    lengths: Array,
    weights: Array,
    cells: Array,
    reach: Array,
    shortest: Array,
    supports: Array,
) -> None:
    for row in range(lo, hi):
        if cells[row] >= 0:
            paths, support = shortest[cells[row]], supports[cells[row]]
            for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                other = np.uint32(targets[edge])
                cell = np.uint32(cells[other])
                paths[cell] = min(paths[cell], reach[row] + lengths[edge] + reach[other])
                support[cell] += weights[edge] * weights[edge] + _ANY_EDGE


def find_landmarks(graph: Graph, count: int, rng: np.random.Generator) -> Landmarks:
    territories = _grow(graph, count, rng)
    shortest = np.full((count, count), np.inf, np.float32)
    supports = np.zeros((count, count))
    edges = graph.starts, graph.targets, graph.lengths, graph.weights
    serially(
        _cross_borders,
        len(graph),
        *edges,
        territories.nearest,
        territories.reach,
        shortest,
        supports,
    )
    first, second = np.nonzero(np.triu(supports, 1))
    lengths = np.maximum(shortest[first, second], np.finfo(np.float32).tiny).astype(float)
    support = supports[first, second]

    def links(values: Array, kept: Array | slice = slice(None)) -> sp.csr_matrix:
        return sp.csr_matrix((values[kept], (first[kept], second[kept])), shape=supports.shape)

    # A weak link stays only where nothing better joins its two sides.
    bridges = minimum_spanning_tree(links(1 / support)).toarray()[first, second] > 0
    geodesics = dijkstra(links(lengths, (support >= _LINK_SUPPORT) | bridges), directed=False)
    return Landmarks(territories.sources, territories.nearest, geodesics)
