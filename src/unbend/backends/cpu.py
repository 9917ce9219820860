"""The default back end, which runs Numba's kernels on threads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.graph.fuzzy import Fuzzy
from unbend.graph.tiles import Tiles, tile_lists
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.index.search import search
from unbend.layout.adam import Adam, settle
from unbend.layout.curve import AnyCurve
from unbend.layout.epoch import Schedule
from unbend.layout.exact import ExactLoss, Gradient, gradient_of
from unbend.layout.terms import Objective
from unbend.runtime.jit import Array
from unbend.runtime.threads import Workers


@dataclass(frozen=True)
class CpuBackend:
    workers: Workers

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

    def memberships(self, fuzzy: Fuzzy, lengths: Array) -> Array:
        return fuzzy.directed(lengths, self.workers)

    def adam(self, tiles: Tiles, start: Array, objective: Objective, schedule: Schedule) -> Adam:
        return Adam(tiles, start, objective, schedule)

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

    def exact_gradient(self, loss: ExactLoss, n_components: int) -> Gradient:
        return gradient_of(loss, n_components, self.workers)

    def put(self, array: Array) -> Array:
        return array

    get = put
