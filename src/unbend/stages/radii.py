"""Each row's local radius in the data and in a map, as densMAP defines it."""

import numpy as np

from unbend.graph.fuzzy import Fuzzy
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.index.search import search
from unbend.index.storing import store_rows
from unbend.index.subset import unit_of
from unbend.layout.density import data_radii
from unbend.runtime.arrays import Array
from unbend.stages.neighbors import NeighborGraph
from unbend.stages.run import Run


def _radii(data: IndexedRows, lists: NeighborLists, unit: float, run: Run) -> Array:
    """`unit` turns the lists' lengths into those of the data's space."""
    scale = data.space.distances(np.full(1, unit, np.float32))[0]
    return (data_radii(run.backend.fuzzy_graph(Fuzzy(), lists)) + 2 * np.log(scale)).astype(
        np.float32
    )


def local_radii(neighbors: NeighborGraph, points: Array, run: Run) -> dict[str, Array]:
    """Return the logarithms of the weighted mean squared distances to the neighbours."""
    data, lists = neighbors.data, neighbors.lists
    unit = 1 / unit_of(data, lists, run.workers) if neighbors.precomputed else 1.0
    shown = store_rows(points, "euclidean", None, k := lists.indices.shape[1], run.workers)
    shown, near = search(shown, k, "auto", np.random.default_rng(0), run.workers)
    return {
        "radii.data": _radii(data, lists, unit, run),
        "radii.map": _radii(shown, near, 1.0, run)[shown.places],
    }
