"""Gaussian weights, whose widths are tuned to each row.

They follow from a neighbour's distance (Zelnik-Manor and Perona 2004), or from a perplexity (van
der Maaten and Hinton 2008).
"""

import math

import numpy as np

from unbend.graph.edges import Graph, both_ways, either_way
from unbend.graph.fuzzy import bisect, by_row, membership
from unbend.index.rows import NeighborLists
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import kernel
from unbend.runtime.lanes.functions import log
from unbend.runtime.lanes.memory import load, store
from unbend.runtime.lanes.ops import maximum, multiply_add, sqrt
from unbend.runtime.lanes.vector import ONE, WIDTH, full
from unbend.runtime.threads import Workers, block_rows

_LEAST_SIGMA = 1e-18  # a distance can underflow to 0 even between distinct rows
# A perplexity's width is bisected between these multiples of the mean gap, to a relative 3e-6.
_WIDTHS, _BISECTIONS = (1e-14, 1e4), 24
_VAST = 1e20  # stands in for the gap to a neighbour that is missing


def sigmas_of(lengths: Array, bandwidth_neighbor: int) -> Array:
    """Return each row's distance to that neighbour, or to its last if it has fewer."""
    if not lengths.shape[1]:
        return np.ones(len(lengths), np.float32)
    chosen = np.where(lengths < np.inf, lengths, 0)[:, :bandwidth_neighbor].max(axis=1)
    return np.maximum(chosen, np.float32(_LEAST_SIGMA))


def exponents(lengths: Array, own_sigmas: Array, their_sigmas: Array) -> Array:
    """A weight is `exp(-exponent)`. Both directions of an edge get the same bits."""
    with np.errstate(over="ignore"):
        return (lengths / own_sigmas) * (lengths / their_sigmas)


def gaussian_graph(lists: NeighborLists, sigmas: Array, workers: Workers) -> Graph:
    weights = np.exp(-exponents(lists.lengths, sigmas[:, None], sigmas[lists.indices]))
    return either_way(lists, weights, workers)


@kernel
def _square_gaps(lo: int, hi: int, lengths: Array, gaps: Array) -> None:
    """Write by how much each squared length exceeds the least, in units of the row's mean."""
    for row in range(lo, hi):
        own, count, total = lengths[row], 0, 0.0
        least = np.float64(own[0]) ** 2 if len(own) else 0.0
        while count < len(own) and own[count] < np.inf:
            total += np.float64(own[count]) ** 2 - least
            count += 1
        for slot in range(len(own)):
            gap = float(np.float64(own[slot]) ** 2 - least)
            gap = gap * count / total if total > 0 else 0.0
            gaps[row // WIDTH, slot, row % WIDTH] = gap if slot < count else _VAST


@kernel
def _to_chances(lo: int, hi: int, gaps: Array, entropy: float) -> None:
    for tile in range(lo, hi):
        low, high = full(np.float32(_WIDTHS[0]), ONE), full(np.float32(_WIDTHS[1]), ONE)
        total = full(np.float32(0), ONE)
        for turn in range(_BISECTIONS + 1):
            total = weighted = full(np.float32(0), ONE)
            for slot in range(gaps.shape[1]):
                gap = load(gaps, (tile, slot), ONE)
                weight = membership(gap, low, high)
                total, weighted = total + weight, multiply_add(weight, gap, weighted)
            total = maximum(total, 1)  # which it is, unless the row has no neighbour
            if turn < _BISECTIONS:
                low, high = bisect(
                    log(total) + weighted / (total * sqrt(low * high)), entropy, low, high
                )
        for slot in range(gaps.shape[1]):
            store(gaps, (tile, slot), membership(load(gaps, (tile, slot), ONE), low, high) / total)


def perplexity_graph(lists: NeighborLists, perplexity: float, workers: Workers) -> Graph:
    """Return t-SNE's joint chances, times the number of rows."""
    n, k = lists.lengths.shape
    gaps = aligned((-(-n // WIDTH), k, WIDTH), np.float32)
    workers.run(_square_gaps, n, block_rows(16 * k), lists.lengths, gaps)
    block = block_rows(16 * _BISECTIONS * k) // WIDTH
    workers.run(_to_chances, len(gaps), block, gaps, math.log(perplexity))
    return both_ways(lists, by_row(gaps, n, workers), lambda out, back: (out + back) / 2, workers)
