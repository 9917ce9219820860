"""The approximate search on a device, under the promise of the CPU's and by its measure of reach.

Rows are sorted by cell. A tile of queries scans every cell that is within the reach of any of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unbend.backends.device.exact import Found, nearest
from unbend.backends.device.kernels.protocol import Runs
from unbend.backends.device.memory import counting, on_host
from unbend.backends.device.scans import Scanner, all_rows, listed_cells, runs_of
from unbend.backends.device.segments import sums_by
from unbend.data.device_rows import DeviceRows
from unbend.data.measures import SQUARES
from unbend.data.repeats import reorder_on
from unbend.index.cells.effort import Efforts, Truth
from unbend.index.cells.index import MOST_RANKED, CellIndex, Reach
from unbend.index.cells.partition import (
    FEWEST_PROBES,
    ITERATIONS,
    SAMPLE_PER_CENTRE,
    cell_count,
    ranked,
)
from unbend.index.exact import ExactIndex
from unbend.index.recall import TIE, first_good_enough, shortfall
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers

_SAMPLE = 512
_CELLS_PER_ROOT = 8  # at most, since every row meets every centre
_MOST_MISLED = 0.02  # of the sample, in half precision; each such row costs an exact search
_RANKED = 4  # times the centres that most queries need; one that needs still more scans all rows
_ATTEMPTS = 3


def _kmeans(scanner: Scanner, rows: Any, rng: np.random.Generator) -> Tensor:
    n = len(rows)
    count = min(cell_count(n), int(_CELLS_PER_ROOT * n**0.5))
    sample = scanner.device.put(rows[rng.choice(n, min(n, SAMPLE_PER_CENTRE * count), False)])
    centres = sample[:count].clone()
    for _ in range(ITERATIONS):
        cells = scanner.ranked(sample, centres, 1).indices[:, 0].long()
        sizes = sums_by(cells, torch.ones_like(sample[:, :1]), count)
        centres = torch.where(sizes > 0, sums_by(cells, sample, count) / sizes, centres)
    return centres


def _at_enough_precision(scanner: Scanner, rows: Any, sample: Array, truth: Found) -> Scanner:
    """Drop half precision if it blurs the distances from the sample to its true neighbours."""
    near, k = rows[np.unique(on_host(truth.indices))], truth.indices.shape[1]
    misled = scanner.search(rows[sample], near, all_rows(len(near)), k, k)[1]
    return replace(scanner, half=bool(misled.float().mean() <= _MOST_MISLED))


@dataclass(frozen=True)
class _Cells:
    scanner: Scanner
    rows: Any  # sorted by cell
    centres: Tensor
    starts: Tensor
    near: Tensor  # each row's nearest few cells

    def radii(self, k: int) -> Tensor:
        """Return an upper bound on each row's squared radius, from its nearest few cells."""
        plan = listed_cells(self.near, self.starts)
        return self.scanner.search(self.rows, self.rows, plan, k, k)[0].squared[:, -1:]

    def search(self, reach: Reach, n_probes: int, radii: Tensor, k: int, length: int) -> Found:
        scanner, rows = self.scanner, self.rows
        count = min(max(_RANKED * reach.ranked, 2 * n_probes), MOST_RANKED, len(self.centres))
        ranks = counting(count, radii).float()
        unbounded = torch.zeros_like(radii[:, 0], dtype=torch.bool)

        def plan(at: slice, queries: Tensor) -> Runs:
            cells, squared = scanner.ranked(queries, self.centres, count)
            costs = reach.costs(squared - squared[:, :1], ranks, radii[at])
            within = (costs <= reach.limit) | (ranks < n_probes)
            unbounded[at] = within[:, -1] & (count < len(self.centres))
            probes = cells.masked_fill(~within | unbounded[at, None], -1)
            return runs_of(torch.cat([self.near[at], probes], 1), self.starts)

        found, misled = scanner.search(rows, rows, plan, k, length)
        if len(some := unbounded.nonzero()[:, 0]):  # such as the rows of a rare group
            wider, misled[some] = scanner.search(
                rows[on_host(some)], rows, all_rows(len(rows)), k, length
            )
            found.assign(some, wider)
        if len(some := (misled | (found.indices[:, -1] < 0)).nonzero()[:, 0]):
            found.assign(some, nearest(scanner.device, rows, rows[on_host(some)], k))
        return found

    def attempts(self, efforts: Efforts, truth: Truth, k: int) -> Iterator[tuple[float, Found]]:
        reach, radii = efforts.reach, self.radii(k)
        for attempt in range(_ATTEMPTS):
            factor = 2**attempt
            wider = reach._replace(limit=factor * reach.limit)
            found = self.search(wider, factor * efforts.n_probes, radii, k, 2 * k * factor)
            yield shortfall(on_host(found.squared[truth.sample, 1:]) <= truth.radii), found
        yield 0, nearest(self.scanner.device, self.rows, self.rows, k)


def approximate_neighbors(
    scanner: Scanner, given: Any, k: int, rng: np.random.Generator, workers: Workers
) -> tuple[CellIndex, Array, Found]:
    """Return an index for the CPU, the order of its rows, and each one's `k` nearest.

    Rows on the host are sorted in place.
    """
    device = scanner.device
    rows = DeviceRows(device.put(given)) if device.holds(given) else given
    sample = rng.choice(len(rows), min(len(rows), _SAMPLE), replace=False)
    asked, true = np.asarray(rows[sample]), nearest(device, rows, rows[sample], k)
    scanner = _at_enough_precision(scanner, rows, sample, true)
    centres = _kmeans(scanner, rows, rng)
    near = scanner.ranked(rows, centres, min(FEWEST_PROBES, len(centres))).indices.long()

    wanted, radii = on_host(near[true.indices[:, 1:], 0]), on_host(true.squared[:, -1:])
    ranking = ranked(ExactIndex(on_host(centres)), asked, wanted, workers)
    # Rows that also share their second cell make tiles that scan fewer cells.
    order = (near[:, 0] * len(centres) + near[:, :2][:, -1]).argsort(stable=True)
    truth = Truth(on_host(order.argsort()[sample]), wanted, radii * TIE, radii)
    efforts, near, order = Efforts.of(ranking, truth), near[order], on_host(order)
    starts = torch.searchsorted(near[:, 0].contiguous(), counting(len(centres) + 1, near))
    rows = rows[order] if isinstance(rows, DeviceRows) else rows
    if isinstance(given, np.ndarray):
        reorder_on(workers, given, order)
    found = first_good_enough(
        _Cells(scanner, rows, centres, starts, near).attempts(efforts, truth, k)
    )
    kept: Any = given if isinstance(given, np.ndarray) else rows
    index = CellIndex(
        kept, ranking.router, on_host(starts), efforts.n_probes, None, SQUARES, efforts.reach
    )
    return index, order, found


def scan_cells(scanner: Scanner, index: CellIndex, probes: Array, queries: Array, k: int) -> Found:
    """Return the nearest rows of each query in at least the cells that it lists."""
    put, rows = scanner.device.put, scanner.device.keep(index.rows)
    plan = listed_cells(put(probes), put(index.starts))
    found, misled = scanner.search(queries, rows, plan, k, 2 * k)
    if len(some := misled.nonzero()[:, 0]):
        found.assign(some, nearest(scanner.device, rows, queries[on_host(some)], k))
    return found
