"""ExactUMAP's layout: the exact gradient of a sampled loss, and Adam, in float64.

The sampled pairs are those a few random shifts apart on a ring of all rows. A row meets its
partners by looking both ways, so the gradient needs no scattering and no atomic operation.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from unbend.graph.tiles import Tiles, padded
from unbend.layout.curve import ExactCurve, edge_terms, pair_terms
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.memory import gather, load, load_columns, scatter, store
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
    curve: ExactCurve
    edges_by_span: Array  # the count of the edges of each length on the ring
    n_shifts: int
    total_weight: float
    repulsion_strength: float
    balance: bool

    @classmethod
    def of(
        cls,
        edges_by_span: Array,
        weight: float,
        curve: ExactCurve,
        rate: int,
        strength: float,
        balance: bool,
    ) -> "ExactLoss":
        n, n_edges = len(edges_by_span), int(edges_by_span.sum())
        if 2 * n_edges > n * (n - 1):  # with hardly a pair left to repel, the map would collapse
            edges_by_span = np.zeros_like(edges_by_span)
        return cls(
            curve, edges_by_span, min(-(-rate * n_edges // n), n - 1), weight, strength, balance
        )

    def sample(self, rng: np.random.Generator) -> Sample:
        n = len(self.edges_by_span)
        shifts, hits = 1 + rng.choice(n - 1, self.n_shifts, replace=False), np.zeros((n, 1))
        for spans in shifts, n - shifts:
            hits[spans, 0] += self.edges_by_span[shifts] > 0
        if not self.balance:
            return Sample(shifts, hits, 1.0, self.repulsion_strength)
        pairs = int(n * len(shifts) - self.edges_by_span[shifts].sum())
        return Sample(
            shifts, hits, 1 / (self.total_weight or 1), self.repulsion_strength / max(pairs, 1)
        )

    def push_per_weight(self) -> float:
        """Return the total repulsion on a row, for each unit of the weight of its edges."""
        pairs_per_weight = len(self.edges_by_span) * self.n_shifts / (self.total_weight or 1)
        return self.repulsion_strength * (1 if self.balance else pairs_per_weight)


@inline
def edge_part(
    curve: ExactCurve, offset: Lanes, attraction: Lanes, undone: Lanes
) -> tuple[Lanes, Lanes]:
    """A row's share of the loss and its gradient from one edge, which counts from both ends."""
    pulling, pull = edge_terms(curve, offset)  # Triton 3.6 cannot unpack nested tuples
    pushing, push = pair_terms(curve, offset)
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


class Ring(Protocol):
    """A graph's rows on a ring, in the order of their tiles, where a back end keeps them."""

    edges_by_span: Array
    total_weight: float

    def differentiate(self, curve: ExactCurve, points: Any, sample: Sample) -> tuple[Any, Any]:
        """Return the loss and its gradient."""


class TiledRing:
    def __init__(self, tiles: Tiles, n: int, n_components: int, workers: Workers) -> None:
        self._tiles, self._rows, self._workers = tiles, tiles.rows.ravel()[:n], workers
        places = np.zeros(n + 1, np.int64)
        places[self._rows] = np.arange(n)
        sources = np.repeat(tiles.rows, np.diff(tiles.starts), axis=0)
        spans = (places[tiles.targets] - places[sources]) % n * (tiles.weights > 0)  # 0 for none
        self.edges_by_span = np.bincount(spans[spans > 0], minlength=n)
        self.total_weight = float(tiles.weights.sum(dtype=float))
        self._edges = tiles.weights.astype(float), spans.astype(np.uint32)
        self._table, gradient = (padded(np.zeros((n, n_components)), np.float64) for _ in range(2))
        self._ring = aligned((n_components, 2 * n + WIDTH), np.float64)
        self._out = np.zeros(tiles.rows.shape), gradient

    def differentiate(self, curve: ExactCurve, points: Array, sample: Sample) -> tuple[Any, Any]:
        (n, columns), tiles, ring, (losses, gradient) = (
            points.shape,
            self._tiles,
            self._ring,
            self._out,
        )
        self._table[:n, :columns] = points
        ring[:, :n] = ring[:, n : 2 * n] = np.take(points, self._rows, axis=0).T
        work = _PAIR_WORK * (2 * len(sample.shifts) + tiles.weights.size / n)
        block = block_rows(work, most=max(1024, n // (4 * self._workers.count))) // WIDTH
        inputs = tiles, self._edges, curve, sample, self._table, ring
        self._workers.run(_differentiate, len(losses), block, *inputs, self._out, depth_of(columns))
        return losses.ravel()[:n].sum(), gradient[:n, :columns].copy()


def minimize(
    loss_function: ExactLoss,
    ring: Ring,
    points: Any,
    n_epochs: int,
    learning_rate: float,
    rng: np.random.Generator,
    advance: Advance,
) -> tuple[Any, Array]:
    """Run Adam on an array or a tensor. Return the points, and the loss of every state."""
    mean = size = points * 0
    losses, differentiate = [], functools.partial(ring.differentiate, loss_function.curve)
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
