"""The second stage: a weight for each edge between neighbours."""

from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.gaussian import gaussian_graph, sigmas_of
from unbend.graph.pruning import connected
from unbend.stages.neighbors import NeighborGraph
from unbend.stages.run import Run


def fuzzy_affinities(
    neighbors: NeighborGraph,
    run: Run,
    local_connectivity: float = 1.0,
    bandwidth: float = 1.0,
    set_op_mix_ratio: float = 1.0,
    disconnection_distance: float | None = None,
) -> Graph:
    """Return UMAP's graph. `graph.matrix(graph.weights)` shows it as a sparse matrix.

    Parameters
    ----------
    neighbors : NeighborGraph
    run : Run
    local_connectivity, bandwidth, set_op_mix_ratio, disconnection_distance
        As in `unbend.UMAP`.
    """
    fuzzy, lists = Fuzzy(local_connectivity, bandwidth, set_op_mix_ratio), neighbors.lists
    with run.progress.stage("graph"):
        if not neighbors.precomputed:
            lists = connected(lists, neighbors.data.space, disconnection_distance)
        return run.backend.fuzzy_graph(fuzzy, lists)


def gaussian_affinities(neighbors: NeighborGraph, run: Run, bandwidth_neighbor: int = 18) -> Graph:
    """Return the graph of Laplacian eigenmaps.

    Parameters
    ----------
    neighbors : NeighborGraph
    run : Run
    bandwidth_neighbor : int, default=18
        As in `unbend.LaplacianEigenmaps`.
    """
    with run.progress.stage("graph"):
        sigmas = sigmas_of(neighbors.lists.lengths, bandwidth_neighbor)
        return gaussian_graph(neighbors.lists, sigmas, run.workers)
