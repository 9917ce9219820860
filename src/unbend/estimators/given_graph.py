"""UMAP's two halves on their own, for callers that store the graph between them."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.engines.choose import start_engine
from unbend.estimators.base import Job
from unbend.estimators.functions import Neighbors
from unbend.estimators.inputs import as_matrix
from unbend.estimators.umap import UMAP
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.neighbors.copies import near_copies
from unbend.neighbors.door import distinct_rows
from unbend.neighbors.given import stored_entries
from unbend.neighbors.search import Distinct, Lists
from unbend.runtime.jit import Array, read_only
from unbend.runtime.keys import generator
from unbend.runtime.progress import Progress
from unbend.runtime.threads import start_workers

_MOST_UNEVEN = 2  # a row with more times the usual entries shows that they are no neighbour lists


def _relative(lengths: Array) -> Array:
    return np.ascontiguousarray(lengths / (lengths.max(initial=0) or 1), np.float32)


def fuzzy_weights(found: Neighbors, n_jobs: int | None) -> sp.csr_matrix:
    """Return the fuzzy graph of neighbour lists, in which repeated rows are ordinary neighbours."""
    lists = Lists(np.ascontiguousarray(found.indices[:, 1:]), _relative(found.distances[:, 1:]))
    with start_workers(n_jobs) as workers:
        graph = Fuzzy().graph(lists, workers)
    matrix = sp.csr_matrix(graph.matrix(graph.weights).tocsc().T)  # its own transpose, sorted
    matrix.eliminate_zeros()
    return matrix


def lay_out(model: UMAP, weights: sp.csr_array, lengths: Any, X: Any) -> Array:
    """Map weights made elsewhere. `lengths` and `X` only guide the start, and may be `None`."""
    model._validate_params()
    model._check_against(weights)
    n = weights.shape[0]
    if not (np.isfinite(weights.data) & (weights.data >= 0)).all():
        raise ValueError("The graph has a negative or non-finite weight.")
    with start_engine("cpu", model.n_jobs) as engine:
        if X is None:  # rows at distance 0 from themselves, with nothing else known
            selves = sp.csr_array((np.zeros(n), np.arange(n), np.arange(n + 1)))
            data = distinct_rows(selves, "precomputed", None, 0, engine.workers)
        else:
            data = distinct_rows(as_matrix(X), "euclidean", None, 0, engine.workers)
        # Only the graph says which rows belong together, so equal features are not merged.
        rows: Any = data.index.rows[data.places]
        index = data.index if X is None else replace(data.index, rows=rows)
        data = Distinct(data.space, index, np.arange(n))
        lengths = None if lengths is None else _relative_matrix(lengths)
        lists = _lists_of(lengths, n)
        copies, rng = near_copies(data, lists, engine.workers), generator(model.random_state)
        job = Job(data, lists, copies, rng, engine, Progress(model.verbose), None)
        model._fuzzy = Fuzzy()
        return model._lay_out(job, _graph_of(weights, lengths))


def _relative_matrix(lengths: Any) -> sp.csr_array:
    matrix = sp.csr_array(lengths, copy=True)
    matrix.data = _relative(matrix.data)
    return matrix


def _lists_of(lengths: sp.csr_array | None, n: int) -> Lists:
    """Return the neighbour lists behind a matrix of distances, or empty ones if it shows none."""
    counts = np.zeros(1) if lengths is None else np.diff(lengths.indptr)
    if not 0 < counts.max() <= _MOST_UNEVEN * np.median(counts):
        return Lists(np.empty((n, 0), np.int32), np.empty((n, 0), np.float32))
    indices, distances = stored_entries(lengths)
    distances[indices == np.arange(n)[:, None]] = np.inf
    order = np.argsort(distances, axis=1, kind="stable")[
        :, : np.isfinite(distances).sum(axis=1).max()
    ]
    indices, distances = (np.take_along_axis(part, order, 1) for part in (indices, distances))
    return Lists(
        np.where(distances < np.inf, indices, -1).astype(np.int32), distances.astype(np.float32)
    )


def _graph_of(weights: sp.csr_array, lengths: sp.csr_array | None) -> Graph:
    matrix = sp.csr_array(weights.maximum(weights.T), dtype=np.float32)
    sources = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    spans = np.zeros(matrix.nnz, np.float32)
    if lengths is not None and matrix.nnz:
        spans = np.maximum(lengths[sources, matrix.indices], lengths[matrix.indices, sources])
    spans[spans <= 0] = np.median(spans[spans > 0]) if (spans > 0).any() else 1
    structure = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    return Graph(*map(read_only, (*structure, matrix.data / matrix.data.max(initial=0), spans)))
