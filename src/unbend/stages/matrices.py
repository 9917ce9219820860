"""The first two stages as sparse matrices, for callers that store the graph between the stages."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.backends.choose import start_backend
from unbend.data.checks import as_matrix
from unbend.data.device_rows import kept_on_device
from unbend.data.precomputed import nearest_distinct, stored_entries
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.near_copies import near_copies
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.index.storing import plain_index, store_rows
from unbend.runtime.arrays import Array, read_only
from unbend.stages.neighbors import NeighborGraph
from unbend.stages.run import Run

_MOST_UNEVEN = 2  # a row with more times the usual entries shows that they are no neighbour lists


def _relative(lengths: Array) -> Array:
    return np.ascontiguousarray(lengths / (lengths.max(initial=0) or 1), np.float32)


def fuzzy_weights(
    indices: Array, distances: Array, n_jobs: int | None, device: str
) -> sp.csr_matrix:
    """Return the fuzzy graph of neighbour lists, in which repeated rows are ordinary neighbours."""
    lists = NeighborLists(np.ascontiguousarray(indices), _relative(distances))
    with start_backend(device, n_jobs) as backend:
        graph = backend.fuzzy_graph(Fuzzy(), lists)
    matrix = sp.csr_matrix(graph.matrix(graph.weights).tocsc().T)  # its own transpose, sorted
    matrix.eliminate_zeros()
    return matrix


def from_matrices(
    weights: sp.csr_array, lengths: Any, X: Any, run: Run
) -> tuple[NeighborGraph, Graph]:
    """Take over weights made elsewhere. `lengths` and `X` only guide a start, and may be `None`."""
    everyone = np.arange(n := weights.shape[0])
    if X is None:  # rows at distance 0 from themselves, with nothing else known
        selves = sp.csr_array((np.zeros(n), everyone, np.arange(n + 1)))
        data = store_rows(selves, "precomputed", None, 0, run.workers)
    else:  # only the graph says which rows belong together, so equal features are not merged
        data = store_rows(
            kept_on_device(as_matrix(X, device=run.device), None), "euclidean", None, 0, run.workers
        )
        index = plain_index(data.space, data.index.rows[data.places], everyone)
        data = IndexedRows(data.space, index, everyone)
    lengths = None if lengths is None else _relative_matrix(lengths)
    lists = _lists_of(lengths, n)
    neighbors = NeighborGraph(data, lists, near_copies(data, lists, run.workers))
    return neighbors, graph_of(weights, lengths)


def _relative_matrix(lengths: Any) -> sp.csr_array:
    matrix = sp.csr_array(lengths, copy=True)
    matrix.data = _relative(matrix.data)
    return matrix


def _lists_of(lengths: sp.csr_array | None, n: int) -> NeighborLists:
    """Return the neighbour lists behind a matrix of distances, or empty ones if it shows none."""
    counts = np.zeros(1) if lengths is None else np.diff(lengths.indptr)
    if not 0 < counts.max() <= _MOST_UNEVEN * np.median(counts):
        return NeighborLists(np.empty((n, 0), np.int32), np.empty((n, 0), np.float32))
    indices, distances = stored_entries(lengths)
    distances[indices == np.arange(n)[:, None]] = np.inf
    indices, distances = nearest_distinct(
        indices, distances, int((distances < np.inf).sum(axis=1).max())
    )
    return NeighborLists(indices, distances.astype(np.float32))


def graph_of(weights: sp.csr_array, lengths: sp.csr_array | None) -> Graph:
    if not (np.isfinite(weights.data) & (weights.data >= 0)).all():
        raise ValueError("The graph has a negative or non-finite weight.")
    matrix = sp.csr_array(weights.maximum(weights.T), dtype=np.float32)
    sources = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    spans = np.zeros(matrix.nnz, np.float32)
    if lengths is not None and matrix.nnz:
        spans = np.maximum(lengths[sources, matrix.indices], lengths[matrix.indices, sources])
    spans[spans <= 0] = np.median(spans[spans > 0]) if (spans > 0).any() else 1
    structure = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    return Graph(*map(read_only, (*structure, matrix.data / matrix.data.max(initial=0), spans)))
