"""Manifold Sculpting (Gashler, Ventura and Martinez 2008): squish, stretch, and climb back."""

import functools
from dataclasses import dataclass

import numpy as np

from unbend.graph.edges import weighted_sums
from unbend.graph.tiles import padded
from unbend.index.rows import NeighborLists
from unbend.layout.sculpting import climb
from unbend.layout.sculpting.relations import (
    Relations,
    Sides,
    mean_length,
    nearest_instead,
    relate,
    sides_of,
    without_shortcuts,
)
from unbend.runtime.arrays import Array
from unbend.runtime.lanes.vector import depth_of
from unbend.runtime.progress import Advance
from unbend.runtime.seeds import new_key
from unbend.runtime.threads import Workers, block_rows

# The rules of the authors' implementation.
_NEARLY_FLAT, _FLAT = 0.01, 0.001  # scales of the squished dimensions: start to count, drop them
_SLOWER, _FASTER = 0.87, 1 / 0.91  # factors of the step size
_CENTRING_PASSES = 20
_RIDGE = 1e-3  # of the trace, in the weights that start a new row

_MOST_STRETCHES = 100  # in one pass
_IMPROVEMENT = 0.999  # an error must fall below this share of the best to renew the patience
_BLOCK_ROWS = 100_000  # between chances for Ctrl-C


def mean_edge(points: Array, indices: Array) -> float:
    """Return the mean distance from a point to its listed neighbours, or 0 if it has none."""
    means = [np.linalg.norm(points - points[column], axis=1).mean() for column in indices.T]
    return float(np.mean(means)) if means else 0.0


def hidden_sides(
    whole: Array, kept: Array, unit: float, relations: Relations, workers: Workers
) -> Sides:
    """Return the part of the sides in `whole` that is not in `kept`, its leading dimensions."""

    def measure(points: Array) -> Array:
        rows = np.ascontiguousarray(points, np.float32)
        return np.array(sides_of(rows, rows, relations.neighbors, relations.partners, workers))

    near, far, both = (measure(whole) - measure(kept)) / np.float32(unit) ** 2
    # An outlier's sides count as no longer than its edges.
    longest = relations.lengths.max(initial=0) ** 2
    near, far = near.clip(0, longest), far.clip(0, longest)
    return Sides(near, far, both.clip(-np.sqrt(near * far), np.sqrt(near * far)))


class Attempt:
    """One path from the start. Its points are in mean neighbour distances."""

    def __init__(
        self,
        relations: Relations,
        hidden: Sides,
        start: Array,
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        self._relations, self._hidden, self._rate, self._rng = relations, hidden, rate, rng
        self._points, self._depth = padded(start), depth_of(start.shape[1])
        self._scratch = climb.new_scratch(relations, start.shape[1])
        self._wanted_length = relations.lengths.sum(dtype=float)
        self._scale, self._step_size = float(hidden.near.any()), 1.0
        self._best, self._best_error, self._goal = self._points, np.inf, np.inf
        self.history: list[float] = []
        self.stale = 0  # passes since the error last improved

    def _state(self, scale: float, points: Array) -> tuple[Relations, Sides, np.float32, Array]:
        return self._relations, self._hidden, np.float32(scale**2), points

    def _squish(self) -> None:
        self._scale = self._scale * self._rate if self._scale > _FLAT else 0.0
        for _ in range(_MOST_STRETCHES):
            length = climb.summed_length(*self._state(self._scale, self._points), self._depth)
            if not 0 < length < self._wanted_length:
                break
            self._points /= np.float32(self._rate)

    def _climb(self) -> None:
        relations, n = self._relations, len(self._relations.lengths)
        seed, key = int(self._rng.integers(n)), new_key(self._rng)
        order, weights = np.empty(n + 1, np.int64), climb.unvisited(n, seed)
        k = int(relations.counted.sum())
        climb.breadth_first(relations.neighbors, k, seed, order, np.zeros(n, bool))
        state = *self._state(self._scale, self._points), weights, self._step_size, key
        sweeps = sum(
            climb.climb_rows(
                order[lo : min(lo + _BLOCK_ROWS, n)], *state, self._scratch, self._depth
            )
            for lo in range(1, n, _BLOCK_ROWS)  # the seed stays put
        )
        self._step_size *= _SLOWER if sweeps < n else _FASTER

    def _error(self, scale: float, points: Array) -> float:
        return climb.mean_error(*self._state(scale, points), self._scratch, self._depth)

    def step(self) -> None:
        if self._scale:
            self._squish()
        self._climb()
        if len(self.history) % _CENTRING_PASSES == 0:
            self._points[:-1] -= self._points[:-1].mean(axis=0, dtype=float)
        self.history.append(error := self._error(self._scale, self._points))
        if self._scale < _NEARLY_FLAT:
            if error < self._best_error:
                self._best, self._best_error = self._points.copy(), error
            self.stale += 1
            if error < self._goal:
                self.stale, self._goal = 0, _IMPROVEMENT * error

    def result(self) -> tuple[float, Array]:
        """Return the best points, and their error without the squished dimensions."""
        return self._error(0, self._best), self._best[:-1, : len(self._depth)].astype(float)


def run_all(
    runs: list[Attempt], max_iter: int, patience: int, workers: Workers, advance: Advance
) -> None:
    for _ in range(max_iter):
        if not (active := [run.step for run in runs if run.stale < patience]):
            break
        workers.together(*active)
        advance(1)


@dataclass(frozen=True)
class Sculpture:
    """Rows, their neighbours and their points: what a row is sculpted against."""

    rows: Array
    lists: NeighborLists
    unit: float  # the mean neighbour distance
    longest: float
    components: Array
    points: Array  # in that unit

    @classmethod
    def of(
        cls, rows: Array, lists: NeighborLists, longest: float, components: Array, start: Array
    ) -> "Sculpture":
        unit = mean_length(lists, longest)
        return cls(rows, lists, unit, longest, components, start / unit)

    def relations(self, queries: Array, indices: Array, workers: Workers) -> Relations:
        onward, scales = (self.lists.indices, self.lists.lengths), (self.unit, self.longest)
        return relate(queries, indices, self.rows, onward, *scales, self.points.shape[1], workers)

    @functools.cached_property
    def _reference(self) -> Array:
        return padded(self.points)

    def _blend(self, queries: Array, indices: Array) -> Array:
        """Mix the neighbours' positions as their rows mix to the query, as in LLE."""
        offsets = self.rows[indices].astype(float) - queries[:, None]
        gram, diagonal = offsets @ offsets.swapaxes(1, 2), np.arange(indices.shape[1])
        trace = gram[:, diagonal, diagonal].cumsum(axis=1)[:, -1:]
        gram[:, diagonal, diagonal] += np.where(trace > 0, _RIDGE * trace, 1)
        weights = np.linalg.solve(gram, np.ones((*indices.shape, 1)))[..., 0]
        return weighted_sums(indices, weights / weights.cumsum(axis=1)[:, -1:], self.points)

    def place(self, queries: Array, lists: NeighborLists, workers: Workers) -> Array:
        nearest = self.points[lists.indices[:, 0]]
        if not self.lists.indices.size:
            return nearest
        lists = without_shortcuts(
            NeighborLists(lists.indices, lists.lengths / self.unit), nearest, self.points
        )
        # A neighbour in another component says nothing of where the row lies in this one.
        components = self.components[lists.indices]
        indices = nearest_instead(lists, components != components[:, :1]).indices
        relations, depth = self.relations(queries, indices, workers), depth_of(nearest.shape[1])
        hidden = Sides(*[np.zeros_like(relations.lengths)] * 3)
        moving = np.empty((len(queries), len(depth)), np.float32)

        def task(lo: int, hi: int) -> None:
            moving[lo:hi] = self._blend(queries[lo:hi], indices[lo:hi])
            scratch = climb.new_scratch(relations, len(depth))
            climb.settle_rows(lo, hi, relations, hidden, moving, self._reference, scratch, depth)

        workers.run(task, len(queries), block_rows(256 * indices.shape[1] * queries.shape[1], 512))
        return moving.astype(float)
