"""ExactUMAP's layout: the exact gradient of a sampled loss, and Adam, in float64.

The sampled pairs are those a few random shifts apart on a ring of all rows. A row meets its
partners by looking both ways, so the gradient needs no scattering and no atomic operation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unbend.graph.tiles import Tiles, padded
from unbend.layout.curve import ExactCurve, edge_terms, pair_terms
from unbend.runtime.jit import Array, inline, kernel
from unbend.runtime.lanes.memory import aligned, gather, load, load_columns, scatter, store
from unbend.runtime.lanes.vector import ONE, WIDTH, Depth, Lanes, depth_of, full
from unbend.runtime.progress import Advance
from unbend.runtime.threads import Workers, block_rows

# Adam's settings and the limit on the gradient's norm, as in the original.
_MOMENTUM, _SIZE_MEMORY, _EPSILON, _LONGEST_GRADIENT = 0.9, 0.95, 1e-8, 1.0
_PAIR_WORK = 400  # multiply-adds of a scan that take as long as one pair


class Sample(NamedTuple):
    """One epoch's pairs, and the factors of the two sums in its loss."""

    shifts: Array
    hits: Array  # by shift: how often an edge that long was sampled, which must be undone
    attraction: float
    repulsion: float


@dataclass(frozen=True)
class ExactLoss:
    tiles: Tiles
    curve: ExactCurve
    ring: Array  # the rows, in the order of the tiles
    spans: Array  # each edge's length on the ring, beside `tiles.targets`; 0 for none
    edges_by_span: Array
    n_shifts: int
    total_weight: float
    repulsion_strength: float
    balance: bool

    @classmethod
    def of(
        cls, tiles: Tiles, n: int, curve: ExactCurve, rate: int, strength: float, balance: bool
    ) -> "ExactLoss":
        ring, places = tiles.rows.ravel()[:n], np.zeros(n + 1, np.int64)
        places[ring] = np.arange(n)
        sources = np.repeat(tiles.rows, np.diff(tiles.starts), axis=0)
        spans = (places[tiles.targets] - places[sources]) % n * (tiles.weights > 0)
        n_edges = int(np.count_nonzero(spans))
        if 2 * n_edges > n * (n - 1):  # with hardly a pair left to repel, the map would collapse
            spans[:] = 0
        n_shifts = min(-(-rate * n_edges // n), n - 1)
        edges_by_span = np.bincount(spans[spans > 0], minlength=n)
        weight = float(tiles.weights.sum(dtype=float))
        spans = spans.astype(np.uint32)
        return cls(tiles, curve, ring, spans, edges_by_span, n_shifts, weight, strength, balance)

    def sample(self, rng: np.random.Generator) -> Sample:
        n = len(self.ring)
        shifts, hits = 1 + rng.choice(n - 1, self.n_shifts, replace=False), np.zeros((n, 1))
        hits[shifts] += 1
        hits[n - shifts] += 1
        if not self.balance:
            return Sample(shifts, hits, 1.0, self.repulsion_strength)
        pairs = int(n * len(shifts) - self.edges_by_span[shifts].sum())
        return Sample(
            shifts, hits, 1 / (self.total_weight or 1), self.repulsion_strength / max(pairs, 1)
        )

    def push_per_weight(self) -> float:
        """Return the total repulsion on a row, for each unit of the weight of its edges."""
        pairs_per_weight = len(self.ring) * self.n_shifts / (self.total_weight or 1)
        return self.repulsion_strength * (1 if self.balance else pairs_per_weight)


@inline
def edge_part(
    curve: ExactCurve, offset: Lanes, attraction: Lanes, undone: Lanes
) -> tuple[Lanes, Lanes]:
    """A row's share of the loss and its gradient from one edge, which counts from both ends."""
    (pulling, pull), (pushing, push) = edge_terms(curve, offset), pair_terms(curve, offset)
    return pulling * attraction - pushing * (undone * 0.5), push * undone + pull * (attraction * 2)


@kernel
def _differentiate(
    lo: int,
    hi: int,
    tiles: Tiles,
    edges: tuple[Array, Array],
    curve: ExactCurve,
    sample: Sample,
    points: Array,
    ring: Array,
    out: tuple[Array, Array],
    depth: Depth,
) -> None:
    (weights, spans), (losses, gradient), n = edges, out, len(points) - 1
    for tile in range(lo, hi):
        here = load_columns(ring, tile * WIDTH, depth)
        loss, slope = full(0.0, ONE), full(0.0, depth)
        for shift in sample.shifts:
            pushing, push = pair_terms(
                curve, here - load_columns(ring, tile * WIDTH + shift, depth)
            )
            behind = here - load_columns(ring, tile * WIDTH + n - shift, depth)
            loss, slope = loss + pushing, slope - push - pair_terms(curve, behind)[1]
        loss, slope = loss * sample.repulsion, slope * sample.repulsion
        for slot in range(tiles.starts[tile], tiles.starts[tile + 1]):
            attraction = load(weights, slot, ONE) * sample.attraction
            undone = gather(sample.hits, spans, slot, ONE) * sample.repulsion
            offset = here - gather(points, tiles.targets, slot, depth)
            more_loss, more_slope = edge_part(curve, offset, attraction, undone)
            loss, slope = loss + more_loss, slope + more_slope
        store(losses, tile, loss)
        scatter(gradient, tiles.rows, tile, slope)


Gradient = Callable[[Any, Sample], tuple[Any, Any]]  # points and a sample to loss and gradient


def gradient_of(loss_function: ExactLoss, n_components: int, workers: Workers) -> Gradient:
    tiles, n = loss_function.tiles, len(loss_function.ring)
    edges = tiles.weights.astype(float), loss_function.spans
    table, gradient = (padded(np.zeros((n, n_components)), np.float64) for _ in range(2))
    ring, losses = aligned((n_components, 2 * n + WIDTH), np.float64), np.zeros(tiles.rows.shape)
    work = _PAIR_WORK * (2 * loss_function.n_shifts + tiles.weights.size / n)
    block = block_rows(work, most=max(1024, n // (4 * workers.count))) // WIDTH

    def differentiate(points: Array, sample: Sample) -> tuple[float, Array]:
        table[:n, :n_components] = points
        ring[:, :n] = ring[:, n : 2 * n] = np.take(points, loss_function.ring, axis=0).T
        inputs = tiles, edges, loss_function.curve, sample, table, ring
        workers.run(
            _differentiate, len(losses), block, *inputs, (losses, gradient), depth_of(n_components)
        )
        return losses.ravel()[:n].sum(), gradient[:n, :n_components].copy()

    return differentiate


def minimize(
    loss_function: ExactLoss,
    differentiate: Gradient,
    points: Any,
    n_epochs: int,
    learning_rate: float,
    rng: np.random.Generator,
    advance: Advance,
) -> tuple[Any, Array]:
    """Run Adam on an array or a tensor. Return the points, and the loss of every state."""
    mean = size = points * 0
    losses = []
    for done in range(1, n_epochs + 1):
        loss, gradient = differentiate(points, loss_function.sample(rng))
        gradient = gradient / ((gradient**2).sum() ** 0.5 / _LONGEST_GRADIENT).clip(min=1)
        mean = _MOMENTUM * mean + (1 - _MOMENTUM) * gradient
        size = _SIZE_MEMORY * size + (1 - _SIZE_MEMORY) * gradient**2
        scale = (size / (1 - _SIZE_MEMORY**done)) ** 0.5 + _EPSILON
        points = points - learning_rate / (1 - _MOMENTUM**done) * mean / scale
        losses.append(loss)
        advance(1)
    losses.append(differentiate(points, loss_function.sample(rng))[0])
    return points, np.array([float(loss) for loss in losses])
