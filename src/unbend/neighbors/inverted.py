"""The exact index for sparse rows.

Two rows that share no column are as far apart as their own sums say. So a query corrects those sums
along the lists of rows that hold its columns, shortlists by the result, and measures the shortlist.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.neighbors.measures import ONE, RATIOS, Largest, Measure
from unbend.neighbors.scan import distance_of, empty_lists, insert, pack, unpack
from unbend.runtime.jit import Array, inline, kernel
from unbend.runtime.keys import mix
from unbend.runtime.lanes import WIDTH, at_most, full
from unbend.runtime.lanes_memory import aligned, load, store
from unbend.runtime.threads import Workers, block_rows

_SPARE = 8  # rows shortlisted beyond those wanted, for the rounding of the corrected sums
_NO_TIE = 1 - 1e-7  # a row must beat the bound; most of them can be tied with it
_FAR = 1e38
_Compressed = tuple[Array, Array, Array]


def _compressed(matrix: Any) -> _Compressed:
    return (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.uint32),
        matrix.data.astype(np.float32),
    )


@dataclass(frozen=True)
class SparseRows:
    """A canonical float32 CSR array that counts and selects its rows as a dense array does."""

    matrix: sp.csr_array

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: Any) -> "SparseRows":
        return SparseRows(self.matrix[rows])

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def hashes(self) -> Array:
        entries = mix(self.matrix.data.view(np.uint32), self.matrix.indices + 1)
        return np.diff(np.append(np.uint64(0), entries.cumsum())[self.matrix.indptr])


@inline
def _add(measure: Measure, negated: bool, x: float, y: float, first: float, second: float) -> Any:
    return (first - (x - y) * (x - y), second) if negated else measure.add((x, y, first, second))


@inline
def _merged(
    measure: Measure, negated: int, left: _Compressed, i: int, right: _Compressed, j: int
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
        first, second = _add(measure, column == negated, x, y, first, second)
        a, b = a + from_left, b + from_right
    return max(first, 0.0) / (second + measure.divisor)


@kernel
def _own_sums(measure: Measure, negated: int, rows: _Compressed, sums: Array) -> None:
    for row in range(len(rows[0]) - 1):
        for at in range(rows[0][row], rows[0][row + 1]):
            value, is_negated = np.float64(rows[2][at]), rows[1][at] == negated
            sums[0, row], sums[1, row] = _add(
                measure, is_negated, value, 0.0, sums[0, row], sums[1, row]
            )


@inline
def _correct(
    measure: Measure,
    ratio: bool,
    negated: bool,
    x: float,
    column: Any,
    holders: _Compressed,
    changes: Array,
) -> None:
    alone = _add(measure, negated, x, 0.0, 0.0, 0.0)
    for at in range(np.uint64(holders[0][column]), np.uint64(holders[0][column + 1])):
        row, y = holders[1][at], np.float64(holders[2][at])
        both, other = (
            _add(measure, negated, x, y, 0.0, 0.0),
            _add(measure, negated, 0.0, y, 0.0, 0.0),
        )
        changes[0, row] += both[0] - alone[0] - other[0]
        if ratio:
            changes[1, row] += both[1] - alone[1] - other[1]


@kernel
def _shortlist(
    lo: int,
    hi: int,
    measure: Measure,
    ratio: bool,
    negated: int,
    queries: _Compressed,
    holders: _Compressed,
    sums: tuple[Array, Array],
    lists: Array,
    count: int,
    scratch: tuple[Array, Array],
) -> None:
    (own, theirs), (changes, values), nothing = sums, scratch, full(0.0, ONE)
    for query in range(lo, hi):
        for at in range(queries[0][query], queries[0][query + 1]):
            column, x = np.int64(queries[1][at]), np.float64(queries[2][at])
            _correct(measure, ratio, column == negated, x, column, holders, changes)
        bound = _FAR
        for first in range(0, changes.shape[1], WIDTH):
            rough = load(changes, (0, first), ONE) + load(theirs, (0, first), ONE) + own[0, query]
            store(changes, (0, first), nothing)
            if ratio:
                below = load(changes, (1, first), ONE) + load(theirs, (1, first), ONE)
                rough /= below + (own[1, query] + measure.divisor)
                store(changes, (1, first), nothing)
            if at_most(rough, full(bound, ONE), 0):
                store(values, 0, rough)
                for lane in range(WIDTH):
                    if values[lane] <= bound:
                        insert(lists, query, pack(max(values[lane], 0.0), first + lane))
                        bound = min(distance_of(lists[query, count - 1]) * _NO_TIE, _FAR)


@kernel
def _measure(
    lo: int,
    hi: int,
    measure: Measure,
    negated: int,
    queries: _Compressed,
    rows: _Compressed,
    shortlists: Array,
    lists: Array,
) -> None:
    for query in range(lo, hi):
        for row in shortlists[query if len(shortlists) > 1 else 0]:
            if row >= 0:
                key = pack(_merged(measure, negated, queries, query, rows, row), row)
                if key < lists[query, -1]:
                    insert(lists, query, key)


@dataclass(frozen=True)
class InvertedIndex:
    rows: SparseRows
    measure: Measure
    negated: int  # a column whose squared difference is taken off, or -1

    def _sums(self, rows: _Compressed) -> Array:
        n = len(rows[0]) - 1
        sums = aligned((2, -(-n // WIDTH) * WIDTH), np.float64)
        sums[0, n:] = np.inf
        _own_sums(self.measure, self.negated, rows, sums)
        return sums

    @functools.cached_property
    def _tables(self) -> tuple[_Compressed, _Compressed, Array]:
        rows = _compressed(self.rows.matrix)
        return rows, _compressed(self.rows.matrix.tocsc()), self._sums(rows)

    def query(self, queries: Any, k: int, workers: Workers) -> tuple[Array, Array]:
        """Return the `k` nearest rows of each query, and the measure's values."""
        (rows, holders, theirs), sought = self._tables, _compressed(queries.matrix)
        n, count, lists = len(self.rows), k + _SPARE, empty_lists(len(queries), k)
        shortlists = np.arange(n, dtype=np.int32)[None]  # a maximum cannot be corrected
        if not isinstance(self.measure, Largest):
            rough, sums = empty_lists(len(queries), count), (self._sums(sought), theirs)
            how = self.measure, isinstance(self.measure, RATIOS), self.negated

            def task(lo: int, hi: int) -> None:
                scratch = aligned(theirs.shape, np.float64), np.empty(WIDTH)
                _shortlist(lo, hi, *how, sought, holders, sums, rough, count, scratch)

            workers.run(task, len(queries), block_rows(64 * n + 4 * len(rows[1]), multiple=1))
            shortlists = unpack(rough, count)[0]
        block = block_rows(256 * shortlists.shape[1] * len(rows[1]) / n, multiple=1)
        workers.run(
            _measure,
            len(queries),
            block,
            self.measure,
            self.negated,
            sought,
            rows,
            shortlists,
            lists,
        )
        return unpack(lists, k)
