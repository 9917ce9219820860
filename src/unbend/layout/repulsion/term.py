"""t-SNE's repulsion as a term of a layout, and the divergence that it helps to lower."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.graph.edges import Graph
from unbend.graph.tiles import Tiles, padded, tile
from unbend.layout.repulsion.sums import PairSums
from unbend.layout.terms import Epoch, Objective
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import kernel
from unbend.runtime.lanes.functions import log
from unbend.runtime.lanes.memory import gather, load, store
from unbend.runtime.lanes.ops import maximum, multiply_add, squared_length
from unbend.runtime.lanes.vector import ONE, Depth, depth_of, full
from unbend.runtime.rules import number
from unbend.runtime.threads import Workers

ANGLE = number(0, 1)
_LEAST_WEIGHT = 1e-30  # stands in for 0 under the logarithm


@dataclass(frozen=True)
class NormalizedPush:
    """Every row pushes every other one away, as in t-SNE. It goes with `Pull(StudentCurve())`.

    Parameters
    ----------
    exaggeration : float, or array with one for each epoch, default=1.0
        The push is divided by it.
    angle : float, default=0.5
        As in `unbend.TSNE`.
    """

    exaggeration: Any = 1.0
    angle: float = 0.5

    def add_to(self, objective: Objective) -> None:
        ANGLE.check("angle", self.angle)
        if not (np.asarray(self.exaggeration, float) > 0).all():
            raise ValueError("exaggeration must be positive.")
        objective.adjustments.append(_Pushing(self))


class _Pushing:
    """The term's state within one layout."""

    def __init__(self, term: NormalizedPush) -> None:
        self._term = term

    def __call__(self, epoch: Epoch) -> None:
        points, workers = epoch.positions.now[:-1, : len(epoch.positions.depth)], epoch.workers
        if not epoch.number:
            if np.shape(self._term.exaggeration) not in ((), (1,), (epoch.count,)):
                raise ValueError(f"Give one exaggeration, or one for each of {epoch.count} epochs.")
            self._sums = PairSums(points.shape, self._term.angle)
            self._weight = float(epoch.edges.degrees.sum(dtype=float))
            self._exaggerations = np.broadcast_to(self._term.exaggeration, epoch.count)
        self._sums.sort(points, workers)
        total = self._sums.total(epoch.positions.now, workers)
        factor = self._weight / (total * self._exaggerations[epoch.number])
        epoch.add(self._sums.pushes(factor, workers))


@kernel
def _edge_losses(lo: int, hi: int, tiles: Tiles, points: Array, out: Array, depth: Depth) -> None:
    for at in range(lo, hi):
        here, total = gather(points, tiles.rows, at, depth), full(np.float32(0), ONE)
        for slot in range(tiles.starts[at], tiles.starts[at + 1]):
            offset, weight = (
                gather(points, tiles.targets, slot, depth) - here,
                load(tiles.weights, slot, ONE),
            )
            ratio = maximum(weight, _LEAST_WEIGHT) * squared_length(offset, 1.0)
            total = multiply_add(weight, log(ratio), total)
        store(out, at, total)


def divergence(graph: Graph, points: Array, angle: float, workers: Workers) -> float:
    """Return the Kullback-Leibler divergence of the map's similarities from the graph's weights."""
    tiles, sums, reference = tile(graph, workers), PairSums(points.shape, angle), padded(points)
    if not (weight := float(tiles.degrees.sum(dtype=float))):
        return 0.0
    losses, depth = aligned(tiles.rows.shape, np.float32), depth_of(points.shape[1])
    workers.run(_edge_losses, len(losses), 256, tiles, reference, losses, depth)
    sums.sort(points, workers)
    return float(losses.sum(dtype=float) / weight + np.log(sums.total(reference, workers) / weight))
