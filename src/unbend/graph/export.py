"""A fitted graph as a matrix over the caller's rows. It is made only if someone asks for it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.sparse_rows import matrix_entries, matrix_from
from unbend.graph.edges import Graph
from unbend.index.rows import IndexedRows
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.threads import serially


@inline
def _append(row: int, column: int, weight: float, ends: Array, out: tuple[Array, Array]) -> None:
    if len(out[0]):
        out[0][ends[row]], out[1][ends[row]] = column, weight
    ends[row] += 1


@kernel
def _transpose(
    lo: int,
    hi: int,
    edges: tuple[Array, Array, Array],
    places: Array,
    firsts: Array,
    whole: bool,
    ends: Array,
    out: tuple[Array, Array],
) -> None:
    """Append each column's entries to their rows, which sorts them. Without room, only count."""
    starts, targets, weights = edges
    for column in range(lo, hi):
        place = places[column]
        if firsts[place] != column:
            _append(firsts[place], column, 1.0, ends, out)
            if whole:
                _append(column, firsts[place], 1.0, ends, out)
            continue
        for edge in range(starts[place], starts[place + 1]):
            row = firsts[targets[edge]]
            if weights[edge] > 0 and (whole or row < column):
                _append(row, column, weights[edge], ends, out)


@dataclass(frozen=True)
class FittedWeights:
    """A repeated row has one edge, of weight 1, to its first occurrence."""

    graph: Graph  # of the distinct rows
    places: Array
    firsts: Array

    @classmethod
    def of(cls, graph: Graph, data: IndexedRows) -> "FittedWeights":
        return cls(graph.bare(), data.places, data.firsts)

    def _matrix(self, whole: bool) -> sp.csr_matrix:
        edges = self.graph.starts, self.graph.targets, self.graph.weights
        n, source = len(self.places), (edges, self.places, self.firsts, whole)
        starts = np.zeros(n + 1, np.int64)
        serially(
            _transpose, n, *source, starts[1:], (np.empty(0, np.int32), np.empty(0, np.float32))
        )
        np.cumsum(starts, out=starts)
        columns, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        serially(_transpose, n, *source, starts.copy(), (columns, weights))
        return sp.csr_matrix((weights, columns, starts), (n, n))

    @functools.cached_property
    def matrix(self) -> sp.csr_matrix:
        return self._matrix(whole=True)

    @property
    def upper(self) -> sp.csr_matrix:
        return self._matrix(whole=False)


@dataclass(frozen=True)
class LoadedWeights:
    upper: sp.csr_matrix

    @functools.cached_property
    def matrix(self) -> sp.csr_matrix:
        return self.upper + self.upper.T


Weights = FittedWeights | LoadedWeights


def graph_entries(weights: Weights) -> dict[str, Any]:
    return matrix_entries("graph", weights.upper)


def graph_from(archive: Archive, n: int) -> Weights:
    upper = sp.csr_matrix(matrix_from(archive, "graph", n))
    if upper.shape[0] != n:
        raise archive.damaged("its graph does not have a row for each training row")
    return LoadedWeights(upper)
