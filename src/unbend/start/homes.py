"""Rows that have a place before the layout begins, and a start for the others among them."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.graph.edges import Graph
from unbend.linalg.aggregate import means_by
from unbend.runtime.arrays import Array
from unbend.runtime.jit import kernel
from unbend.runtime.seeds import noise
from unbend.runtime.threads import Workers, block_rows

_CANDIDATES = 16  # nearest neighbours whose positions are tried as the start
_MOST = 0.3  # of the rows; with so many homes, their neighbours are start enough for the others
_PASSES, _FAINT = 200, 1e-9  # that spread offsets among clusters; a weight that passes none on
_LOOSE = 0.02  # the strength of a home that only keeps a bent map from springing back
_SHOWING_SIZE, _STRETCH = 3, 1.5  # homes that show a size; the factor by which a map can give way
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
        firmest = np.zeros(places.max() + 1, np.float32)
        rows = np.full(places.max() + 1, len(places))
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

    def scaled_down(self, unit: float, groups: Array | None) -> "Homes":
        """Return the homes in a unit, and those of groups of near copies if there are any."""
        points = self.points / np.float32(unit)
        return (
            Homes(points, self.strengths)
            if groups is None
            else Homes.of(points, self.strengths, groups)
        )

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

    def unit_beside(self, points: Array) -> float:
        """Return the factor on a free map that brings it to about the size of the homes."""
        ours, homes = (
            rows[self.held].var(axis=0, dtype=float).sum() for rows in (points, self.points)
        )
        if self.held.sum() < _SHOWING_SIZE or not ours or not homes:
            return 1.0
        return float((ratio := np.sqrt(homes / ours)) / np.clip(ratio, 1 / _STRETCH, _STRETCH))

    def around(self, points: Array, graph: Graph, clusters: Array) -> "Homes":
        """Give all other rows a loose home, by bending a free map towards the homes.

        A cluster moves as a whole, by the mean offset of its held rows, or else by its neighbours'.
        """
        points, count = self.turned_to(points), clusters.max() + 1
        members = sp.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
        held = (members @ self.held.astype(float))[:, None]
        wanted = members @ ((self.points - points) * self.held[:, None]) / held.clip(1)
        links = members @ graph.matrix(graph.weights) @ members.T
        links = links - sp.diags_array(links.diagonal(), shape=(count, count))
        offsets, degrees = wanted, links.sum(axis=1).clip(_FAINT)[:, None]
        for _ in range(_PASSES):
            offsets = np.where(held > 0, wanted, links @ offsets / degrees)
        bent = np.where(self.held[:, None], self.points, points + offsets[clusters])
        return Homes(
            bent.astype(np.float32), np.where(self.held, self.strengths, np.float32(_LOOSE))
        )

    def filled(
        self, graph: Graph, spread: float, rng: np.random.Generator, workers: Workers
    ) -> Array:
        """Return the homes, with each other row beside its neighbours."""
        points = self.points / np.float32(spread)
        known = self.held.copy()
        rows = np.flatnonzero(~self.held)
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
