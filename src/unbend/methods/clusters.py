"""Leiden clusters of the neighbour graph of some rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbend.backends.protocol import Backend
from unbend.clustering import leiden
from unbend.clustering.stability import stability
from unbend.data.repeats import inverse, stacked
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.pruning import connected
from unbend.graph.surroundings import Surroundings
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.index.storing import plain_index
from unbend.model.fitted import FittedMap
from unbend.model.votes import vote
from unbend.runtime.arrays import Array
from unbend.runtime.seeds import generator, new_key
from unbend.runtime.threads import start_workers
from unbend.stages.affinities import fuzzy_affinities
from unbend.stages.neighbors import NeighborGraph, neighbor_graph
from unbend.stages.run import Run

_LEVEL = 5.0  # times the resolution, from one level to the next


def by_size(labels: Array) -> Array:
    """Number clusters from the largest. Of equal ones, that with the earliest row comes first."""
    _, firsts, labels, sizes = np.unique(labels, True, True, True)
    return inverse(np.lexsort((firsts, -sizes))).astype(np.int32)[labels]


@dataclass(frozen=True, eq=False)
class Clusters:
    graph: Graph
    places: Array  # of the data's rows in the graph
    labels: Array  # of the graph's rows
    resolution: float
    key: int  # seeds the levels and the stability

    @classmethod
    def of(
        cls,
        graph: Graph,
        places: Array,
        resolution: float,
        run: Run,
        iterations: int = leiden.ITERATIONS,
    ) -> "Clusters":
        labels = leiden.leiden(graph, resolution, run.rng, run.workers, None, iterations)
        labels[places] = by_size(labels[places])
        return cls(graph, places, labels, resolution, int(new_key(run.rng)))

    def level(self, is_finer: bool, n_jobs: int | None) -> "Clusters":
        """Return the clusters of the next finer or coarser level."""
        step, factor = (leiden.finer, _LEVEL) if is_finer else (leiden.coarser, 1 / _LEVEL)
        with start_workers(n_jobs) as workers:
            labels = step(
                self.graph, self.labels, factor * self.resolution, generator(self.key), workers
            )
        labels[self.places] = by_size(labels[self.places])
        return replace(self, labels=labels, resolution=factor * self.resolution)

    def of_rows(self) -> Array:
        """Return the labels of the data's rows."""
        return self.labels[self.places]

    def stability(self, n_draws: int, n_jobs: int | None) -> Array:
        with start_workers(n_jobs) as workers:
            return stability(
                self.graph, self.labels, self.resolution, n_draws, generator(self.key), workers
            )


def clusters_of(neighbors: NeighborGraph, resolution: float, run: Run) -> Clusters:
    """Near copies count as one row, as in a map, or each group of them would be a cluster."""
    around = Surroundings(neighbors.data, neighbors.lists, neighbors.copies, None)
    data, graph = around.merged(fuzzy_affinities(neighbors, run), Fuzzy(), run.workers)
    return Clusters.of(
        around.without_remote_edges(graph, run.backend), data.places, resolution, run
    )


def neighbors_of(fitted: FittedMap, run: Run) -> NeighborGraph:
    """Return the neighbours that a map keeps, or else search its rows again."""
    fitted.check_has_rows()
    if fitted.by_hash is not None:
        raise ValueError(
            "A map that was fitted on a cluster of machines holds only a sample of its rows."
        )
    if fitted.growth is not None and fitted.growth.lists is not None:
        return neighbor_graph(fitted.data, fitted.growth.lists, run)
    data = fitted.data
    if data.index.dense or data.euclidean:  # a search sorts them in place, and on the host
        data = replace(
            data,
            index=plain_index(
                data.space, stacked(data.index.rows, data.index.rows[:0]), data.places
            ),
        )
    return neighbor_graph(*run.backend.search(data, fitted.n_others, "auto", run.rng), run)


def predicted(data: IndexedRows, labels: Array, k: int, X: Any, backend: Backend) -> Array:
    """Let the `k` nearest rows vote. A training row keeps its label."""
    rows, labels = data.space.rows(X, backend.workers), labels[data.firsts]
    equals = data.find(rows, backend.workers)
    indices, measured = backend.query(data, rows, min(k, len(data)))
    indices = connected(
        NeighborLists(indices, data.space.lengths(measured)), data.space, None
    ).indices
    winners, _ = vote(np.append(labels, -1)[indices])
    return np.where(equals >= 0, labels[equals], winners).astype(np.int32)
