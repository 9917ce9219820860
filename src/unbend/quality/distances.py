"""Distances between any rows, not only neighbours, for each way that the door stores them.

The values are a measure's, such as squared distances: they order the pairs as the metric does.
Rows are named by the caller's numbers. Everything runs on the calling thread.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numba
import numpy as np
from scipy.spatial.distance import cdist

from unbend.data.measures import RATIOS, TILE, Custom, Largest, Measure, add_column, tile_of
from unbend.data.precomputed import PrecomputedSpace
from unbend.data.sparse_rows import compressed
from unbend.index.rows import IndexedRows
from unbend.index.scans.panel import Panel, fill_panel, new_panel
from unbend.index.sparse.inverted import InvertedIndex, between_rows, correction
from unbend.runtime.arrays import Array
from unbend.runtime.jit import kernel
from unbend.runtime.lanes.distance import as_floats, no_squares
from unbend.runtime.lanes.memory import load, store
from unbend.runtime.lanes.top_k import empty_lists
from unbend.runtime.lanes.vector import ONE, WIDTH

Table = Callable[[Array], Array]  # from some rows to a fresh array of their distances to targets


class Distances(Protocol):
    def between(self, first: Array, second: Array) -> Array:
        """Return the distance from each `first[i]` to its `second[i]`."""

    def to(self, targets: Array) -> Table:
        """Prepare to measure from any rows to all of `targets`."""


@dataclass(frozen=True)
class MapDistances:
    """Straight distances in float64, since a map may have clumps that float32 would merge."""

    points: Array

    def between(self, first: Array, second: Array) -> Array:
        offsets = self.points.take(first, axis=0) - self.points.take(second, axis=0)
        return np.einsum("ij,ij->i", offsets, offsets)

    def to(self, targets: Array) -> Table:
        chosen = self.points[targets]
        return lambda rows: cdist(self.points[rows], chosen, "sqeuclidean")


@dataclass(frozen=True)
class _Given:
    matrix: Array

    def between(self, first: Array, second: Array) -> Array:
        return self.matrix[first, second].astype(float).clip(0)

    def to(self, targets: Array) -> Table:
        return lambda rows: self.between(rows[:, None], targets)


@kernel
def _dense_pairs(
    measure: Measure,
    rows: Array,
    pairs: tuple[Array, Array],
    panels: tuple[Panel, Panel],
    unused: Array,
    out: Array,
) -> None:
    for at in range(0, len(out), WIDTH):
        for side in range(2):
            fill_panel(panels[side], rows, pairs[side], at, 0, unused, 1)
        first = second = no_squares(rows, ONE)
        for column in range(rows.shape[1]):
            x, y = load(panels[0].columns, column, ONE), load(panels[1].columns, column, ONE)
            first, second = add_column(measure, (x, y, first, second))
        store(out, at, as_floats(first) / (as_floats(second) + measure.divisor))


@kernel
def _dense_table(
    measure: Measure,
    rows: Array,
    targets: Array,
    queries: Array,
    panel: Panel,
    unused: Array,
    out: Array,
) -> None:
    """The targets take the lanes, unlike in a scan, so that a query's distances lie together."""
    for at in range(0, len(targets), WIDTH):
        fill_panel(panel, rows, targets, at, 0, unused, 1)
        for first in range(0, len(queries), len(TILE)):
            store(panel.tile, 0, tile_of(measure, panel.columns, queries, first))
            for level in range(min(len(TILE), len(queries) - first)):
                store(out, (first + level, at), load(panel.tile, level, ONE))


@dataclass(frozen=True)
class _Dense:
    rows: Array
    places: Array
    measure: Measure

    def _in_panels(self, rows: Array) -> Array:
        return np.pad(self.places[rows].astype(np.int32), (0, -len(rows) % WIDTH))

    def between(self, first: Array, second: Array) -> Array:
        pairs = self._in_panels(first), self._in_panels(second)
        panels = new_panel(self.rows), new_panel(self.rows)
        out = np.empty(len(pairs[0]), np.float32)
        _dense_pairs(self.measure, self.rows, pairs, panels, empty_lists(1, 1), out)
        return out[: len(first)]

    def to(self, targets: Array) -> Table:
        padded = self._in_panels(targets)

        def table(rows: Array) -> Array:
            queries, panel = self.rows[self.places[rows]], new_panel(self.rows)
            out = np.empty((len(rows), len(padded)), np.float32)
            _dense_table(self.measure, self.rows, padded, queries, panel, empty_lists(1, 1), out)
            return out[:, : len(targets)]

        return table


def _pair_by_pair(distances: Distances, targets: Array) -> Table:
    return lambda rows: np.stack(
        [distances.between(np.full(len(targets), row), targets) for row in rows]
    )


@numba.njit(nogil=True)  # not cached: the caller's function is part of its type
def _custom_pairs(
    function: Any, arguments: tuple[Any, ...], rows: Array, first: Array, second: Array, out: Array
) -> None:
    for at in range(len(out)):
        out[at] = abs(function(rows[first[at]], rows[second[at]], *arguments))


class _Custom(_Dense):
    def between(self, first: Array, second: Array) -> Array:
        out = np.empty(len(first), np.float32)
        _custom_pairs(*self.measure, self.rows, self.places[first], self.places[second], out)
        if not np.isfinite(out).all():
            raise ValueError("The metric returned a non-finite distance.")
        return out

    def to(self, targets: Array) -> Table:
        return _pair_by_pair(self, targets)


@kernel
def _sparse_pairs(
    measure: Measure, negated: int, rows: Any, first: Array, second: Array, out: Array
) -> None:
    for at in range(len(out)):
        out[at] = between_rows(measure, negated, rows, first[at], rows, second[at])


@kernel
def _correct_sums(
    measure: Measure, ratio: bool, negated: int, rows: Any, row: int, holders: Any, sums: Array
) -> None:
    for at in range(rows[0][row], rows[0][row + 1]):
        column, value = np.int64(rows[1][at]), np.float64(rows[2][at])
        for held in range(np.uint64(holders[0][column]), np.uint64(holders[0][column + 1])):
            other, theirs = holders[1][held], np.float64(holders[2][held])
            above, below = correction(measure, column == negated, value, theirs, 0.0)
            sums[0, other] += above
            if ratio:
                sums[1, other] += below


class _Sparse:
    def __init__(self, index: InvertedIndex, places: Array) -> None:
        self._index, self._places = index, places
        self._rows = compressed(index.rows.matrix)
        self._sums = index.own_sums(self._rows)

    def between(self, first: Array, second: Array) -> Array:
        index, out = self._index, np.empty(len(first), np.float32)
        pairs = self._places[first], self._places[second]
        _sparse_pairs(index.measure, index.negated, self._rows, *pairs, out)
        return out

    def to(self, targets: Array) -> Table:
        """Correct the rows' own sums along their shared columns, as the inverted index does."""
        measure, chosen = self._index.measure, self._places[targets]
        if isinstance(measure, Largest):  # a maximum cannot be corrected
            return _pair_by_pair(self, targets)
        holders = compressed(self._index.rows.matrix[chosen].tocsc())
        kind = measure, isinstance(measure, RATIOS), self._index.negated
        theirs = self._sums.take(chosen, axis=1)

        def table(rows: Array) -> Array:
            out = np.empty((len(rows), len(targets)), np.float32)
            for distances, place in zip(out, self._places[rows], strict=True):
                sums = theirs + self._sums[:, place, None]
                _correct_sums(*kind, self._rows, place, holders, sums)
                distances[:] = sums[0].clip(0) / (sums[1] + measure.divisor)
                distances[chosen == place] = 0  # the corrections leave some rounding
            return out

        return table


def distances_of(data: IndexedRows, given: Array | None) -> Distances | None:
    """Return the distances of the data, or `None` for a graph, which has only some of them.

    `given` is the caller's dense matrix under `metric="precomputed"`; the door keeps too little.
    """
    if isinstance(data.space, PrecomputedSpace):
        return None if given is None else _Given(given)
    if isinstance(data.index, InvertedIndex):
        return _Sparse(data.index, data.places)
    kind = _Custom if isinstance(data.space.measure, Custom) else _Dense
    return kind(data.index.rows, data.places, data.space.measure)
