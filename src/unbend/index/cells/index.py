"""The approximate index: rows sorted into cells, of which a query scans the nearest few.

How many depends on the query. Its neighbours can lie in any cell whose centre is not much further
than the nearest centre, compared with the radius of its neighbourhood. A rare group has no centre
of its own, so its rows find many centres about equally far, and scan all of those.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from unbend.data.measures import Measure, cost_of
from unbend.data.repeats import inverse
from unbend.data.space import LARGEST
from unbend.index.cells.sketch import Sketched
from unbend.index.descent import merge
from unbend.index.exact import ExactIndex, scan_all
from unbend.index.protocol import Index
from unbend.index.scans.floats import scan_groups
from unbend.index.scans.pairs import rerank
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import kernel
from unbend.runtime.lanes.top_k import NO_ROW, empty_lists, radii, unfilled_lists, unpack
from unbend.runtime.lanes.vector import WIDTH
from unbend.runtime.threads import Workers, block_rows

_LEAST_QUERIES = 1024  # in a block; with fewer, a cell rarely gets 16 queries to scan for at once
MOST_FLAT = 1200  # centres that are quicker to scan than to index
_GROWTH = 4  # of the centres ranked, when all were within reach
MOST_RANKED = 1024  # centres; a query that needs more scans all rows
_QUERIES_AT_ONCE = 16  # for each cell
_MOST_LENIENCY = 6.0  # times as far; an outlier finds nothing beyond that
_TINY, _HUGE = 1e-30, 1e30  # keep the radius of equal rows, and that of a short list, finite
_QUERIES_PER_CELL = 2  # from here on, sorting the queries pays
_BLURRED = 1.3  # sketches are not trusted this far above the truth


@kernel
def _group_by_cell(probes: Array, firsts: Array, lasts: Array, groups: Array, spans: Array) -> None:
    """Counting sort of the queries by the cells in `probes`, from `firsts` to `lasts`."""
    for query in range(len(probes)):
        for probe in range(firsts[query], lasts[query]):
            spans[probes[query, probe], 1] += 1
    begin = 0
    for cell in range(len(spans)):
        size = spans[cell, 1]
        spans[cell, 0] = spans[cell, 1] = begin
        begin += size
    for query in range(len(probes)):
        for probe in range(firsts[query], lasts[query]):
            groups[spans[probes[query, probe], 1]] = query
            spans[probes[query, probe], 1] += 1


class Reach(NamedTuple):
    """A query scans the cells whose cost is at most `limit`."""

    limit: float
    wide: float  # a squared radius that few of the rows exceed
    rank: int  # a radius is that of at least so many rows, as when the limit was tuned
    ranked: int  # centres that are ranked at first, which is enough for most queries

    def costs(self, gaps: Any, ranks: Any, radii: Any) -> Any:
        """Price cells by how much further their centres are than the nearest, in the query's radii.

        Each further cell gains less. The widest neighbourhoods are those of rare groups, whose
        rows lie far out in their cells, so these go further. It takes float32 arrays or tensors.
        """
        radii = radii.clip(_TINY, _HUGE)
        scales = radii * (radii / max(self.wide, _TINY)).clip(1, _MOST_LENIENCY)
        return gaps * (ranks + 1) ** 0.5 / scales


class Shortlists(NamedTuple):
    lists: Array
    probed: Array  # how many of its nearest cells each query has scanned


@dataclass(frozen=True)
class CellIndex(Index):
    kind = "cells"
    rows: Array
    router: "Router"  # of the cells' centres: sketches, if the index has them
    starts: Array  # cell c holds rows[starts[c] : starts[c + 1]]
    n_probes: int  # cells that every query scans
    sketched: Sketched | None
    measure: Measure
    reach: Reach | None = None  # how much further each query goes

    @property
    def scanned(self) -> Array:
        return self.rows if self.sketched is None else self.sketched.sketches

    @property
    def n_cells(self) -> int:
        return len(self.starts) - 1

    def nearest(self, queries: Array, k: int) -> Array:
        """Return the lists of some queries, on this thread and without sketches."""
        lists = self.scan_cells(
            probes_of(queries, self.router, self.n_probes), queries, self.rows, k
        )
        if len(short := np.flatnonzero(lists[:, k - 1] == NO_ROW)):  # their cells were tiny
            lists[short] = scan_all(queries[short], self.rows, k, self.measure)
        return lists

    def shortlist_length(self, k: int) -> int:
        return k if self.sketched is None else int(np.ceil(k * self.sketched.shortlist_ratio))

    def widened(self, factor: float) -> Self:
        factor = max(factor, 1)
        n_probes = min(math.ceil(factor * self.n_probes), self.n_cells)
        return replace(self, router=self.router.widened(factor), n_probes=n_probes)

    def _offer(
        self,
        probes: Array,
        firsts: Any,
        lasts: Any,
        queries: Array,
        targets: Array,
        lists: Array,
        k: int,
    ) -> None:
        """Scan the cells `probes[i, firsts[i] : lasts[i]]` for each query `i`."""
        firsts, lasts = (np.full(len(probes), ends, np.int64) for ends in (firsts, lasts))
        if total := (lasts - firsts).clip(0).sum():
            groups, spans = np.zeros(total + WIDTH, np.int32), np.zeros((self.n_cells, 2), np.int64)
            _group_by_cell(probes, firsts, lasts, groups, spans)
            terms = self.sketched.terms if self.sketched and targets is self.scanned else None
            scan_groups(self.measure, queries, groups, spans, targets, self.starts, lists, k, terms)

    def scan_cells(self, probes: Array, queries: Array, targets: Array, k: int) -> Array:
        lists = empty_lists(len(queries), k)
        for first, last in (0, 1), (1, probes.shape[1]):  # own cell first: a tight bound early
            self._offer(probes, first, last, queries, targets, lists, k)
        return lists

    def _scan(
        self, sketches: Array, queries: Array, k: int, length: int, earlier: Shortlists | None
    ) -> tuple[Array, Array, Array]:
        """Scan the nearest cells that are within reach. `queries` are the sketches, or else rows.

        Return the lists, each query's count of cells, and whether more cells may be within reach.
        """
        reach, sketched, n = self.reach, self.sketched, len(queries)
        targets, unit = self.scanned, 1.0
        if sketched is not None and queries.dtype == self.rows.dtype:
            targets, unit = self.rows, sketched.fidelity / sketched.sketcher.step**2
        count = min(max(self.n_probes, reach.ranked if reach else 0), self.n_cells)
        if reach and earlier and count > MOST_RANKED:
            return (
                scan_all(queries, targets, length, self.measure),
                np.full(n, self.n_cells),
                np.zeros(n, bool),
            )
        probes, centres = unpack(self.router.nearest(sketches, count), count)

        def within_reach(lists: Array, first: int = 0) -> Array:
            """Count the cells from this rank on that are within reach."""
            if reach is None:
                return np.zeros(n, int)
            gaps = centres[:, first:] - centres[:, :1]
            ranks = np.arange(first, count, dtype=np.float32)
            with np.errstate(over="ignore", invalid="ignore"):
                costs = reach.costs(gaps, ranks, unit * radii(lists, k))
            return np.count_nonzero(costs <= reach.limit, axis=1)

        if earlier is None:
            lists = self.scan_cells(probes[:, : self.n_probes].copy(), queries, targets, length)
            needed = within_reach(lists).clip(self.n_probes)
            self._offer(probes, self.n_probes, needed, queries, targets, lists, length)
        else:
            (lists, done), found = earlier, empty_lists(n, length)
            needed = np.maximum(within_reach(lists).clip(self.n_probes), done)
            self._offer(probes, done, needed, queries, targets, found, length)
            merge(found, lists, length)
        return lists, needed, (within_reach(lists, count - 1) > 0) & (count < self.n_cells)

    def search_cells(
        self,
        sketches: Array,
        queries: Array,
        k: int,
        length: int,
        workers: Workers,
        earlier: Shortlists | None = None,
    ) -> Shortlists:
        """List `length` rows for each query, from all cells within reach of its `k` nearest."""
        n = len(queries)
        lists, probed = earlier or Shortlists(unfilled_lists(n, length), np.empty(n, np.int32))
        unfinished = np.empty(n, bool)

        def task(lo: int, hi: int) -> None:
            at, before = slice(lo, hi), earlier and Shortlists(lists[lo:hi], probed[lo:hi])
            lists[at], probed[at], unfinished[at] = self._scan(
                sketches[at], queries[at], k, length, before
            )

        cells = self.reach.ranked / 2 if self.reach else self.n_probes
        work = cost_of(self.measure) * self.scanned.size * min(cells / self.n_cells, 1)
        most = int(
            np.clip(_QUERIES_AT_ONCE * self.n_cells, 4 * _LEAST_QUERIES, 16 * _LEAST_QUERIES)
        )
        # Floats and further cells are for a few hard queries, each of which is worth sharing out.
        is_hard = earlier is not None or queries.dtype != self.scanned.dtype
        most = min(most, max(-(-n // workers.count), WIDTH if is_hard else _LEAST_QUERIES // 8))
        workers.run(task, n, min(most, block_rows(work / 8, most, _LEAST_QUERIES)))
        # The few that go on are pooled, since a cell is scanned for 16 queries at the cost of one.
        if self.reach and len(rest := np.flatnonzero(unfinished)):
            reach = self.reach._replace(ranked=_GROWTH * self.reach.ranked)
            further = replace(self, router=self.router.widened(_GROWTH), reach=reach)
            before = Shortlists(lists[rest], probed[rest])
            lists[rest], probed[rest] = further.search_cells(
                sketches[rest], queries[rest], k, length, workers, before
            )
        return Shortlists(lists, probed)

    def shortlists(
        self, sketches: Array, k: int, workers: Workers, earlier: Shortlists | None = None
    ) -> Shortlists:
        """Return candidates for each query's `k` nearest. `earlier` ones are improved in place."""
        return self.search_cells(sketches, sketches, k, self.shortlist_length(k), workers, earlier)

    def finish(
        self, queries: Array, sketches: Array, shortlists: Array, k: int, workers: Workers
    ) -> tuple[Array, Array]:
        """Return the `k` best rows of each shortlist, and their true squared distances."""
        indices, squared = (np.empty((len(queries), k), kind) for kind in (np.int32, np.float32))
        length, misled = self.shortlist_length(k), np.zeros(len(queries), bool)

        def check(lo: int, hi: int) -> None:
            lists = shortlists[lo:hi]
            if self.sketched is not None:
                rough = radii(lists, k)[:, 0] * np.float32(self.sketched.sketcher.step) ** 2
                lists = rerank(queries[lo:hi], lists[:, :length].astype(np.int32), self.rows, k)
                # In a very tight or very remote group the sketches cannot tell the rows apart.
                true = radii(lists, k)[:, 0]
                misled[lo:hi] = (rough < self.sketched.faint * true) | (rough > _BLURRED * true)
            indices[lo:hi], squared[lo:hi] = unpack(lists, k)

        workers.run(check, len(queries), block_rows(4 * length * self.rows.shape[1]))
        if len(redo := np.flatnonzero(misled)):
            lists = self.search_cells(sketches[redo], queries[redo], k, k, workers).lists
            indices[redo], squared[redo] = unpack(lists, k)
        if len(redo := np.flatnonzero(indices[:, -1] < 0)):  # their cells were tiny
            exact = ExactIndex(self.rows, self.measure)
            indices[redo], squared[redo] = exact.query(queries[redo], k, workers)
        return indices, squared

    def query(self, queries: Array, k: int, workers: Workers) -> tuple[Array, Array]:
        """Return about the `k` nearest rows of each query, and their squared distances."""
        if self.reach and k < self.reach.rank:
            indices, squared = self.query(queries, self.reach.rank, workers)
            return indices[:, :k].copy(), squared[:, :k].copy()
        sketches = queries if self.sketched is None else self.sketched.sketcher(queries, workers)
        if len(queries) < _QUERIES_PER_CELL * self.n_cells or isinstance(self.router, ExactIndex):
            lists = self.shortlists(sketches, k, workers).lists
        else:  # with so many cells, only queries that are sorted by cell share their scans
            order = np.argsort(nearest_cells(sketches, self.router, workers))
            lists = self.shortlists(sketches[order], k, workers).lists[inverse(order)]
        return self.finish(queries, sketches, lists, k, workers)

    def extended(self, rows: Array, workers: Workers) -> tuple[Index, Array]:
        """The centres and the reach stay as they are."""
        sketched, n = self.sketched, len(self.rows)
        scanned = rows if sketched is None else sketched.sketcher(rows, workers)
        old = np.repeat(np.arange(self.n_cells), np.diff(self.starts))
        order, starts = by_cell(
            np.r_[old, nearest_cells(scanned, self.router, workers)], self.n_cells
        )
        places = inverse(order)

        def merged(before: Array, added: Array) -> Array:
            both = aligned((len(order), before.shape[1]), before.dtype)
            workers.run(
                lambda lo, hi: before.take(order[lo:hi], 0, both[lo:hi], "clip"),
                len(both),
                _LEAST_QUERIES,
            )
            both[places[n:]] = added
            return both

        sketched = sketched and replace(sketched, sketches=merged(sketched.sketches, scanned))
        return replace(self, rows=merged(self.rows, rows), starts=starts, sketched=sketched), order

    def entries(self) -> dict[str, Any]:
        entries = {f"cells.{name}": value for name, value in self.router.entries().items()}
        entries |= {"cells.centres": self.router.rows, "cells.starts": self.starts}
        entries["cells.n_probes"] = self.n_probes
        if self.reach is not None:
            names = "reach.limit", "reach.wide", "reach.rank", "reach.ranked"
            entries |= dict(zip(names, self.reach, strict=True))
        return entries | ({} if self.sketched is None else self.sketched.entries())

    @classmethod
    def read(
        cls, archive: Archive, rows: Array, measure: Measure, name: str = "cells"
    ) -> "CellIndex":
        value, is_top, reach = archive.value, name == "cells", None
        sketched = Sketched.read(archive, rows) if is_top and "sketch.rows" in archive else None
        scanned, most = rows if sketched is None else sketched.sketches, 2 * LARGEST
        centres = archive.array(
            f"{name}.centres", scanned.dtype, (None, scanned.shape[1]), -most, most
        )
        n_probes = value(f"{name}.n_probes", int, 1, len(centres))
        starts = archive.starts(f"{name}.starts", len(centres), len(rows))
        router: Router = ExactIndex(centres, measure)
        if f"{name}.cells.centres" in archive:
            router = cls.read(archive, centres, measure, f"{name}.cells")
        if is_top and "reach.limit" in archive:  # without it, every query scans as many cells
            counts = value("reach.rank", int, 1, len(rows)), value("reach.ranked", int, 1, 2**31)
            reach = Reach(value("reach.limit", float, 0), value("reach.wide", float, 0), *counts)
        return cls(rows, router, starts, n_probes, sketched, measure, reach)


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


def by_cell(cells: Array, count: int) -> tuple[Array, Array]:
    """Return the order that sorts rows by cell, and where each cell then starts."""
    order = np.argsort(cells.astype(np.min_scalar_type(count)), kind="stable")
    return order, np.append(0, np.bincount(cells, minlength=count).cumsum())
