"""The heavy steps of a fit and of `transform`, which each kind of processor does in its own way."""

from typing import Any, Protocol

import numpy as np

from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.steps import GraphSteps
from unbend.index.cells.index import CellIndex
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.layout.adam import Optimizer
from unbend.layout.curve import AnyCurve
from unbend.layout.epoch import Schedule
from unbend.layout.exact import Ring
from unbend.layout.terms import Objective
from unbend.runtime.arrays import Array


class Backend(GraphSteps, Protocol):
    def taken(self, X: Any, metric: Any) -> Any:
        """Return the caller's rows from where they are best stored."""

    def search(
        self,
        data: IndexedRows,
        n_others: int,
        method: str,
        rng: np.random.Generator,
        batch_size: int | None = None,
    ) -> tuple[IndexedRows, NeighborLists]:
        """Index the rows, and list each one's nearest others."""

    def query(self, data: IndexedRows, queries: Any, k: int) -> tuple[Array, Array]:
        """Return the `k` nearest rows of each query, and the measure's values for them."""

    def scan_cells(self, index: CellIndex, probes: Array, queries: Array, k: int) -> Array:
        """Return the keys of each query's nearest rows, in at least the cells that it lists."""

    def memberships(self, fuzzy: Fuzzy, lengths: Array) -> Array:
        """Weigh each row's neighbours."""

    def adam(
        self, graph: Graph, start: Array, objective: Objective, schedule: Schedule
    ) -> Optimizer:
        """Begin a layout."""

    def settle(
        self,
        indices: Array,
        weights: Array,
        start: Array,
        reference: Array,
        curve: AnyCurve,
        schedule: Schedule,
    ) -> Array:
        """Move each new row alone among the fixed, padded `reference`."""

    def ring(self, graph: Graph, n_components: int) -> Ring:
        """Prepare ExactUMAP's gradient, for points that `put` gave."""

    def put(self, array: Array) -> Any:
        """Move an array to where the steps run."""

    def get(self, array: Any) -> Array:
        """Bring it back."""
