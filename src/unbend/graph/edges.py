"""The undirected graph of neighbour lists: an edge wherever either row lists the other."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.index.rows import NeighborLists
from unbend.linalg.union_find import pieces_of
from unbend.runtime.arrays import Array, read_only
from unbend.runtime.jit import kernel
from unbend.runtime.lanes.memory import prefetch
from unbend.runtime.lanes.top_k import place_of
from unbend.runtime.threads import Workers, block_rows

_OUTLYING, _USUAL = 10, 0.99  # this multiple of this quantile of the rows' longest edges
_AHEAD = 2  # rows, whose neighbours' lists are asked for early
_MOST_SHARES, _LARGEST_SHARE = 16, 1 << 21  # more only repeat the reading; rows, for Ctrl-C


def list_matrix(indices: Array, values: Array, columns: int) -> sp.csr_array:
    """Return lists of equal length as the rows of a sparse matrix, in their own order."""
    starts = np.arange(len(indices) + 1) * indices.shape[1]
    return sp.csr_array((values.flatten(), indices.flatten(), starts), (len(indices), columns))


def weighted_sums(indices: Array, weights: Array, values: Array) -> Array:
    """Return the weighted sum of `values` over each list, added in its order in any batch."""
    return list_matrix(indices, weights, len(values)) @ values


@dataclass(frozen=True)
class Graph:
    """A symmetric graph in compressed rows, with a weight and a length for each edge."""

    starts: Array
    targets: Array
    weights: Array
    lengths: Array
    forms: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # made once

    def __len__(self) -> int:
        return len(self.starts) - 1

    def matrix(self, values: Array) -> sp.csr_array:
        starts = self.starts.astype(np.int32) if len(values) < 2**31 else self.starts
        return sp.csr_array((values, self.targets, starts), shape=(len(self), len(self)))

    def form(self, name: str, make: Callable[["Graph"], Any]) -> Any:
        if name not in self.forms:
            self.forms.setdefault(name, make(self))
        return self.forms[name]

    def bare(self) -> "Graph":
        """Return the graph without its lengths and its other forms, to be kept."""
        return Graph(self.starts, self.targets, self.weights, self.lengths[:0].copy())

    def reweighted(self, change: Callable[[Any], Any]) -> "Graph":
        """`change` turns the weights into new ones, wherever they lie."""
        return Graph(self.starts, self.targets, read_only(change(self.weights)), self.lengths)

    def sample_edges(self, most: int) -> tuple[Array, Array, Array]:
        """Return the sources, the targets and the weights of evenly spaced edges."""
        edges = np.arange(0, len(self.targets), len(self.targets) // most + 1)
        sources = np.searchsorted(self.starts, edges, side="right") - 1
        return sources, self.targets[edges], self.weights[edges]

    def pieces(self, least_weight: float) -> Array:
        """Number from 0 the pieces that edges of at least this weight hold together."""
        return pieces_of(self.starts, self.targets, self.weights >= np.float32(least_weight))

    @functools.cached_property
    def components(self) -> Array:
        return self.pieces(0)

    @property
    def n_pieces(self) -> int:
        return int(self.components.max()) + 1


@kernel
def _find_returns(lo: int, hi: int, indices: Array, weights: Array, returned: Array) -> None:
    k = indices.shape[1]
    for row in range(lo, hi):
        for slot in range(k):
            coming = indices[min(row + _AHEAD, hi - 1), slot]
            prefetch(indices, coming)
            prefetch(weights, coming)
            other = indices[row, slot]
            found = place_of(indices, max(other, 0), row)
            weight = weights[np.uint32(max(other, 0)), np.uint32(min(found, k - 1))]
            returned[row, slot] = weight if (other >= 0) & (found < k) else -1


def returned_weights(indices: Array, weights: Array, workers: Workers) -> Array:
    """Return the weight that each listed neighbour gives the row in turn, or -1 if none."""
    indices, returned = np.ascontiguousarray(indices, np.int32), np.empty_like(weights)
    block = block_rows(16 * indices.shape[1] ** 2)
    workers.run(_find_returns, len(indices), block, indices, weights, returned)
    return returned


@kernel
def _count_back(lo: int, hi: int, one_way: Array, counts: Array) -> None:
    for other in one_way:
        if lo <= other < hi:
            counts[other] += 1


@kernel
def _fill(
    lo: int, hi: int, indices: Array, one_way: Array, values: Any, ends: Array, out: Any
) -> None:
    """Give some rows their listed edges, and then the one-way edges that lead to them."""
    (weights, lengths), (targets, out_weights, out_lengths), k = values, out, indices.shape[1]
    for row in range(lo, hi):
        edge = ends[row]
        for slot in range(k):
            if indices[row, slot] >= 0:
                targets[edge] = indices[row, slot]
                out_weights[edge], out_lengths[edge] = weights[row, slot], lengths[row, slot]
                edge += 1
        ends[row] = edge
    for row in range(len(indices)):
        for slot in range(k):
            other = one_way[row, slot]
            if lo <= other < hi:
                edge = ends[other]
                ends[other], targets[edge] = edge + 1, row
                out_weights[edge], out_lengths[edge] = weights[row, slot], lengths[row, slot]


def undirected(lists: NeighborLists, mutual: Array, weights: Array, workers: Workers) -> Graph:
    """Give every one-way edge its way back. Mutual edges must already agree on their weight."""
    indices, (n, k) = lists.indices, mutual.shape
    one_way, starts = np.empty_like(indices), np.zeros(n + 1, np.int64)

    def mark(lo: int, hi: int) -> None:
        np.bitwise_or(indices[lo:hi], -mutual[lo:hi].view(np.int8), out=one_way[lo:hi])
        starts[lo + 1 : hi + 1] = np.count_nonzero(indices[lo:hi] >= 0, axis=1)

    workers.run(mark, n, block_rows(16 * k, most=1 << 14))
    # Each thread reads all of the lists, and writes the edges of its own rows.
    share = min(-(-n // min(workers.count, _MOST_SHARES)), _LARGEST_SHARE)
    workers.run(_count_back, n, share, one_way.ravel(), starts[1:])
    np.cumsum(starts, out=starts)
    edges = tuple(np.empty(starts[-1], dtype) for dtype in (np.int32, np.float32, np.float32))
    workers.run(_fill, n, share, indices, one_way, (weights, lists.lengths), starts.copy(), edges)
    # Read-only, because some SciPy operations sort a matrix in place, under other threads' feet.
    return Graph(*map(read_only, (starts, *edges)))


def both_ways(
    lists: NeighborLists, weights: Array, mixed: Callable[[Array, Array], Array], workers: Workers
) -> Graph:
    """Mix each listed weight with the one in return, which may be 0. `weights` is overwritten."""
    returned = returned_weights(lists.indices, weights, workers)

    def combine(lo: int, hi: int) -> None:
        weights[lo:hi] = mixed(weights[lo:hi], np.maximum(returned[lo:hi], 0))

    workers.run(combine, len(weights), block_rows(64 * weights.shape[1]))
    return undirected(lists, returned >= 0, weights, workers)


def either_way(lists: NeighborLists, weights: Array, workers: Workers) -> Graph:
    """Count an edge once, whether one end lists it or both. `weights` must be symmetric."""
    mutual = returned_weights(lists.indices, weights, workers) >= 0
    return undirected(lists, mutual, weights, workers)


def longest_edge(lengths: Array) -> float:
    """Return the length at which to cut edges short, so that an outlier cannot dwarf a map."""
    if not lengths.size:
        return 1.0
    furthest = np.where(lengths < np.inf, lengths, 0).max(axis=1)
    return _OUTLYING * float(np.quantile(furthest, _USUAL, method="lower")) or 1.0


def length_graph(lists: NeighborLists, longest: float, workers: Workers) -> Graph:
    """Make the graph for methods that keep distances."""
    lengths = np.minimum(lists.lengths, np.float32(longest))
    return either_way(NeighborLists(lists.indices, lengths), np.ones_like(lengths), workers)
