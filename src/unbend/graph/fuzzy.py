"""UMAP's fuzzy graph (McInnes, Healy and Melville 2018)."""

from dataclasses import dataclass

import numpy as np

from unbend.graph.edges import Graph, returned_weights, undirected
from unbend.neighbors.search import Lists
from unbend.runtime.jit import Array, inline, kernel
from unbend.runtime.lanes import WIDTH, depth_of, full, if_less, sqrt
from unbend.runtime.lanes_math import exp2
from unbend.runtime.lanes_memory import aligned, load, store
from unbend.runtime.threads import Workers, block_rows

# Sigma is bisected in units of the row's mean distance, so the data's scale cannot matter and,
# unlike with Newton's method, neither can ties. The lower end is the method's own floor.
_LEAST_SIGMA, _MOST_SIGMA = 1e-3, 1e6
_BISECTIONS = 22  # of that range in logarithms: a relative 5e-6
_NEGLIGIBLE = 1e-30  # a weight below this is no edge
_LOG2_E = np.log2(np.e)
_ONE = depth_of(1)


@inline
def _fill_gaps(lengths: Array, connectivity: float, gaps: Array, lane: int) -> None:
    """Write how far each neighbour lies beyond rho, in units of the row's mean distance."""
    zeros, count, total = 0, 0, 0.0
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
        gaps[slot, lane] = max(lengths[slot] - rho, 0.0) * per_mean


@kernel
def _memberships(
    lo: int, hi: int, lengths: Array, connectivity: float, target: float, out: Array, gaps: Array
) -> None:
    for first in range(lo, hi, WIDTH):
        lanes = min(WIDTH, hi - first)
        for lane in range(lanes):
            _fill_gaps(lengths[first + lane], connectivity, gaps, lane)
        low, high = full(np.float32(_LEAST_SIGMA), _ONE), full(np.float32(_MOST_SIGMA), _ONE)
        for _ in range(_BISECTIONS):
            sigma = sqrt(low * high)
            rate, total = -_LOG2_E / sigma, full(np.float32(0), _ONE)
            for slot in range(len(gaps)):
                total += exp2(load(gaps, slot, _ONE) * rate)
            low, high = if_less(total, target, sigma, low), if_less(total, target, high, sigma)
        rate = -_LOG2_E / sqrt(low * high)
        for slot in range(len(gaps)):
            weights = exp2(load(gaps, slot, _ONE) * rate)
            store(gaps, slot, if_less(weights, _NEGLIGIBLE, 0, weights))
            for lane in range(lanes):
                out[first + lane, slot] = gaps[slot, lane]


@dataclass(frozen=True)
class Fuzzy:
    local_connectivity: float = 1.0
    bandwidth: float = 1.0
    set_op_mix_ratio: float = 1.0

    def directed(self, lengths: Array, workers: Workers) -> Array:
        """Weigh each row's neighbours, from that row's distances alone."""
        n, others = lengths.shape
        weights = np.empty_like(lengths)
        settings = float(self.local_connectivity), float(np.log2(others + 1) * self.bandwidth)

        def task(lo: int, hi: int) -> None:
            _memberships(lo, hi, lengths, *settings, weights, aligned((others, WIDTH), np.float32))

        workers.run(task, n, block_rows(16 * _BISECTIONS * others))
        return weights

    def graph(self, lists: Lists, workers: Workers) -> Graph:
        """Mix the fuzzy union and the fuzzy intersection of the two directions of each edge."""
        weights = self.directed(lists.lengths, workers)
        returned = returned_weights(lists.indices, weights, workers)
        mutual, mix = returned >= 0, np.float32(self.set_op_mix_ratio)

        def combine(lo: int, hi: int) -> None:
            out, back = weights[lo:hi], np.maximum(returned[lo:hi], 0)
            out[:] = mix * (out + back) + (1 - 2 * mix) * (out * back)

        workers.run(combine, len(weights), block_rows(64 * weights.shape[1]))
        return undirected(lists.indices, mutual, weights, lists.lengths)
