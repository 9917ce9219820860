"""One map from the graphs of two UMAPs of the same rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from unbend.graph.export import FittedWeights, Weights
from unbend.index.rows import IndexedRows
from unbend.index.storing import store_rows
from unbend.methods import umap
from unbend.methods.updating import settings_of
from unbend.model.fitted import FittedMap
from unbend.runtime.arrays import Array
from unbend.stages.matrices import from_matrices
from unbend.stages.run import start_run

_FAINT = 0.01  # of a row's strongest edge
# Two views seldom share an edge. So rows without one have up to this weight, by how near their map
# draws them, and a row keeps those of its edges that stay within a cluster of the other view.
_BESIDE = 0.1
_REPEATS = 4  # that each repeated row is tied to


def intersection(first: Array, second: Array) -> Array:
    return first * second


def union(first: Array, second: Array) -> Array:
    return first + second - first * second


def difference(first: Array, second: Array) -> Array:
    return first * np.maximum(1 - second, _FAINT)


def _edges(fitted: FittedMap, data: IndexedRows, rng: np.random.Generator) -> sp.csr_array:
    """Return a model's edges among the distinct rows of `data`.

    Its graph ties all repeats to one, a false hub. Here each is tied to a few at random.
    """
    places, entries = fitted.data.places, sp.coo_array(cast(Weights, fitted.affinities).matrix)
    apart = places[entries.row] != places[entries.col]
    ends = [data.places[[entries.row[apart], entries.col[apart]]]]
    for _ in range(_REPEATS):
        order = np.lexsort((rng.random(len(data)), own := places[data.firsts]))
        pairs = np.stack([order[:-1], order[1:]])[:, np.diff(own[order]) == 0]
        ends += [pairs, pairs[::-1]]
    return sp.csr_array(
        (np.ones((both := np.hstack(ends)).shape[1]), tuple(both)), (len(data),) * 2
    )


def _weights(fitted: FittedMap, rows: Array, columns: Array) -> Array:
    """Equal rows have all weight between them. They share what room that leaves for other edges."""
    firsts, matrix = fitted.data.firsts[fitted.data.places], cast(Weights, fitted.affinities).matrix
    between = np.asarray(matrix[firsts[rows], firsts[columns]]).ravel() if len(rows) else rows
    repeats = np.bincount(fitted.data.places)[fitted.data.places] - 1
    room = (1 - repeats / (fitted.parameters["n_neighbors"] - 1)).clip(0)
    points = fitted.embedding() / fitted.parameters["spread"]
    beside = _BESIDE / (1 + np.square(points[rows] - points[columns]).sum(axis=1))
    between = np.maximum(between, beside) * np.maximum(room[rows], room[columns])
    return np.where(firsts[rows] == firsts[columns], 1, between)


def combined(
    first: FittedMap, second: FittedMap, operation: Callable[[Array, Array], Array], **running: Any
) -> FittedMap:
    """The map is laid out with the first model's settings."""
    if first.by_hash or second.by_hash:
        raise ValueError("A map that was fitted on a cluster cannot be combined.")
    if (n := len(first.data.places)) != len(second.data.places):
        raise ValueError(
            f"Both models must have the same rows, but they have {n} and {len(second.data.places)}."
        )
    plain = {"densmap": False, "output_dens": False, "preprocessor": None, "pins": None}
    settings = settings_of(first, **running, **plain)
    with start_run(settings.random_state, settings.n_jobs, settings.device) as run:
        # A row is known by its two places, so that rows that are equal in both models are one.
        places = np.column_stack(
            [*np.divmod(first.data.places, 2**16), *np.divmod(second.data.places, 2**16)]
        )
        data = store_rows(places, "euclidean", None, 0, run.workers)
        edges = (_edges(first, data, run.rng) + _edges(second, data, run.rng)).tocoo()
        ends = data.firsts[edges.row], data.firsts[edges.col]
        weights = operation(_weights(first, *ends), _weights(second, *ends))
        strongest = np.full(len(data), np.finfo(np.float32).tiny, float)
        np.maximum.at(strongest, edges.row, weights)
        # Each row gets back one edge of full weight.
        weights = union(weights / strongest[edges.row], weights / strongest[edges.col])
        kept = weights > _FAINT
        matrix = sp.csr_array((weights[kept], (edges.row[kept], edges.col[kept])), edges.shape)
        neighbors, graph = from_matrices(matrix, None, None, run)
        fitted = umap.fit(neighbors, settings, run, graph=graph)
    return replace(fitted, data=data, affinities=FittedWeights.of(graph, data), growth=None)
