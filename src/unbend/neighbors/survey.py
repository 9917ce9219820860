"""The first pass over rows that are spread over processes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unbend.linalg.pca import project
from unbend.neighbors.cells import Router
from unbend.neighbors.distinct import row_hashes
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.keys import renumbered
from unbend.neighbors.space import DenseSpace
from unbend.runtime.jit import Array
from unbend.runtime.threads import start_workers

_CENTRES = 8


class Survey(NamedTuple):
    """What one block of the data tells."""

    hashes: Array
    cells: Array
    gaps: Array  # how much further a row's eighth centre is than its first
    outline: Array
    nearest: Array  # keys of its distinct rows nearest each of the checks


@dataclass(frozen=True)
class Surveyor:
    space: DenseSpace
    router: Router
    axes: Array  # principal ones, on which every row is projected to guide the start
    checks: Array  # rows whose true neighbours will show the recall
    k: int

    def survey(self, block: Array, first_row: int) -> Survey:
        with start_workers(1) as workers:
            rows = self.space.rows(block, workers, first_row)
            hashes, count = row_hashes(rows, workers), min(_CENTRES, len(self.router.rows))
            cells, measured = self.router.query(rows, count, workers)
            outline = project(rows, self.axes, workers).copy()
        firsts = np.sort(np.unique(hashes, return_index=True)[1])
        distinct = ExactIndex(
            rows if len(firsts) == len(rows) else rows[firsts], self.space.measure
        )
        nearest = renumbered(distinct.nearest(self.checks, self.k)[:, : self.k], first_row + firsts)
        return Survey(
            hashes, cells[:, 0].copy(), measured[:, -1] - measured[:, 0], outline, nearest
        )
