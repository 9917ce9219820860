"""The undirected graph of neighbour lists: an edge wherever either row lists the other."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from unbend.neighbors.search import Distinct, Lists
from unbend.runtime.jit import Array, kernel, read_only
from unbend.runtime.threads import Workers, block_rows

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
        kept = sp.csr_array(self.matrix(self.weights >= least_weight), copy=True)
        kept.eliminate_zeros()
        kept.data = np.broadcast_to(1.0, kept.nnz)  # spares SciPy a conversion
        # The strong components are the same here, and for them SciPy transposes nothing.
        return connected_components(kept, connection="strong")[1]

    @functools.cached_property
    def components(self) -> Array:
        return self.pieces(0)

    def over_data(self, data: Distinct) -> sp.csr_matrix:
        """Return the weights between the caller's rows.

        A repeated row has one edge, of weight 1, to its first occurrence.
        """
        n, firsts = len(data.places), data.firsts.astype(np.int32)
        order = np.argsort(firsts)
        by_first = self.matrix(self.weights)[order]
        starts = np.zeros(n + 1, by_first.indptr.dtype)
        starts[firsts[order] + 1] = np.diff(by_first.indptr)
        np.cumsum(starts, out=starts)
        # The matrix is its own transpose, and transposing sorts the indices.
        columns = sp.csc_matrix((by_first.data, firsts[by_first.indices], starts), shape=(n, n))
        matrix = columns.tocsr()
        matrix.eliminate_zeros()
        if len(self) == n:
            return matrix
        repeats = np.flatnonzero(firsts[data.places] != np.arange(n))
        ties = np.ones(len(repeats), np.float32), (repeats, firsts[data.places[repeats]])
        one_way = sp.csr_matrix(ties, shape=(n, n))
        return matrix + (one_way + one_way.T)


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
def _count(indices: Array, mutual: Array, degrees: Array) -> None:
    for row in range(len(indices)):
        for slot in range(indices.shape[1]):
            if indices[row, slot] >= 0:
                degrees[row] += 1
                degrees[indices[row, slot]] += not mutual[row, slot]


@kernel
def _fill(
    indices: Array, mutual: Array, values: tuple[Array, ...], ends: Array, out: tuple[Array, ...]
) -> None:
    (weights, lengths), (targets, out_weights, out_lengths) = values, out
    for row in range(len(indices)):
        for slot in range(indices.shape[1]):
            source, target = row, indices[row, slot]
            for _ in range(0 if target < 0 else 2 - mutual[row, slot]):
                edge = ends[source]
                ends[source] += 1
                targets[edge] = target
                out_weights[edge], out_lengths[edge] = weights[row, slot], lengths[row, slot]
                source, target = target, source


def undirected(indices: Array, mutual: Array, weights: Array, lengths: Array) -> Graph:
    """Give every one-way edge its way back. Mutual edges must already agree on their weight."""
    starts = np.zeros(len(indices) + 1, np.int64)
    _count(indices, mutual, starts[1:])
    np.cumsum(starts, out=starts)
    edges = tuple(np.empty(starts[-1], dtype) for dtype in (np.int32, np.float32, np.float32))
    _fill(indices, mutual, (weights, lengths), starts.copy(), edges)
    # Read-only, because some SciPy operations sort a matrix in place, under other threads' feet.
    return Graph(*map(read_only, (starts, *edges)))


def either_way(lists: Lists, weights: Array, workers: Workers) -> Graph:
    """Count an edge once, whether one end lists it or both. `weights` must be symmetric."""
    mutual = returned_weights(lists.indices, weights, workers) >= 0
    return undirected(lists.indices, mutual, weights, lists.lengths)


def longest_edge(lengths: Array) -> float:
    """Return the length at which to cut edges short, so that an outlier cannot dwarf a map."""
    if not lengths.size:
        return 1.0
    furthest = np.where(lengths < np.inf, lengths, 0).max(axis=1)
    return _OUTLYING * float(np.quantile(furthest, _USUAL, method="lower")) or 1.0


def length_graph(lists: Lists, longest: float, workers: Workers) -> Graph:
    """Make the graph for methods that keep distances."""
    lengths = np.minimum(lists.lengths, np.float32(longest))
    return either_way(Lists(lists.indices, lengths), np.ones_like(lengths), workers)
