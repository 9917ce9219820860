"""The undirected graph of neighbour lists: an edge wherever either row lists the other."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.index.rows import NeighborLists
from unbend.runtime.jit import Array, kernel, read_only
from unbend.runtime.threads import Workers, block_rows, serially
from unbend.runtime.union_find import pieces_of

_OUTLYING, _USUAL = 10, 0.99  # this multiple of this quantile of the rows' longest edges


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

    def sample_edges(self, most: int) -> tuple[Array, Array]:
        """Return the source rows and the numbers of evenly spaced edges."""
        edges = np.arange(0, len(self.targets), len(self.targets) // most + 1)
        return np.searchsorted(self.starts, edges, side="right") - 1, edges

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
    for row in range(lo, hi):
        for slot in range(indices.shape[1]):
            other, found = indices[row, slot], -1
            if other >= 0:
                for back in range(indices.shape[1]):
                    found = back if indices[other, back] == row else found
            returned[row, slot] = weights[other, found] if found >= 0 else -1


def returned_weights(indices: Array, weights: Array, workers: Workers) -> Array:
    """Return the weight that each listed neighbour gives the row in turn, or -1 if none."""
    returned = np.empty_like(weights)
    block = block_rows(16 * indices.shape[1] ** 2)
    workers.run(_find_returns, len(indices), block, indices, weights, returned)
    return returned


@kernel
def _count(lo: int, hi: int, indices: Array, mutual: Array, degrees: Array) -> None:
    for row in range(lo, hi):
        for slot in range(indices.shape[1]):
            if indices[row, slot] >= 0:
                degrees[row] += 1
                degrees[indices[row, slot]] += not mutual[row, slot]


@kernel
def _fill(
    lo: int, hi: int, indices: Array, mutual: Array, back: bool, values: Any, ends: Array, out: Any
) -> None:
    """Append the listed edges to their own rows, or else the one-way edges to their targets'."""
    (weights, lengths), (targets, out_weights, out_lengths) = values, out
    for row in range(lo, hi):
        for slot in range(indices.shape[1]):
            other = np.int64(indices[row, slot])
            if other >= 0 and not (back and mutual[row, slot]):
                source, target = (other, row) if back else (row, other)
                edge = ends[source]
                ends[source] += 1
                targets[edge] = target
                out_weights[edge], out_lengths[edge] = weights[row, slot], lengths[row, slot]


def undirected(lists: NeighborLists, mutual: Array, weights: Array, workers: Workers) -> Graph:
    """Give every one-way edge its way back. Mutual edges must already agree on their weight."""
    indices, n = lists.indices, len(mutual)
    starts = np.zeros(n + 1, np.int64)
    serially(_count, n, indices, mutual, starts[1:])
    np.cumsum(starts, out=starts)
    edges = tuple(np.empty(starts[-1], dtype) for dtype in (np.int32, np.float32, np.float32))
    arrays = (weights, lists.lengths), starts.copy(), edges
    workers.run(
        _fill, n, block_rows(16 * indices.shape[1], most=1 << 15), indices, mutual, False, *arrays
    )
    serially(_fill, n, indices, mutual, True, *arrays)
    # Read-only, because some SciPy operations sort a matrix in place, under other threads' feet.
    return Graph(*map(read_only, (starts, *edges)))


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
