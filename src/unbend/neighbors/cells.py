"""The approximate index: rows sorted into cells, of which a query scans the nearest few."""

from dataclasses import dataclass

import numpy as np

from unbend.linalg.pca import project
from unbend.neighbors.exact import scan_all
from unbend.neighbors.refine import rerank
from unbend.neighbors.scan import empty_lists, new_panel, scan_groups, unpack
from unbend.runtime.jit import Array, kernel
from unbend.runtime.lanes import WIDTH
from unbend.runtime.threads import Workers, block_rows

_LEAST_QUERIES = 1024  # in a block; with fewer, a cell rarely gets 16 queries to scan for at once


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
class CellIndex:
    """Cells are cut and scanned in `sketches`: the rows, or their projection on `axes`."""

    rows: Array
    centres: Array
    starts: Array  # cell c holds rows[starts[c] : starts[c + 1]]
    n_probes: int  # cells scanned for a query
    axes: Array | None = None
    projected: Array | None = None
    shortlist_ratio: float = 1.0  # rows kept from a projected scan, for each one wanted

    @property
    def sketches(self) -> Array:
        return self.rows if self.projected is None else self.projected

    def scan(self, sketches: Array, k: int) -> Array:
        """Return lists of the `k` nearest sketches in the probed cells, on this thread."""
        probes = unpack(scan_all(sketches, self.centres, self.n_probes), self.n_probes)[0]
        lists, panel = empty_lists(len(sketches), k), new_panel(sketches.shape[1])
        groups = np.zeros(probes.size + WIDTH, np.int32)
        for first, last in (0, 1), (1, self.n_probes):  # own cell first: a tight bound early
            spans = np.zeros((len(self.centres), 2), np.int64)
            _group_by_cell(probes, first, last, groups, spans)
            scan_groups(sketches, groups, spans, self.sketches, self.starts, lists, k, panel)
        return lists

    def search(self, queries: Array, sketches: Array, k: int, workers: Workers) -> Array:
        """Return each query's list of `k` rows."""
        lists = empty_lists(len(queries), k)
        shortlist = int(np.ceil(k * self.shortlist_ratio))

        def task(lo: int, hi: int) -> None:
            found = self.scan(sketches[lo:hi], shortlist)
            if self.projected is not None:
                found = rerank(queries[lo:hi], unpack(found, shortlist)[0], self.rows, k)
            short = np.flatnonzero(found[:, k - 1].astype(np.int32) < 0)  # its cells were tiny
            if len(short):
                found[short] = scan_all(queries[lo:hi][short], self.rows, k)
            lists[lo:hi] = found

        work = self.sketches.size * self.n_probes / len(self.centres)
        workers.run(task, len(queries), block_rows(work / 8, multiple=_LEAST_QUERIES))
        return lists

    def query(self, queries: Array, k: int, workers: Workers) -> tuple[Array, Array]:
        """Return about the `k` nearest rows of each query, and their squared distances."""
        sketches = queries if self.axes is None else project(queries, self.axes, workers)
        return unpack(self.search(queries, sketches, k, workers), k)
