"""The third stage: the positions from which a layout begins."""

from typing import Any

from unbend.data.checks import MOST_COMPONENTS, as_map
from unbend.graph.edges import Graph
from unbend.index.rows import IndexedRows
from unbend.runtime.arrays import Array
from unbend.runtime.rules import ARRAY, checked, one_of, whole
from unbend.stages.neighbors import NeighborGraph
from unbend.stages.run import Run
from unbend.start.landmark import landmark_positions
from unbend.start.pca import pca_positions
from unbend.start.scale import scaled
from unbend.start.spectral import spectral_positions

STARTS = "landmark", "spectral", "pca", "random"


def unscaled_start(
    data: IndexedRows, graph: Graph, init: Any, n_components: int, run: Run
) -> Array:
    """Return a start in arbitrary units."""
    if not isinstance(init, str):
        return as_map(init, "init", (len(data.places), n_components))[data.firsts]
    if init == "random" or len(graph) == 1:
        return run.rng.random((len(graph), n_components))
    if init not in ("pca", "spectral"):
        return landmark_positions(graph, data, n_components, run.rng, run.backend)
    rows = data.projection()
    if init == "spectral":
        return spectral_positions(graph, rows, n_components, run.rng, run.workers)
    if rows is None:
        raise ValueError("init='pca' needs features, but the metric is 'precomputed'.")
    return pca_positions(rows, n_components, run.rng)


def is_rough(init: Any) -> bool:
    """Whether a start piles up distant rows, so that its broad shape means nothing."""
    return isinstance(init, str) and init in ("spectral", "random")


@checked(init=one_of(*STARTS) | ARRAY, n_components=whole(1, MOST_COMPONENTS))
def start_positions(
    neighbors: NeighborGraph, graph: Graph, run: Run, init: Any = "landmark", n_components: int = 2
) -> Array:
    """Return a start for the indexed rows, at the size that suits a curve of unit spread.

    Parameters
    ----------
    neighbors : NeighborGraph
    graph : Graph
    run : Run
    init, n_components
        As in `unbend.UMAP`.
    """
    with run.progress.stage("start"):
        points = unscaled_start(neighbors.data, graph, init, n_components, run)
        return scaled(points, graph, run.rng, not is_rough(init))
