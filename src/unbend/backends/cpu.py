"""The default back end, which runs Numba's kernels on threads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.graph.coarse import coarsened
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.geodesic import Territories
from unbend.graph.pruning import held_pieces, near_edges
from unbend.graph.tiles import Tiles, smooth, tile, tile_lists
from unbend.index.cells.index import CellIndex
from unbend.index.cells.shards import QUERIES_AT_ONCE
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.index.search import search
from unbend.layout.adam import Adam, settle
from unbend.layout.curve import AnyCurve
from unbend.layout.epoch import Schedule
from unbend.layout.exact import TiledRing
from unbend.layout.terms import Objective
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers


@dataclass(frozen=True)
class CpuBackend:
    workers: Workers

    def taken(self, X: Any, metric: Any) -> Any:
        return X

    def search(
        self,
        data: IndexedRows,
        n_others: int,
        method: str,
        rng: np.random.Generator,
        batch_size: int | None = None,
    ) -> tuple[IndexedRows, NeighborLists]:
        return search(data, n_others, method, rng, self.workers, batch_size)

    def query(self, data: IndexedRows, queries: Any, k: int) -> tuple[Array, Array]:
        return data.index.query(queries, k, self.workers)

    def scan_cells(self, index: CellIndex, probes: Array, queries: Array, k: int) -> Array:
        keys = np.empty((len(queries), k), np.int64)

        def task(lo: int, hi: int) -> None:
            keys[lo:hi] = index.scan_cells(probes[lo:hi], queries[lo:hi], index.rows, k)[:, :k]

        self.workers.run(task, len(keys), QUERIES_AT_ONCE)
        return keys

    def memberships(self, fuzzy: Fuzzy, lengths: Array) -> Array:
        return fuzzy.directed(lengths, self.workers)

    def together(self, *jobs: Callable[[], Any]) -> list[Any]:
        return self.workers.together(*jobs)

    def fuzzy_graph(self, fuzzy: Fuzzy, lists: NeighborLists) -> Graph:
        return fuzzy.graph(lists, self.workers)

    def arrange(self, graph: Graph) -> Tiles:
        return tile(graph, self.workers)

    def near_edges(self, graph: Graph, radii: Array, factors: Array) -> Graph:
        return near_edges(graph, radii, factors, self.workers)

    def held_pieces(self, graph: Graph, points: Array, longest: float, faintest: float) -> Array:
        return held_pieces(graph, points, longest, faintest, self.workers)

    def territories(self, graph: Graph) -> Territories:
        return Territories(graph)

    def smooth(self, graph: Graph, points: Array, passes: int) -> Array:
        return smooth(self.arrange(graph), points, passes, self.workers)

    def coarsened(self, graph: Graph) -> tuple[Array, Graph]:
        return coarsened(graph, self.workers)

    def adam(self, graph: Graph, start: Array, objective: Objective, schedule: Schedule) -> Adam:
        return Adam(self.arrange(graph), start, objective, schedule)

    def settle(
        self,
        indices: Array,
        weights: Array,
        start: Array,
        reference: Array,
        curve: AnyCurve,
        schedule: Schedule,
    ) -> Array:
        return settle(tile_lists(indices, weights), start, reference, curve, schedule, self.workers)

    def ring(self, graph: Graph, n_components: int) -> TiledRing:
        return TiledRing(self.arrange(graph), len(graph), n_components, self.workers)

    def put(self, array: Array) -> Array:
        return array

    get = put
