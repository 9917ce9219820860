"""Whether a cluster comes back when the rows are drawn again (Hennig 2007)."""

import math

import numpy as np
import scipy.sparse as sp

from unbend.clustering.leiden import leiden
from unbend.graph.edges import Graph
from unbend.runtime.arrays import Array, read_only
from unbend.runtime.seeds import new_key
from unbend.runtime.threads import Workers

DRAWS = 10
_SHARE = 0.8  # of the rows in a draw; with nearly all of them, the same accidents would come back


def _among(graph: Graph, rows: Array) -> Graph:
    matrix = graph.matrix(graph.weights)[rows][:, rows]
    arrays = (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32),
        matrix.data,
        matrix.data,
    )
    return Graph(*map(read_only, arrays))


def stability(
    graph: Graph,
    labels: Array,
    resolution: float,
    n_draws: int,
    rng: np.random.Generator,
    workers: Workers,
) -> Array:
    """Return each cluster's mean Jaccard overlap with its best match among a draw's clusters."""
    count, keys = labels.max() + 1, [new_key(rng) for _ in range(n_draws)]
    overlaps = np.full((n_draws, count), np.nan)

    def draw(at: int, _: int) -> None:
        own = np.random.default_rng(keys[at])
        rows = np.sort(own.permutation(len(graph))[: math.ceil(_SHARE * len(graph))])
        ours, theirs = labels[rows], leiden(_among(graph, rows), resolution, own, workers)
        shared = sp.csr_array((np.ones(len(rows)), (ours, theirs))).tocoo()
        either = np.bincount(ours)[shared.row] + np.bincount(theirs)[shared.col] - shared.data
        np.fmax.at(overlaps[at], shared.row, shared.data / either)

    workers.run(draw, n_draws, 1)
    return np.nansum(overlaps, axis=0) / (~np.isnan(overlaps)).sum(axis=0).clip(1)
