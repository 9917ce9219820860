"""The first pass over rows that are spread over processes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unbend.data.repeats import row_hashes
from unbend.data.space import DenseSpace
from unbend.index.cells.index import Router
from unbend.index.exact import ExactIndex
from unbend.linalg.pca import project
from unbend.runtime.arrays import Array
from unbend.runtime.lanes.top_k import renumbered
from unbend.runtime.threads import start_workers

_CENTRES = 8


class BlockSummary(NamedTuple):
    """What one block of the data tells."""

    hashes: Array
    cells: Array
    gaps: Array  # how much further a row's eighth centre is than its first
    projection: Array
    nearest: Array  # keys of its distinct rows nearest each of the checks


@dataclass(frozen=True)
class FirstPass:
    space: DenseSpace
    router: Router
    axes: Array  # principal ones, on which every row is projected to guide the start
    checks: Array  # rows whose true neighbours will show the recall
    k: int

    def summarise(self, block: Array, first_row: int) -> BlockSummary:
        with start_workers(1) as workers:
            rows = self.space.rows(block, workers, first_row)
            hashes, count = row_hashes(rows, workers), min(_CENTRES, len(self.router.rows))
            cells, measured = self.router.query(rows, count, workers)
            projection = project(rows, self.axes, workers).copy()
        firsts = np.sort(np.unique(hashes, return_index=True)[1])
        distinct = ExactIndex(
            rows if len(firsts) == len(rows) else rows[firsts], self.space.measure
        )
        nearest = renumbered(distinct.nearest(self.checks, self.k)[:, : self.k], first_row + firsts)
        return BlockSummary(
            hashes, cells[:, 0].copy(), measured[:, -1] - measured[:, 0], projection, nearest
        )
