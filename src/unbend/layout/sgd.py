"""The original optimiser: edges are sampled by weight, and each moves its ends at once.

Every step reads the one before, so it runs on one thread.
"""

from typing import Any, cast

import numpy as np

from unbend.graph.edges import Graph
from unbend.layout.curve import Curve, attraction, repulsion
from unbend.layout.terms import Objective
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.progress import Advance
from unbend.runtime.seeds import below, mix
from unbend.runtime.threads import Workers

_LARGEST_POWER = np.float32(2**60)  # as in `rough_power`; beyond it the forces would overflow
_BLOCK_EDGES = 500_000  # between chances for Ctrl-C


def sgd_epochs(n: int) -> int:
    """The counts that umap-learn uses."""
    return 500 if n <= 10_000 else 200


@inline
def _squared_distance(points: Array, i: int, j: int) -> Any:
    squared = np.float32(0)
    for axis in range(points.shape[1]):
        squared += (points[i, axis] - points[j, axis]) * (points[i, axis] - points[j, axis])
    return squared


@inline
def _power(squared: Any, curve: Curve) -> Any:
    return min(squared**curve.b, _LARGEST_POWER)


@inline
def _clipped(force: Any, curve: Curve) -> Any:
    return min(max(force, -curve.limit), curve.limit)


@kernel
def _sample_edges(
    lo: int,
    hi: int,
    edges: tuple[Array, Array],
    frequencies: Array,
    points: Array,
    curve: Curve,
    strength: np.float32,
    n_negatives: int,
    epoch: int,
    rate: np.float32,
    key: np.uint64,
) -> None:
    for edge in range(lo, hi):
        if int((epoch + 1) * frequencies[edge]) == int(epoch * frequencies[edge]):
            continue
        i, j = edges[0][edge], edges[1][edge]
        squared = _squared_distance(points, i, j) + curve.touching
        pull = attraction(curve, squared, _power(squared, curve))
        for axis in range(points.shape[1]):
            step = rate * _clipped(pull * (points[j, axis] - points[i, axis]), curve)
            points[i, axis] += step
            points[j, axis] -= step
        for draw in range(n_negatives):
            other = below(mix(key, edge * n_negatives + draw), len(points))
            squared = _squared_distance(points, i, other) + curve.softening
            push = strength * repulsion(curve, squared, _power(squared, curve))
            for axis in range(points.shape[1]):
                force = push * (points[i, axis] - points[other, axis])
                points[i, axis] += rate * _clipped(force, curve)


class SampledEdges:
    def __init__(
        self,
        graph: Graph,
        start: Array,
        objective: Objective,
        n_epochs: int,
        learning_rate: float,
        key: np.uint64,
    ) -> None:
        frequencies = graph.weights / (graph.weights.max(initial=0) or 1)
        kept = np.flatnonzero(frequencies * n_epochs >= 1)  # the rest would never be sampled
        sources = np.searchsorted(graph.starts, kept, side="right") - 1
        self._edges = (sources.astype(np.int32), graph.targets[kept]), frequencies[kept]
        self._points, self._push, self._rate = start.copy(), objective.push, learning_rate
        self._keys = mix(key, np.arange(n_epochs))

    def run(self, epochs: range, workers: Workers, report: Advance) -> None:
        for epoch in epochs:
            self._step(epoch)
            report(1)

    def _step(self, epoch: int) -> None:
        push, count = self._push, len(self._edges[1])
        rate = np.float32(self._rate * push.curve.spread**2 * (1 - epoch / len(self._keys)))
        curve, forces = cast(Curve, push.curve), (np.float32(push.strength), int(push.sample_rate))
        for lo in range(0, count, _BLOCK_EDGES):
            hi, key = min(lo + _BLOCK_EDGES, count), self._keys[epoch]
            _sample_edges(lo, hi, *self._edges, self._points, curve, *forces, epoch, rate, key)

    def points(self) -> Array:
        return self._points.copy()
