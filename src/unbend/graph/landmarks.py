"""A small stand-in for a graph: landmarks, the cells around them, and the links between cells."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from unbend.graph.edges import Graph
from unbend.graph.steps import Cells, GraphSteps
from unbend.runtime.arrays import Array

# A sparse or noisy graph has the odd edge across a fold, but such edges are few and weak. A link
# therefore needs this sum of squared weights: one firm edge, or several loose ones.
_LINK_SUPPORT = 0.3


@dataclass(frozen=True)
class Landmarks:
    rows: Array
    cells: Array  # each row's landmark, or -1 if its component has none
    geodesics: Array  # between landmarks; infinite where no path joins them


def _grow(territories: Cells, count: int, rng: np.random.Generator) -> None:
    """Draw half of the landmarks evenly, and the rest as k-means++ does, but along the graph.

    A cell grown along the graph cannot straddle a fold, as a cell of the feature space can.
    """
    n = len(territories.reach)
    territories.add(rng.choice(n, count - count // 2, replace=False))
    if count > 1:
        remote = np.minimum(territories.reach, np.finfo(np.float32).max).astype(float) ** 2
        priority = remote / rng.exponential(size=n)
        priority[territories.sources] = -1
        least = max(np.partition(priority, -(count // 2))[-(count // 2)], 0)
        best = np.flatnonzero(priority >= least)  # `argpartition` settles ties by the processor
        territories.add(np.sort(best[np.argsort(-priority[best], kind="stable")[: count // 2]]))


def _all_paths(links: Array) -> Array:
    """Floyd and Warshall's method, in place. For so few landmarks it beats Dijkstra's."""
    np.fill_diagonal(links, 0)
    for via in links:
        np.minimum(links, via[:, None] + via, out=links)
    return links


def find_landmarks(
    graph: Graph, count: int, rng: np.random.Generator, steps: GraphSteps
) -> Landmarks:
    _grow(territories := steps.territories(graph), count, rng)
    shortest, supports = territories.borders(steps.workers)
    supports = np.triu(supports, 1)
    costs = sp.csr_matrix(np.divide(1, supports, out=np.zeros_like(supports), where=supports > 0))
    # A weak link stays only where nothing better joins its two sides.
    kept = (supports >= _LINK_SUPPORT) | (minimum_spanning_tree(costs).toarray() > 0)
    links = np.where(kept, np.maximum(shortest, np.finfo(np.float32).tiny), np.inf)
    geodesics = _all_paths(np.minimum(links, links.T)).astype(float)
    return Landmarks(territories.sources, territories.nearest, geodesics)
