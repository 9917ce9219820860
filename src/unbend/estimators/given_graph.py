"""UMAP's two halves on their own, for callers that store the graph between them."""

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
from unbend.neighbors.door import distinct_rows
from unbend.neighbors.search import Lists
from unbend.runtime.jit import Array, read_only
from unbend.runtime.keys import generator
from unbend.runtime.progress import Progress
from unbend.runtime.threads import start_workers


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


class GraphUMAP(UMAP):
    """Lays out weights that were made elsewhere."""

    def lay_out(self, weights: sp.csr_array, lengths: Any, X: Any) -> Array:
        """Return the map. `lengths` and `X` only guide the start, and either may be `None`."""
        self._validate_params()
        n = weights.shape[0]
        if not (np.isfinite(weights.data) & (weights.data >= 0)).all():
            raise ValueError("The graph has a negative or non-finite weight.")
        with start_engine("cpu", self.n_jobs) as engine:
            if X is None:  # each row is then distinct, and at distance 0 from itself alone
                selves = sp.csr_array((np.zeros(n), np.arange(n), np.arange(n + 1)))
                data = distinct_rows(selves, "precomputed", None, 0, engine.workers)
            else:
                data = distinct_rows(as_matrix(X), "euclidean", None, 0, engine.workers)
            self._check_against(weights)
            self._graph = _merged(weights, lengths, data.places)
            unused = Lists(np.empty((len(data), 0), np.int32), np.empty((len(data), 0), np.float32))
            job = Job(
                data, unused, generator(self.random_state), engine, Progress(self.verbose), None
            )
            return self._embed(job)[data.places]

    def _connect(self, job: Job, fuzzy: Fuzzy, limit: float | None = None) -> Graph:
        return self._graph


def _merged(weights: sp.csr_array, lengths: Any, places: Array) -> Graph:
    """Make a symmetric graph of the distinct rows. Equal rows pool their edges."""
    edges, count = weights.maximum(weights.T).tocoo(), places.max() + 1
    kept = (places[edges.row] != places[edges.col]) & (edges.data > 0)
    first, second, values = edges.row[kept], edges.col[kept], edges.data[kept]
    spans = np.zeros(len(values))
    if lengths is not None and len(values):
        lengths = sp.csr_array(lengths, copy=True)
        spans = _relative(np.maximum(lengths[first, second], lengths[second, first]))
    spans[spans <= 0] = np.median(spans[spans > 0]) if (spans > 0).any() else 1
    ends = places[first], places[second]
    # One matrix sums both for the pooled edges: weights, and lengths by weight.
    pooled = sp.csr_array((values * (1 + 1j * spans), ends), (count, count))
    shares = (
        np.minimum(pooled.data.real / values.max(initial=0), 1),
        pooled.data.imag / pooled.data.real,
    )
    structure = pooled.indptr.astype(np.int64), pooled.indices.astype(np.int32)
    return Graph(*map(read_only, (*structure, *(part.astype(np.float32) for part in shares))))
