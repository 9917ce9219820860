"""The exact index for sparse rows.

Two rows that share no column are as far apart as their own sums say. So 16 queries correct those
sums along the lists of rows that hold their columns, shortlist by the result, and measure the rest.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from unbend.data.measures import RATIOS, Largest, Measure, Squares, add_column
from unbend.data.sparse_rows import Compressed, SparseRows, compressed
from unbend.index.protocol import Index
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.memory import load, store
from unbend.runtime.lanes.top_k import distance_of, empty_lists, insert, pack, unpack
from unbend.runtime.lanes.vector import ONE, WIDTH, at_most, full
from unbend.runtime.numba_internals import trailing_zeros
from unbend.runtime.threads import Workers, block_rows

_SPARE = 8  # rows shortlisted beyond those wanted, for the rounding of the corrected sums
_NO_TIE = 1 - 1e-7  # a row must beat the bound; most of them can be tied with it
_FAR = 1e38
_STRETCH = 2048  # rows; shorter stretches revisit each column too often


@inline
def add_values(measure: Measure, negated: bool, x: Any, y: Any, first: Any, second: Any) -> Any:
    return (
        (first - (x - y) * (x - y), second)
        if negated
        else add_column(measure, (x, y, first, second))
    )


@inline
def between_rows(
    measure: Measure, negated: int, left: Compressed, i: int, right: Compressed, j: int
) -> float:
    a, a_end, b, b_end, first, second = (
        left[0][i],
        left[0][i + 1],
        right[0][j],
        right[0][j + 1],
        0.0,
        0.0,
    )
    while a < a_end or b < b_end:
        from_left = b == b_end or (a < a_end and left[1][a] <= right[1][b])
        from_right = a == a_end or (b < b_end and right[1][b] <= left[1][a])
        x = np.float64(left[2][a]) if from_left else 0.0
        y = np.float64(right[2][b]) if from_right else 0.0
        column = left[1][a] if from_left else right[1][b]
        first, second = add_values(measure, column == negated, x, y, first, second)
        a, b = a + from_left, b + from_right
    return max(first, 0.0) / (second + measure.divisor)


@kernel
def _own_sums(measure: Measure, negated: int, rows: Compressed, sums: Array) -> None:
    for row in range(len(rows[0]) - 1):
        for at in range(rows[0][row], rows[0][row + 1]):
            value, is_negated = np.float64(rows[2][at]), rows[1][at] == negated
            sums[0, row], sums[1, row] = add_values(
                measure, is_negated, value, 0.0, sums[0, row], sums[1, row]
            )


@inline
def correction(measure: Measure, negated: bool, x: Any, y: Any, zero: Any) -> tuple[Any, Any]:
    """Return what a column that two rows share adds to their own sums. It is 0 if `x` is."""
    both = add_values(measure, negated, x, y, zero, zero)
    left = add_values(measure, negated, x, zero, zero, zero)
    right = add_values(measure, negated, zero, y, zero, zero)
    return both[0] - left[0] - right[0], both[1] - left[1] - right[1]


class _Panels(NamedTuple):
    """Queries, 16 to a panel. Panel `p` has the columns `columns[starts[p] : starts[p + 1]]`."""

    starts: Array
    columns: Array
    values: Array  # a lane for each query
    cursors: Array  # how far down each column's rows the scan has come
    sums: Array
    lists: Array


@kernel
def _shortlist(
    measure: Measure,
    ratio: bool,
    squares: bool,
    negated: int,
    panels: _Panels,
    holders: Compressed,
    theirs: Array,
    count: int,
    changes: Array,
    scratch: Array,
) -> None:
    """Scan the rows in stretches whose corrections stay in the cache, and leave those at 0."""
    zero, bounds, values, lists = full(0.0, ONE), scratch[0], scratch[1], panels.lists
    for panel in range(len(panels.starts) - 1):
        first = panel * WIDTH
        own, own_below = load(panels.sums, (0, first), ONE), load(panels.sums, (1, first), ONE)
        for lane in range(WIDTH):
            bounds[lane] = _FAR if first + lane < len(lists) else -np.inf
        for lo in range(0, theirs.shape[1], _STRETCH):
            hi = min(lo + _STRETCH, theirs.shape[1])
            for slot in range(panels.starts[panel], panels.starts[panel + 1]):
                column, x = panels.columns[slot], load(panels.values, slot, ONE)
                twice = x * (2.0 if column == negated else -2.0)  # all that squares leave of it
                at, end = np.uint64(panels.cursors[slot]), np.uint64(holders[0][column + 1])
                while at < end and holders[1][at] < hi:
                    row, y = holders[1][at] - lo, full(np.float64(holders[2][at]), ONE)
                    above, below = (
                        (twice * y, zero) if squares else correction(measure, False, x, y, zero)
                    )
                    store(changes, (0, row), load(changes, (0, row), ONE) + above)
                    if ratio:
                        store(changes, (1, row), load(changes, (1, row), ONE) + below)
                    at += np.uint64(1)
                panels.cursors[slot] = at
            for row in range(np.uint64(lo), np.uint64(hi)):
                near = np.int64(row) - lo
                rough = load(changes, (0, near), ONE) + theirs[0, row] + own
                store(changes, (0, near), zero)
                if ratio:
                    rough /= (
                        load(changes, (1, near), ONE)
                        + theirs[1, row]
                        + (own_below + measure.divisor)
                    )
                    store(changes, (1, near), zero)
                hits = at_most(rough, load(bounds, 0, ONE), 0)
                if hits:
                    store(values, 0, rough)
                while hits:
                    lane = trailing_zeros(hits)
                    hits &= hits - 1
                    insert(lists, first + lane, pack(max(values[lane], 0.0), np.int64(row)))
                    bounds[lane] = min(distance_of(lists[first + lane, count - 1]) * _NO_TIE, _FAR)


@kernel
def measure_shortlists(
    measure: Measure,
    negated: int,
    queries: Compressed,
    rows: Compressed,
    shortlists: Array,
    lists: Array,
) -> None:
    for query in range(len(lists)):
        for row in shortlists[query if len(shortlists) > 1 else 0]:
            if row >= 0:
                key = pack(between_rows(measure, negated, queries, query, rows, row), row)
                if key < lists[query, -1]:
                    insert(lists, query, key)


@dataclass(frozen=True)
class InvertedIndex(Index):
    dense = False
    rows: SparseRows
    measure: Measure
    negated: int  # a column whose squared difference is taken off, or -1

    def among(self, targets: Array) -> Index:
        return replace(self, rows=self.rows[targets])

    def own_sums(self, rows: Compressed) -> Array:
        """Return the two sums of each row against a row of zeros, in whole panels."""
        sums = aligned((2, -(-(len(rows[0]) - 1) // WIDTH) * WIDTH), np.float64)
        _own_sums(self.measure, self.negated, rows, sums)
        return sums

    @functools.cached_property
    def tables(self) -> tuple[Compressed, Compressed, Array]:
        """The rows, the rows that hold each column, and the rows' own sums."""
        rows = compressed(self.rows.matrix)
        return (
            rows,
            compressed(self.rows.matrix.tocsc()),
            self.own_sums(rows)[:, : len(self.rows)].copy(),
        )

    def _panels(self, queries: Compressed, count: int) -> _Panels:
        n, width = len(queries[0]) - 1, self.rows.shape[1]
        panel, lane = np.divmod(np.repeat(np.arange(n), np.diff(queries[0])), WIDTH)
        keys, slots = np.unique(panel * width + queries[1], return_inverse=True)
        values, columns = aligned((len(keys), WIDTH), np.float64), keys % width
        values[slots, lane] = queries[2]
        starts = np.searchsorted(keys, width * np.arange(-(-n // WIDTH) + 1))
        cursors = self.tables[1][0][columns]
        return _Panels(
            starts, columns, values, cursors, self.own_sums(queries), empty_lists(n, count)
        )

    def _shortlists(self, queries: Compressed, count: int) -> Array:
        (_, holders, theirs), ratio = self.tables, isinstance(self.measure, RATIOS)
        if isinstance(self.measure, Largest):  # a maximum cannot be corrected
            return np.arange(len(self.rows), dtype=np.int32)[None]
        panels = self._panels(queries, count)
        changes = aligned((1 + ratio, _STRETCH, WIDTH), np.float64)
        squares, scratch = isinstance(self.measure, Squares), aligned((2, WIDTH), np.float64)
        arrays = panels, holders, theirs, count, changes, scratch
        _shortlist(self.measure, ratio, squares, self.negated, *arrays)
        return unpack(panels.lists, count)[0]

    def query(self, queries: Any, k: int, workers: Workers) -> tuple[Array, Array]:
        """Return the `k` nearest rows of each query, and the measure's values."""
        rows, (starts, columns, values) = self.tables[0], compressed(queries.matrix)
        lists = empty_lists(len(queries), k)

        def task(lo: int, hi: int) -> None:
            span = slice(starts[lo], starts[hi])
            some = starts[lo : hi + 1] - starts[lo], columns[span], values[span]
            shortlists = self._shortlists(some, k + _SPARE)
            measure_shortlists(self.measure, self.negated, some, rows, shortlists, lists[lo:hi])

        exhaustive = isinstance(self.measure, Largest)
        work = 256 * len(rows[1]) if exhaustive else 8 * len(self.rows) + len(rows[1])
        workers.run(task, len(queries), block_rows(work, 256, 1 if exhaustive else WIDTH))
        return unpack(lists, k)
