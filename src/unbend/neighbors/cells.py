"""The approximate index: rows sorted into cells, of which a query scans the nearest few."""

from dataclasses import dataclass

import numpy as np

from unbend.neighbors.distinct import inverse
from unbend.neighbors.exact import ExactIndex, scan_all
from unbend.neighbors.keys import NO_ROW, empty_lists, unfilled_lists, unpack
from unbend.neighbors.measures import Measure, cost_of
from unbend.neighbors.refine import merge, rerank
from unbend.neighbors.scan import scan_groups
from unbend.neighbors.sketch import Sketcher
from unbend.runtime.jit import Array, kernel
from unbend.runtime.lanes import WIDTH
from unbend.runtime.threads import Workers, block_rows

_LEAST_QUERIES = 1024  # in a block; with fewer, a cell rarely gets 16 queries to scan for at once
MOST_FLAT = 1200  # centres that are quicker to scan than to index
_QUERIES_PER_CELL = 2  # from here on, sorting the queries pays
# Sketches are not trusted below this share of their usual fidelity, or this far above the truth.
_FAINT, _BLURRED = 0.33, 1.3


@kernel
def _group_by_cell(probes: Array, first: int, last: int, groups: Array, spans: Array) -> None:
    """Counting sort of the queries by the cells in `probes[:, first:last]`."""
    for query in range(len(probes)):
        for probe in range(first, last):
            spans[probes[query, probe], 1] += 1
    begin = 0
    for cell in range(len(spans)):
        size = spans[cell, 1]
        spans[cell, 0] = spans[cell, 1] = begin
        begin += size
    for query in range(len(probes)):
        for probe in range(first, last):
            groups[spans[probes[query, probe], 1]] = query
            spans[probes[query, probe], 1] += 1


@dataclass(frozen=True)
class Sketched:
    """Sketches that shortlist for the rows."""

    sketcher: Sketcher
    sketches: Array
    shortlist_ratio: float = 1.0  # sketches kept, for each row wanted
    fidelity: float = 1.0  # the usual ratio of a squared distance in sketches to the true one


@dataclass(frozen=True)
class CellIndex:
    rows: Array
    router: "Router"  # of the cells' centres: sketches, if the index has them
    starts: Array  # cell c holds rows[starts[c] : starts[c + 1]]
    n_probes: int  # cells scanned for a query
    sketched: Sketched | None
    measure: Measure

    @property
    def scanned(self) -> Array:
        return self.rows if self.sketched is None else self.sketched.sketches

    @property
    def n_cells(self) -> int:
        return len(self.starts) - 1

    def nearest(self, queries: Array, k: int) -> Array:
        """Return the lists of some queries, on this thread and without sketches."""
        lists = self._scan(queries, queries, self.rows, k)
        if len(short := np.flatnonzero(lists[:, k - 1] == NO_ROW)):  # their cells were tiny
            lists[short] = scan_all(queries[short], self.rows, k, self.measure)
        return lists

    def shortlist_length(self, k: int) -> int:
        return k if self.sketched is None else int(np.ceil(k * self.sketched.shortlist_ratio))

    def _scan(self, sketches: Array, queries: Array, targets: Array, k: int) -> Array:
        """List the `k` targets nearest each query, in the cells nearest its sketch."""
        return self.scan_cells(probes_of(sketches, self.router, self.n_probes), queries, targets, k)

    def scan_cells(self, probes: Array, queries: Array, targets: Array, k: int) -> Array:
        lists = empty_lists(len(queries), k)
        groups = np.zeros(probes.size + WIDTH, np.int32)
        for first, last in (0, 1), (1, probes.shape[1]):  # own cell first: a tight bound early
            spans = np.zeros((self.n_cells, 2), np.int64)
            _group_by_cell(probes, first, last, groups, spans)
            scan_groups(self.measure, queries, groups, spans, targets, self.starts, lists, k)
        return lists

    def shortlists(
        self, sketches: Array, k: int, workers: Workers, earlier: tuple[Array, int] | None = None
    ) -> Array:
        """Return lists of candidates for each query's `k` nearest.

        `earlier` are lists to improve in place, and the probes that they have already had.
        """
        length = self.shortlist_length(k)
        lists, done = earlier or (unfilled_lists(len(sketches), length), 0)

        def task(lo: int, hi: int) -> None:
            probes = probes_of(sketches[lo:hi], self.router, self.n_probes)[:, done:].copy()
            found = self.scan_cells(probes, sketches[lo:hi], self.scanned, length)
            if done:
                merge(found, lists[lo:hi], length)
            else:
                lists[lo:hi] = found

        work = cost_of(self.measure) * self.scanned.size * self.n_probes / self.n_cells
        most = int(np.clip(3 * self.n_cells, 4 * _LEAST_QUERIES, 16 * _LEAST_QUERIES))
        workers.run(task, len(sketches), block_rows(work / 8, most, _LEAST_QUERIES))
        return lists

    def finish(
        self, queries: Array, sketches: Array, shortlists: Array, k: int, workers: Workers
    ) -> tuple[Array, Array]:
        """Return the `k` best rows of each shortlist, and their true squared distances."""
        indices, squared = (np.empty((len(queries), k), kind) for kind in (np.int32, np.float32))
        length = self.shortlist_length(k)

        def check(lo: int, hi: int) -> None:
            indices[lo:hi], squared[lo:hi] = unpack(shortlists[lo:hi], k)
            if self.sketched is not None:
                rough = squared[lo:hi, -1] * np.float32(self.sketched.sketcher.step) ** 2
                lists = rerank(queries[lo:hi], unpack(shortlists[lo:hi], length)[0], self.rows, k)
                indices[lo:hi], squared[lo:hi] = unpack(lists, k)
                # In a very tight or very remote group the sketches cannot tell the rows apart.
                true = squared[lo:hi, -1]
                faint, blurred = _FAINT * self.sketched.fidelity * true, _BLURRED * true
                if len(redo := lo + np.flatnonzero((rough < faint) | (rough > blurred))):
                    lists = self._scan(sketches[redo], queries[redo], self.rows, k)
                    indices[redo], squared[redo] = unpack(lists, k)
            if len(redo := lo + np.flatnonzero(indices[lo:hi, -1] < 0)):  # its cells were tiny
                indices[redo], squared[redo] = unpack(
                    scan_all(queries[redo], self.rows, k, self.measure), k
                )

        workers.run(check, len(queries), block_rows(4 * length * self.rows.shape[1]))
        return indices, squared

    def query(self, queries: Array, k: int, workers: Workers) -> tuple[Array, Array]:
        """Return about the `k` nearest rows of each query, and their squared distances."""
        sketches = queries if self.sketched is None else self.sketched.sketcher(queries, workers)
        if len(queries) < _QUERIES_PER_CELL * self.n_cells or isinstance(self.router, ExactIndex):
            return self.finish(queries, sketches, self.shortlists(sketches, k, workers), k, workers)
        # With so many cells, only queries that are sorted by cell share their scans.
        order = np.argsort(nearest_cells(sketches, self.router, workers))
        lists = self.shortlists(sketches[order], k, workers)[inverse(order)]
        return self.finish(queries, sketches, lists, k, workers)


Router = ExactIndex | CellIndex


def probes_of(rows: Array, router: Router, count: int) -> Array:
    return unpack(router.nearest(rows, count), count)[0]


def nearest_cells(rows: Array, router: Router, workers: Workers) -> Array:
    cells = np.empty(len(rows), np.int32)

    def task(lo: int, hi: int) -> None:
        cells[lo:hi] = probes_of(rows[lo:hi], router, 1)[:, 0]

    work = cost_of(router.measure) * rows.shape[1] * min(len(router.rows), MOST_FLAT)
    workers.run(task, len(rows), block_rows(4 * work, most=8192))
    return cells
