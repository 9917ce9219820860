"""The steps of a fit and of `transform` on a device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unbend.backends.device.cells import approximate_neighbors, scan_cells
from unbend.backends.device.edges import DeviceGraph, Edges
from unbend.backends.device.exact import nearest
from unbend.backends.device.graphs import coarsened, fuzzy_edges
from unbend.backends.device.index import DeviceIndex
from unbend.backends.device.kernels.protocol import Kernels
from unbend.backends.device.layouts import DeviceAdam, DeviceRing
from unbend.backends.device.memory import TEMPORARIES, Device, counting, on_host
from unbend.backends.device.paths import DeviceTerritories
from unbend.backends.device.scans import Scanner
from unbend.data.device_rows import DeviceRows, can_store
from unbend.data.repeats import inverse
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.index.cells.index import CellIndex
from unbend.index.rows import NEEDS_EUCLIDEAN, IndexedRows, NeighborLists
from unbend.index.search import lists_of
from unbend.layout.curve import AnyCurve
from unbend.layout.epoch import Schedule
from unbend.layout.terms import Objective
from unbend.runtime.arrays import Array
from unbend.runtime.lanes.ops import dot
from unbend.runtime.lanes.top_k import packed
from unbend.runtime.progress import no_progress
from unbend.runtime.threads import Workers

_EXACT_ROWS = 16_384  # up to here, cells save less than they cost


@dataclass(frozen=True)
class DeviceBackend:
    workers: Workers
    device: Device
    kernels: Kernels

    def put(self, array: Array) -> Tensor:
        return self.device.put(array)

    def get(self, array: Tensor) -> Array:
        return on_host(array)

    def together(self, *jobs: Callable[[], Any]) -> list[Any]:
        """One after another: each fills the device, and other threads have other streams."""
        return [job() for job in jobs]

    def taken(self, X: Any, metric: Any) -> Any:
        is_plain = isinstance(X, np.ndarray) and X.dtype in (np.float32, np.float64)
        if is_plain and can_store(self.device.place, metric) and self.device.holds(X):
            return DeviceRows(self.put(X))
        return X

    def search(
        self,
        data: IndexedRows,
        n_others: int,
        method: str,
        rng: np.random.Generator,
        batch_size: int | None = None,
    ) -> tuple[IndexedRows, NeighborLists]:
        """Brute force serves every exact method."""
        _check_metric(data)
        index, places, k = data.index, data.places, min(n_others + 1, len(data))
        is_large = len(data) > max(_EXACT_ROWS, 16 * k)
        if k > 1 and (method == "approximate" or (method == "auto" and is_large)):
            scanner = Scanner(self.device, self.kernels, half=True)
            index, order, found = approximate_neighbors(scanner, index.rows, k, rng, self.workers)
            places = inverse(order)[places]
        else:
            rows = self.device.keep(index.rows)
            found = nearest(self.device, rows, rows, k, batch_size)
        index = DeviceIndex(index, self.device) if isinstance(index.rows, DeviceRows) else index
        data = IndexedRows(data.space, index, places)
        return data, lists_of(data, *map(on_host, found))

    def query(self, data: IndexedRows, queries: Any, k: int) -> tuple[Array, Array]:
        """Exact, since the queries of a tile would share their cells."""
        _check_metric(data)
        indices, squared = nearest(self.device, self.device.keep(data.index.rows), queries, k)
        return on_host(indices), on_host(squared)

    def scan_cells(self, index: CellIndex, probes: Array, queries: Array, k: int) -> Array:
        scanner = Scanner(self.device, self.kernels, half=True)
        return packed(*map(on_host, scan_cells(scanner, index, probes, queries, k)))

    def _weights(self, fuzzy: Fuzzy, lengths: Array) -> Tensor:
        if not lengths.size:
            return self.put(lengths)
        gaps, target = fuzzy.gaps(lengths, self.workers)
        return (
            self.kernels.weigh(self.put(gaps), target).transpose(1, 2).flatten(0, 1)[: len(lengths)]
        )

    def memberships(self, fuzzy: Fuzzy, lengths: Array) -> Array:
        return on_host(self._weights(fuzzy, lengths).contiguous())

    def fuzzy_graph(self, fuzzy: Fuzzy, lists: NeighborLists) -> Graph:
        weights = self._weights(fuzzy, lists.lengths)
        return DeviceGraph(
            fuzzy_edges(fuzzy, self.put(lists.indices), weights, self.put(lists.lengths))
        )

    def arrange(self, graph: Graph) -> Edges:
        return Edges.of(graph, self.device)

    def near_edges(self, graph: Graph, radii: Array, factors: Array) -> Graph:
        edges = self.arrange(graph)
        radius = self.put(radii.astype(np.float32))
        factor = self.put(factors)
        one, other = edges.sources, edges.targets
        near = edges.lengths <= torch.minimum(
            factor[one] * radius[other], factor[other] * radius[one]
        )
        return graph if near.all() else DeviceGraph(edges.only(near))

    def held_pieces(self, graph: Graph, points: Array, longest: float, faintest: float) -> Array:
        edges, places = self.arrange(graph), self.put(points)
        holds = edges.weights >= faintest
        for at in self.device.batches(len(holds), TEMPORARIES * points[0].nbytes):
            offsets = places[edges.sources[at]] - places[edges.targets[at]]
            holds[at] &= dot(offsets, offsets)[:, 0] < longest**2
        return edges.pieces(holds)

    def territories(self, graph: Graph) -> DeviceTerritories:
        return DeviceTerritories(self.arrange(graph), self.device, self.kernels)

    def smooth(self, graph: Graph, points: Array, passes: int) -> Array:
        edges, moving = self.arrange(graph), self.put(points.astype(np.float32))
        for _ in range(passes):
            moving = self.kernels.smoothed(edges, moving)
        return on_host(moving)

    def coarsened(self, graph: Graph) -> tuple[Array, Graph]:
        groups, edges = coarsened(self.arrange(graph))
        return on_host(groups), DeviceGraph(edges)

    def adam(
        self, graph: Graph, start: Array, objective: Objective, schedule: Schedule
    ) -> DeviceAdam:
        if objective.adjustments:
            raise ValueError(
                "Terms other than Pull, Push and an unscaled Anchor need device='cpu'."
            )
        edges, anchor = self.arrange(graph), (objective.homes(start), objective.holds())
        return DeviceAdam(
            self.device,
            self.kernels,
            edges,
            start,
            objective.curves,
            schedule,
            anchor,
            objective.pull.strength,
        )

    def settle(
        self,
        indices: Array,
        weights: Array,
        start: Array,
        reference: Array,
        curve: AnyCurve,
        schedule: Schedule,
    ) -> Array:
        fixed = self.put(self.device.keep(reference)[:, : start.shape[1]])
        shares = self.put(weights.ravel())
        starts = counting(len(start) + 1, fixed) * indices.shape[1]
        edges = Edges(starts, self.put(indices.ravel()), shares, shares)
        options = (curve, curve), schedule, (start, np.zeros(1)), 1.0, fixed
        adam = DeviceAdam(self.device, self.kernels, edges, start, *options)
        adam.run(range(len(schedule.rates)), self.workers, no_progress)
        return adam.points()

    def ring(self, graph: Graph, n_components: int) -> DeviceRing:
        return DeviceRing(self.device, self.kernels, self.arrange(graph))


def _check_metric(data: IndexedRows) -> None:
    if not data.euclidean:
        raise ValueError(f"A device {NEEDS_EUCLIDEAN} Choose device='cpu'.")
