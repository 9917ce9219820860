"""densMAP (Narayan, Berger and Cho 2021): make local radii in the map follow those in the data.

Its term pulls or pushes along the edges only, so it enters as a change to their weights before each
epoch, and the epoch itself stays as it is.
"""

from dataclasses import dataclass

import numpy as np

from unbend.graph.edges import Graph
from unbend.graph.tiles import Tiles, padded
from unbend.layout.curve import Curve, attraction
from unbend.layout.terms import Epoch, Objective
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.functions import rough_power
from unbend.runtime.lanes.memory import gather, load, scatter, store
from unbend.runtime.lanes.ops import if_less, maximum, minimum, sqrt, squared_length
from unbend.runtime.lanes.vector import ONE, Depth, Lanes, full

_BLOCK_TILES = 512
_LEAST = 1e-8  # keeps the logarithm of a radius finite


@inline
def _edge(
    tiles: Tiles, slot: int, here: Lanes, points: Array, curve: Curve
) -> tuple[Lanes, Lanes, Lanes]:
    """Return an edge's squared length, its power, and its similarity; 0 for a spare edge."""
    offset = gather(points, tiles.targets, slot, here) - here
    squared = squared_length(offset, curve.touching)
    powered = rough_power(squared, curve.b)
    return (
        squared,
        powered,
        if_less(0.0, load(tiles.weights, slot, ONE), 1 / (1 + curve.a * powered), 0.0),
    )


@kernel
def _radii(
    lo: int,
    hi: int,
    tiles: Tiles,
    points: Array,
    curve: Curve,
    out: tuple[Array, Array],
    depth: Depth,
) -> None:
    for tile in range(lo, hi):
        here = gather(points, tiles.rows, tile, depth)
        total = spread = full(np.float32(0), ONE)
        for slot in range(tiles.starts[tile], tiles.starts[tile + 1]):
            squared, _, similarity = _edge(tiles, slot, here, points, curve)
            total, spread = total + similarity, spread + similarity * squared
        scatter(out[0], tiles.rows, tile, total)
        scatter(out[1], tiles.rows, tile, spread)


@kernel
def _reweigh(
    lo: int,
    hi: int,
    tiles: Tiles,
    points: Array,
    curve: Curve,
    factors: tuple[Array, Array],
    out: Array,
    depth: Depth,
) -> None:
    for tile in range(lo, hi):
        here = gather(points, tiles.rows, tile, depth)
        own = gather(factors[0], tiles.rows, tile, ONE), gather(factors[1], tiles.rows, tile, ONE)
        for slot in range(tiles.starts[tile], tiles.starts[tile + 1]):
            squared, powered, similarity = _edge(tiles, slot, here, points, curve)
            by_total = own[0] + gather(factors[0], tiles.targets, slot, ONE)
            by_spread = own[1] + gather(factors[1], tiles.targets, slot, ONE)
            decay = curve.b * (1 - similarity)
            outward = similarity * (by_spread * (1 - decay) + by_total * decay / squared)
            weight = load(tiles.weights, slot, ONE)
            limit = weight * curve.limit / sqrt(squared)
            outward = minimum(maximum(outward, 0 - limit), limit)
            store(out, slot, weight - outward / attraction(curve, squared, powered))


def data_radii(graph: Graph) -> Array:
    """Return the logarithm of each row's weighted mean squared distance to its neighbours.

    Parameters
    ----------
    graph : Graph
    """
    weights = graph.weights.astype(float)
    sums = (
        graph.matrix(values) @ np.ones(len(graph))
        for values in (weights * graph.lengths.astype(float) ** 2, weights)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        radii = np.log(np.divide(*sums))
    known = np.isfinite(radii)
    return np.where(known, radii, radii[known].mean() if known.any() else 0)


@dataclass(frozen=True)
class Density:
    """densMAP's term, which makes each row's radius in the map follow its radius in the data.

    Parameters
    ----------
    radii : the result of `data_radii`
    strength, share, variance_shift : float, default=2.0, 0.3, 0.1
        UMAP's `dens_lambda`, `dens_frac` and `dens_var_shift`.
    """

    radii: Array
    strength: float = 2.0
    share: float = 0.3
    variance_shift: float = 0.1

    def add_to(self, objective: Objective) -> None:
        objective.adjustments.append(self._adjust)

    def _adjust(self, epoch: Epoch) -> None:
        """Add the gradient of the correlation of the radii to the weights of the edges."""
        if epoch.number < (1 - self.share) * epoch.count:
            return
        tiles, positions, curve, workers = epoch.edges, epoch.positions, epoch.curve, epoch.workers
        if not isinstance(curve, Curve):
            raise ValueError("Density needs a curve from umap_curve.")
        n, count, points = len(self.radii), len(tiles.rows), positions.now
        if n != len(points) - 1:
            raise ValueError(f"Density has {n} radii, but the layout has {len(points) - 1} rows.")
        total, spread = padded(np.zeros((n, 1))), padded(np.zeros((n, 1)))
        workers.run(
            _radii, count, _BLOCK_TILES, tiles, points, curve, (total, spread), positions.depth
        )
        total, spread = (np.maximum(part[:n, 0], _LEAST) for part in (total, spread))
        shown = np.log(spread / total)
        shown = shown - shown.mean()
        wanted = (self.radii - self.radii.mean()) / (self.radii.std() or 1)
        variance = shown.var() + self.variance_shift + _LEAST
        slopes = (wanted - shown * np.mean(shown * wanted) / variance) / variance**0.5
        slopes *= 2 * self.strength * tiles.degrees.sum() / n
        factors = padded((slopes / total)[:, None]), padded((slopes / spread)[:, None])
        weights = np.empty_like(tiles.weights)
        workers.run(
            _reweigh, count, _BLOCK_TILES, tiles, points, curve, factors, weights, positions.depth
        )
        epoch.edges = tiles._replace(weights=weights)
