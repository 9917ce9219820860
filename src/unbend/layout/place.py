"""Places new rows in a finished UMAP: each alone, among training rows that stay put."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from unbend.graph.edges import Graph
from unbend.graph.tiles import padded
from unbend.layout.adam import Settings
from unbend.layout.curve import Curve, attraction, repulsion
from unbend.runtime.jit import Array, kernel
from unbend.runtime.threads import Workers, block_rows

_CANDIDATES = 16  # nearest neighbours whose positions are tried as the start
_OFF_THE_MAP = 0.1  # of its width
_PAIRS = 20_000  # sampled to weigh attraction against repulsion
_SIZES = np.geomspace(0.5, 500, 61)  # deviations, in spreads, at which a map may be in balance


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


@dataclass(frozen=True)
class Placer:
    points: Array  # of the distinct training rows
    unit: float  # the length in the map that is 1 to the curve
    settings: Settings
    key: int

    @functools.cached_property
    def _reference(self) -> Array:
        return padded(self.points / np.float32(self.unit))

    @functools.cached_property
    def _nowhere(self) -> Array:
        """The place of rows without any neighbour: off a corner of the map, in no cluster."""
        return self.points.max(axis=0) + _OFF_THE_MAP * np.ptp(self.points, axis=0).max()

    @functools.cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points)

    def place(
        self, indices: Array, weights: Array, settle: Callable[..., Array], workers: Workers
    ) -> Array:
        """Return the positions of rows with these training neighbours and edge weights."""
        alone, indices = indices[:, 0] < 0, np.where(indices < 0, indices[:, :1].clip(0), indices)
        chosen, reference = np.empty(len(indices), np.int32), self._reference
        block = block_rows(16 * _CANDIDATES * indices.shape[1] * reference.shape[1], most=1024)
        workers.run(_densest, len(indices), block, indices, weights, reference, chosen)
        start = reference[chosen, : self.points.shape[1]]
        points = settle(indices, weights, start, reference, self.settings, np.uint64(self.key))
        points = points * np.float32(self.unit)
        if alone.any():
            points[alone] = self._nowhere
        return points


def balanced_unit(
    graph: Graph, points: Array, curve: Curve, settings: Settings, rng: np.random.Generator
) -> float:
    """Return the unit at which the forces neither shrink nor stretch a map made elsewhere."""
    radii = np.linalg.norm(points.astype(float) - np.median(points, axis=0), axis=1)
    deviation = float(np.median(radii) or radii.max())  # which a stray point cannot move
    if not deviation or not graph.weights.any():
        return deviation or 1.0
    sources, edges = graph.sample_edges(_PAIRS)
    near, far = (
        (((points[first] - points[second]) / deviation).astype(float) ** 2).sum(axis=1)
        for first, second in (
            (sources, graph.targets[edges]),
            rng.integers(0, len(points), (2, _PAIRS)),
        )
    )
    weights = graph.weights[edges] / (graph.weights[edges].sum() or 1)
    strength = settings.repulsion_strength * settings.negative_sample_rate

    def imbalance(size: float) -> float:
        pulled, pushed = near * size**2 + curve.touching, far * size**2 + curve.softening
        inward = weights @ (attraction(curve, pulled, pulled**curve.b) * pulled)
        return inward - strength * np.mean(repulsion(curve, pushed, pushed**curve.b) * pushed)

    sizes = _SIZES * float(curve.spread)
    return deviation / next(
        (float(size) for size in sizes if imbalance(size) >= 0), float(sizes[-1])
    )
