"""The exact index for many columns: every query meets every row."""

from dataclasses import dataclass

import numpy as np

from unbend.data.measures import SQUARES, Measure, cost_of
from unbend.index.protocol import Index
from unbend.index.scans.floats import scan_groups
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array
from unbend.runtime.lanes.top_k import NO_ROW, empty_lists, unpack
from unbend.runtime.lanes.vector import WIDTH
from unbend.runtime.threads import Workers, block_rows

# Rows are scanned in stretches that stay in the second-level cache while the queries go by.
_STRETCH_VALUES = 100_000
_LEAST_STRETCH = 256  # rows; fewer would not repay transposing the queries
_LEAST_PART = 500_000  # values of rows whose scan for 16 queries repays starting a thread
_MOST_QUERIES = 256  # in a block, so that small inputs still spread over threads


def scan_all(queries: Array, rows: Array, k: int, measure: Measure) -> Array:
    """Return each query's list of its `k` nearest rows, on this thread."""
    n, columns = rows.shape
    starts = np.append(np.arange(0, n, max(_LEAST_STRETCH, _STRETCH_VALUES // columns)), n)
    spans = np.zeros((len(starts) - 1, 2), np.int64)
    spans[:, 1] = len(queries)
    everyone = np.arange(len(queries) + WIDTH, dtype=np.int32) % len(queries)
    lists = empty_lists(len(queries), k)
    scan_groups(measure, queries, everyone, spans, rows, starts, lists, k)
    return lists


@dataclass(frozen=True)
class ExactIndex(Index):
    rows: Array
    measure: Measure = SQUARES
    batch_size: int | None = None  # the most queries at once

    def nearest(self, queries: Array, k: int) -> Array:
        """Return the lists of some queries, on this thread."""
        return scan_all(queries, self.rows, k, self.measure)

    def _in_parts(self, queries: Array, k: int, size: int, workers: Workers) -> Array:
        """Too few queries to keep the threads busy share out the rows instead."""
        found = []

        def search(lo: int, hi: int) -> None:
            lists = scan_all(queries, self.rows[lo:hi], k, self.measure)[:, :k]
            found.append(np.where(lists == NO_ROW, NO_ROW, lists + lo))

        workers.run(search, len(self.rows), size)
        return np.sort(np.hstack(found), axis=1)

    def query(self, queries: Array, k: int, workers: Workers) -> tuple[Array, Array]:
        """Return the `k` nearest rows of each query and their squared distances."""
        n, work = len(self.rows), self.rows.size * cost_of(self.measure)
        panels = -(-len(queries) // WIDTH)
        if (parts := min(workers.count // panels, int(work // _LEAST_PART))) > 1:
            return unpack(self._in_parts(queries, k, -(-n // parts), workers), k)
        lists = empty_lists(len(queries), k)

        def search(lo: int, hi: int) -> None:
            lists[lo:hi] = self.nearest(queries[lo:hi], k)

        least = min(4 * WIDTH, WIDTH * -(-len(queries) // (WIDTH * workers.count)))
        most = max(_MOST_QUERIES, len(queries) // (16 * workers.count))
        most = min(most, max(-(-len(queries) // workers.count), int(WIDTH * _LEAST_PART // work)))
        block = block_rows(work, most, least)
        workers.run(search, len(queries), min(block, self.batch_size or block))
        return unpack(lists, k)

    @classmethod
    def read(cls, archive: Archive, rows: Array, measure: Measure) -> "ExactIndex":
        return cls(rows, measure)
