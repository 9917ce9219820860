"""UMAP's fuzzy graph (McInnes, Healy and Melville 2018)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.graph.edges import Graph, both_ways
from unbend.index.rows import NeighborLists
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.functions import exp2
from unbend.runtime.lanes.memory import load, store
from unbend.runtime.lanes.ops import if_less, sqrt
from unbend.runtime.lanes.vector import ONE, WIDTH, Lanes, full
from unbend.runtime.threads import Workers, block_rows

# Sigma is bisected in units of the row's mean distance, so the data's scale cannot matter and,
# unlike with Newton's method, neither can ties. The lower end is the method's own floor.
LEAST_SIGMA, MOST_SIGMA = 1e-3, 1e6
BISECTIONS = 22  # of that range in logarithms: a relative 5e-6
_NEGLIGIBLE = 1e-30  # a weight below this is no edge
_LOG2_E = float(np.log2(np.e))


@kernel
def _measure_gaps(lo: int, hi: int, all_lengths: Array, connectivity: float, gaps: Array) -> None:
    """Write how far each neighbour lies beyond rho, in units of the row's mean distance."""
    for row in range(lo, hi):
        lengths, zeros, count, total = all_lengths[row], 0, 0, 0.0
        while count < len(lengths) and lengths[count] < np.inf:
            zeros += lengths[count] == 0
            total += lengths[count]
            count += 1
        whole = int(min(connectivity, count - zeros))
        rho = np.float64(lengths[zeros + whole - 1]) if whole else 0.0
        if zeros + whole < count:
            rho += (connectivity - whole) * (lengths[zeros + whole] - rho)
        per_mean = (count + 1) / total if total else 1.0  # the row itself counts in the mean
        for slot in range(len(lengths)):
            gaps[row // WIDTH, slot, row % WIDTH] = max(lengths[slot] - rho, 0.0) * per_mean


@inline
def membership(gap: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """The weight of a gap, with sigma midway between its bounds."""
    weight = exp2(gap * (-_LOG2_E / sqrt(low * high)))
    return if_less(weight, _NEGLIGIBLE, 0.0, weight)


@inline
def bisect(total: Lanes, target: float, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
    """Narrow sigma's bounds, given the sum of the weights midway between them."""
    sigma = sqrt(low * high)
    return if_less(total, target, sigma, low), if_less(total, target, high, sigma)


@kernel
def _weigh(lo: int, hi: int, gaps: Array, target: float) -> None:
    for tile in range(lo, hi):
        low, high = full(np.float32(LEAST_SIGMA), ONE), full(np.float32(MOST_SIGMA), ONE)
        for _ in range(BISECTIONS):
            total = full(np.float32(0), ONE)
            for slot in range(gaps.shape[1]):
                total += membership(load(gaps, (tile, slot), ONE), low, high)
            low, high = bisect(total, target, low, high)
        for slot in range(gaps.shape[1]):
            store(gaps, (tile, slot), membership(load(gaps, (tile, slot), ONE), low, high))


def weigh(gaps: Array, target: float, workers: Workers) -> None:
    """Turn gaps of shape (tiles, neighbours, 16) into weights that sum to `target`, in place."""
    block = block_rows(16 * BISECTIONS * gaps.shape[1]) // WIDTH
    workers.run(_weigh, len(gaps), block, gaps, target)


def by_row(tiled: Array, n: int, workers: Workers) -> Array:
    """Turn such weights into a list for each row, in the same memory."""
    count, others, _ = tiled.shape
    lists = tiled.reshape(count, WIDTH, others)

    def turn(lo: int, hi: int) -> None:
        lists[lo:hi] = tiled[lo:hi].swapaxes(1, 2).copy()

    workers.run(turn, count, block_rows(1024 * others))
    return lists.reshape(count * WIDTH, others)[:n]


@dataclass(frozen=True)
class Fuzzy:
    local_connectivity: float = 1.0
    bandwidth: float = 1.0
    set_op_mix_ratio: float = 1.0

    def gaps(self, lengths: Array, workers: Workers) -> tuple[Array, float]:
        """Return what `weigh` takes. A row's weights will depend on its own distances alone."""
        n, others = lengths.shape
        gaps = aligned((-(-n // WIDTH), others, WIDTH), np.float32)
        connectivity = float(self.local_connectivity)
        workers.run(_measure_gaps, n, block_rows(16 * others), lengths, connectivity, gaps)
        return gaps, float(np.log2(others + 1) * self.bandwidth)

    def directed(self, lengths: Array, workers: Workers) -> Array:
        """Weigh each row's neighbours."""
        gaps, target = self.gaps(lengths, workers)
        weigh(gaps, target, workers)
        return by_row(gaps, len(lengths), workers)

    def mixed(self, out: Any, back: Any) -> Any:
        """Mix the fuzzy union and the fuzzy intersection of the two directions of an edge."""
        mix = float(self.set_op_mix_ratio)
        return mix * (out + back) + (1 - 2 * mix) * (out * back)

    def graph(self, lists: NeighborLists, workers: Workers) -> Graph:
        return both_ways(lists, self.directed(lists.lengths, workers), self.mixed, workers)
