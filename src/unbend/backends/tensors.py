"""The PyTorch back end. It arranges tensors; the formulas are those that the kernels compile."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from unbend.backends.device import Device
from unbend.backends.tensor_adam import TensorAdam, with_floats
from unbend.backends.tensor_edges import TEMPORARIES, TensorTiles
from unbend.backends.tensor_search import nearest
from unbend.graph.fuzzy import (
    BISECTIONS,
    LEAST_SIGMA,
    MOST_SIGMA,
    Fuzzy,
    bisect,
    by_row,
    membership,
)
from unbend.graph.tiles import Tiles
from unbend.index.rows import NEEDS_EUCLIDEAN, IndexedRows, NeighborLists
from unbend.index.search import lists_of
from unbend.layout import exact
from unbend.layout.curve import AnyCurve, pair_terms
from unbend.layout.epoch import Schedule
from unbend.layout.terms import Objective
from unbend.runtime.jit import Array
from unbend.runtime.lanes.ops import fold
from unbend.runtime.threads import Workers


class TensorBackend:
    def __init__(self, workers: Workers, name: str) -> None:
        self.workers, self.device = workers, Device(name)

    def put(self, array: Array) -> Tensor:
        return self.device.put(array)

    def get(self, array: Tensor) -> Array:
        return array.cpu().numpy()

    def search(
        self,
        data: IndexedRows,
        n_others: int,
        method: str,
        rng: np.random.Generator,
        batch_size: int | None = None,
    ) -> tuple[IndexedRows, NeighborLists]:
        """Brute force, whatever the method: it keeps every method's promise."""
        found = self.query(data, data.index.rows, min(n_others + 1, len(data)), batch_size)
        return data, lists_of(data, *found)

    def query(
        self, data: IndexedRows, queries: Any, k: int, batch_size: int | None = None
    ) -> tuple[Array, Array]:
        if not data.euclidean:
            raise ValueError(f"A device {NEEDS_EUCLIDEAN} Choose device='cpu'.")
        rows = self.device.keep(data.index.rows)
        sought = rows if queries is data.index.rows else self.put(queries)
        with torch.autocast(rows.device.type, enabled=False):
            indices, squared = nearest(self.device, rows, sought, k, batch_size)
        return self.get(indices), self.get(squared)

    def memberships(self, fuzzy: Fuzzy, lengths: Array) -> Array:
        gaps, target = fuzzy.gaps(lengths, self.workers)
        for at in self.device.batches(len(gaps), TEMPORARIES * gaps[0].nbytes):
            part = self.put(gaps[at])
            low = part.new_full((len(part), 1, part.shape[2]), LEAST_SIGMA)
            high = torch.full_like(low, MOST_SIGMA)
            for _ in range(BISECTIONS):
                low, high = bisect(fold(membership(part, low, high), 1), target, low, high)
            gaps[at] = self.get(membership(part, low, high))
        return by_row(gaps, len(lengths), self.workers)

    def adam(
        self, tiles: Tiles, start: Array, objective: Objective, schedule: Schedule
    ) -> TensorAdam:
        if objective.adjustments:
            raise ValueError("Terms other than Pull, Push and Anchor need device='cpu'.")
        edges = TensorTiles(self.device, objective.edges(tiles), len(start))
        points, homes = (edges.arrange(self.put(rows)) for rows in (start, objective.homes(start)))
        degrees, (pulling, pushing) = (
            self.put(tiles.degrees)[..., None],
            map(with_floats, objective.curves),
        )

        def pull(points: Tensor, anchor: float) -> Tensor:
            return (homes - points) * (degrees * anchor) + edges.summed(
                points,
                start.shape[1],
                lambda offsets, at: pulling.pull(offsets) * edges.weights[at],
            )

        def repelling(points: Tensor, rows: Tensor) -> Tensor:
            return points.flatten(0, 1)[edges.places[rows]]

        return TensorAdam(
            self.device, points, degrees, pull, repelling, edges.restore, pushing, schedule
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
        fixed, curve = self.device.keep(reference)[:, : start.shape[1]], with_floats(curve)

        def place(at: slice) -> Array:
            neighbors, shares = fixed[self.put(indices[at])], self.put(weights[at])[..., None]
            adam = TensorAdam(
                self.device,
                self.put(start[at])[:, None],
                fold(shares, 1),
                lambda points, _: fold(curve.pull(neighbors - points) * shares, 1),
                lambda _, rows: fixed[rows],
                lambda points: points[:, 0],
                curve,
                schedule,
            )
            for epoch in range(len(schedule.rates)):
                adam.step(epoch, self.workers)
            return adam.points()

        each = TEMPORARIES * indices.shape[1] * start[0].nbytes
        return np.concatenate([place(at) for at in self.device.batches(len(start), each)])

    def exact_gradient(self, loss: exact.ExactLoss, n_components: int) -> exact.Gradient:
        n, put, curve = len(loss.ring), self.put, loss.curve
        edges, spans = TensorTiles(self.device, loss.tiles, n), put(loss.spans)
        everyone = torch.arange(n, device=self.device.place)[:, None]

        def differentiate(points: Tensor, sample: exact.Sample) -> tuple[Tensor, Tensor]:
            tiled, shifts, hits = edges.arrange(points), put(sample.shifts), put(sample.hits)

            def edge_term(offsets: Tensor, at: slice) -> Tensor:
                attraction = edges.weights[at].double() * sample.attraction
                undone = hits[spans[at]] * sample.repulsion
                return torch.cat(exact.edge_part(curve, -offsets, attraction, undone), -1)

            ring, columns = tiled.flatten(0, 1), 1 + points.shape[1]
            sums = edges.summed(tiled, columns, edge_term).flatten(0, 1)  # loss, then gradient
            for at in self.device.batches(n, TEMPORARIES * len(shifts) * sums[0].nbytes):
                own, push = pair_terms(curve, ring[at, None] - ring[(everyone[at] + shifts) % n])
                push += pair_terms(curve, ring[at, None] - ring[(everyone[at] - shifts) % n])[1]
                sums[at] += sample.repulsion * fold(torch.cat([own, -push], -1), 1)[:, 0]
            return sums[:n, 0].sum(), sums[edges.places, 1:]

        return differentiate
