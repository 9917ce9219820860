"""Rows that have a place before the layout begins, and a start for the others among them."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.graph.edges import Graph
from unbend.graph.steps import GraphSteps
from unbend.linalg.aggregate import means_by
from unbend.runtime.arrays import Array
from unbend.runtime.jit import kernel
from unbend.runtime.seeds import noise
from unbend.runtime.threads import Workers, block_rows

_CANDIDATES = 16  # nearest neighbours whose positions are tried as the start
_MOST = 0.3  # of the rows; with so many homes, their neighbours are start enough for the others
_PASSES = 12  # that spread the homes' offsets
_STIFFER = 5.0  # a group than its rows, since its edges pull it inwards until repulsion has grown
_JITTER = 0.05  # in spreads


@kernel
def _densest(lo: int, hi: int, indices: Array, weights: Array, points: Array, out: Array) -> None:
    """Start at the neighbour that has the most weight around it. A mean could fall in a gap."""
    for row in range(lo, hi):
        best, out[row] = -1.0, indices[row, 0]
        for slot in range(min(indices.shape[1], _CANDIDATES)):
            here, density = points[indices[row, slot]], 0.0
            for other in range(indices.shape[1]):
                there, squared = points[indices[row, other]], 0.0
                for axis in range(len(here)):
                    squared += (here[axis] - there[axis]) * (here[axis] - there[axis])
                density += weights[row, other] / (1 + squared)
            if density > best:
                best, out[row] = density, indices[row, slot]


def densest(indices: Array, weights: Array, points: Array, workers: Workers) -> Array:
    """Return the neighbour at which each list's row should start."""
    chosen = np.empty(len(indices), np.int32)
    block = block_rows(16 * _CANDIDATES * indices.shape[1] * points.shape[1], most=1024)
    workers.run(_densest, len(indices), block, indices, weights, points, chosen)
    return chosen


@dataclass(frozen=True)
class Homes:
    points: Array
    strengths: Array  # of the pull towards them: 0 for a row without a home, infinity for a pin

    @classmethod
    def of(cls, points: Array, strengths: Any, places: Array) -> "Homes":
        """Give each distinct row the firmest home of the rows that equal it. NaN is no home."""
        strengths = np.where(np.isnan(points).any(axis=1), 0, strengths).astype(np.float32)
        firmest, rows = (
            np.zeros(places.max() + 1, np.float32),
            np.full(places.max() + 1, len(places)),
        )
        np.maximum.at(firmest, places, strengths)
        best = np.flatnonzero(strengths == firmest[places])
        np.minimum.at(rows, places[best], best)
        return cls(np.nan_to_num(points[rows]).astype(np.float32), firmest)

    @functools.cached_property
    def held(self) -> Array:
        return self.strengths > 0

    @property
    def cover_most(self) -> bool:
        return bool(self.held.mean() >= _MOST)

    def of_groups(self, groups: Array, start: Array) -> "Homes":
        """Return the homes of a coarser graph. A group is held if most of its rows are."""
        shares, strengths = means_by(
            groups, np.column_stack([self.held, self.strengths.clip(max=1)])
        ).T
        points = means_by(groups, np.where(self.held[:, None], self.points, start))
        return Homes(points, np.where(shares > 0.5, _STIFFER * strengths, 0))

    def pinned_in(self, points: Array) -> Array:
        return np.where(np.isinf(self.strengths)[:, None], self.points, points)

    def turned_to(self, points: Array) -> Array:
        """Turn, mirror and shift a map, so that its held rows lie closest to their homes."""
        ours, homes = (rows[self.held].astype(float) for rows in (points, self.points))
        left, _, right = np.linalg.svd((ours - ours.mean(axis=0)).T @ (homes - homes.mean(axis=0)))
        return ((points - ours.mean(axis=0)) @ left @ right + homes.mean(axis=0)).astype(np.float32)

    def bent_to(self, points: Array, graph: Graph, steps: GraphSteps) -> Array:
        """Move each row by about as much as the held row that is nearest along the graph needs."""
        (cells := steps.territories(graph)).add(rows := np.flatnonzero(self.held))
        offsets = (self.points - points)[rows][cells.nearest] * (cells.nearest >= 0)[:, None]
        return points + steps.smooth(graph, offsets, _PASSES)

    def filled(
        self, graph: Graph, spread: float, rng: np.random.Generator, workers: Workers
    ) -> Array:
        """Return the homes, with each other row beside its neighbours."""
        points, known, rows = (
            self.points / np.float32(spread),
            self.held.copy(),
            np.flatnonzero(~self.held),
        )
        indices, weights = _strongest(graph, rows)
        waiting = np.arange(len(rows))
        while (shares := weights[waiting] * known[indices[waiting]]).any():
            is_reached = shares.any(axis=1)
            reached, waiting, shares = waiting[is_reached], waiting[~is_reached], shares[is_reached]
            usable = np.where(
                shares > 0, indices[reached], indices[reached, shares.argmax(axis=1), None]
            )
            points[rows[reached]], known[rows[reached]] = (
                points[densest(usable, shares, points, workers)],
                True,
            )
        if not known.all():  # no path leads to a home: each such piece starts somewhere on the rim
            ways = noise(rng, (graph.n_pieces, points.shape[1]))[graph.components[~known]]
            ways /= np.linalg.norm(ways, axis=1, keepdims=True).clip(_JITTER)
            points[~known] = (
                points[known].mean(axis=0) + ways * np.ptp(points[known], axis=0).max() / 2
            )
        points[rows] += noise(rng, points[rows].shape, _JITTER)
        return np.where(self.held[:, None], self.points, points * np.float32(spread))


def _strongest(graph: Graph, rows: Array) -> tuple[Array, Array]:
    """Return lists of some rows' strongest edges. A gap has no weight."""
    slots = graph.starts[rows, None] + np.arange(2 * _CANDIDATES)
    if not len(graph.targets):
        return np.zeros(slots.shape, np.int32), np.zeros(slots.shape, np.float32)
    weights = graph.weights.take(slots, mode="clip") * (slots < graph.starts[rows + 1, None])
    order = np.argsort(-weights, axis=1, kind="stable")[:, :_CANDIDATES]
    targets = graph.targets.take(np.take_along_axis(slots, order, 1), mode="clip")
    return targets, np.take_along_axis(weights, order, 1)
