"""The first pass over rows that are spread over processes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unbend.linalg.pca import project
from unbend.neighbors.cells import Router, nearest_cells
from unbend.neighbors.distinct import row_hashes
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.keys import renumbered
from unbend.neighbors.space import DenseSpace
from unbend.runtime.jit import Array
from unbend.runtime.threads import start_workers


class Survey(NamedTuple):
    """What one block of the data tells."""

    hashes: Array
    cells: Array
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
            hashes, cells = row_hashes(rows, workers), nearest_cells(rows, self.router, workers)
            outline = project(rows, self.axes, workers).copy()
        firsts = np.sort(np.unique(hashes, return_index=True)[1])
        distinct = ExactIndex(
            rows if len(firsts) == len(rows) else rows[firsts], self.space.measure
        )
        nearest = renumbered(distinct.nearest(self.checks, self.k)[:, : self.k], first_row + firsts)
        return Survey(hashes, cells, outline, nearest)
