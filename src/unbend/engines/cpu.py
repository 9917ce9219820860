"""The default engine, which also states what an engine does. Arrays go in and come out."""

from typing import Any

import numpy as np

from unbend.graph import fuzzy
from unbend.graph.tiles import Tiles, tile_lists
from unbend.layout import adam, exact
from unbend.neighbors.search import Distinct, Lists, search
from unbend.runtime.jit import Array
from unbend.runtime.progress import Advance
from unbend.runtime.threads import Workers


class Engine:
    def __init__(self, workers: Workers) -> None:
        self.workers = workers
        self.batch_size: int | None = None  # the most queries in a batch of brute force

    def search(
        self, data: Distinct, n_others: int, method: str, rng: np.random.Generator
    ) -> tuple[Distinct, Lists]:
        return search(data, n_others, method, rng, self.workers, self.batch_size)

    def query(self, data: Distinct, queries: Any, k: int) -> tuple[Array, Array]:
        return data.index.query(queries, k, self.workers)

    def weigh(self, gaps: Array, target: float, workers: Workers) -> Array:
        return fuzzy.weigh(gaps, target, workers)

    def optimize(
        self,
        tiles: Tiles,
        start: Array,
        homes: Array,
        settings: adam.Settings,
        key: np.uint64,
        advance: Advance,
    ) -> Array:
        return adam.optimize(tiles, start, homes, settings, key, self.workers, advance)

    def settle(
        self,
        indices: Array,
        weights: Array,
        start: Array,
        reference: Array,
        settings: adam.Settings,
        key: np.uint64,
    ) -> Array:
        return adam.settle(
            tile_lists(indices, weights), start, reference, settings, key, self.workers
        )

    def descend(
        self,
        objective: exact.Objective,
        start: Array,
        n_epochs: int,
        learning_rate: float,
        rng: np.random.Generator,
        advance: Advance,
    ) -> tuple[Array, Array]:
        gradient = exact.gradient_of(objective, start.shape[1], self.workers)
        return exact.descend(objective, gradient, start, n_epochs, learning_rate, rng, advance)
