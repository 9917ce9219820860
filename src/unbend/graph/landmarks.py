"""A small stand-in for a graph: landmarks, the cells around them, and the links between cells."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from unbend.graph.edges import Graph
from unbend.graph.geodesic import Territories
from unbend.runtime.jit import Array, kernel
from unbend.runtime.threads import Workers

# A sparse or noisy graph has the odd edge across a fold, but such edges are few and weak. A link
# therefore needs this sum of squared weights: one firm edge, or several loose ones.
_LINK_SUPPORT = 0.3
_ANY_EDGE = 1e-9  # the support of an edge without weight
_BLOCK, _TABLE_VALUES = 1 << 15, 1 << 21  # rows that share a table of borders; all tables together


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


def _borders(graph: Graph, territories: Territories, workers: Workers) -> tuple[Array, Array]:
    """Return the shortest path through the edges between each two cells, and their support."""
    edges, count = (
        (graph.starts, graph.targets, graph.lengths, graph.weights),
        len(territories.sources),
    )
    block, tables = max(_BLOCK, -(-len(graph) // max(1, _TABLE_VALUES // count**2))), {}

    def task(lo: int, hi: int) -> None:
        tables[lo] = np.full((count, count), np.inf, np.float32), np.zeros((count, count))
        _cross_borders(lo, hi, *edges, territories.nearest, territories.reach, *tables[lo])

    workers.run(task, len(graph), block)
    shortest, supports = zip(*(tables[lo] for lo in sorted(tables)), strict=True)
    return functools.reduce(np.minimum, shortest), functools.reduce(np.add, supports)


def _all_paths(links: Array) -> Array:
    """Floyd and Warshall's method, in place. For so few landmarks it beats Dijkstra's."""
    np.fill_diagonal(links, 0)
    for via in links:
        np.minimum(links, via[:, None] + via, out=links)
    return links


def find_landmarks(
    graph: Graph, count: int, rng: np.random.Generator, workers: Workers
) -> Landmarks:
    territories = _grow(graph, count, rng)
    shortest, supports = _borders(graph, territories, workers)
    supports = np.triu(supports, 1)
    costs = sp.csr_matrix(np.divide(1, supports, out=np.zeros_like(supports), where=supports > 0))
    # A weak link stays only where nothing better joins its two sides.
    kept = (supports >= _LINK_SUPPORT) | (minimum_spanning_tree(costs).toarray() > 0)
    links = np.where(kept, np.maximum(shortest, np.finfo(np.float32).tiny), np.inf)
    geodesics = _all_paths(np.minimum(links, links.T)).astype(float)
    return Landmarks(territories.sources, territories.nearest, geodesics)
