"""The second stage: a weight for each edge between neighbours."""

from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.gaussian import gaussian_graph, perplexity_graph, sigmas_of
from unbend.graph.pruning import connected
from unbend.runtime.rules import checked, positive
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


@checked(perplexity=positive())
def perplexity_affinities(neighbors: NeighborGraph, run: Run, perplexity: float = 30.0) -> Graph:
    """Return t-SNE's graph. Its weights sum to the number of rows.

    Parameters
    ----------
    neighbors : NeighborGraph
        It should list about three times `perplexity` rows for each.
    run : Run
    perplexity : float, default=30.0
        As in `unbend.TSNE`.
    """
    lists, space = neighbors.lists, neighbors.data.space
    with run.progress.stage("graph"):
        lists = lists if neighbors.precomputed else connected(lists, space, None)
        return perplexity_graph(lists, float(perplexity), run.workers)
