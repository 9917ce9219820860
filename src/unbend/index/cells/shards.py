"""The steps of a search whose rows are spread over processes. None of them needs all the rows.

A row lives in the shard that holds its cell. As a query it also visits each other shard that holds
one of its nearest cells, so the shards overlap by those guests.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unbend.data.space import DenseSpace
from unbend.index.cells.index import CellIndex, Router, probes_of
from unbend.index.cells.sketch import coordinates
from unbend.linalg.pca import principal_axes
from unbend.runtime.arrays import Array
from unbend.runtime.threads import start_workers

QUERIES_AT_ONCE = 8192
_SPLIT_SAMPLE, _SPLIT_ITERATIONS = 2000, 3


class Piece(NamedTuple):
    numbers: Array  # among all distinct rows, which are numbered cell by cell
    rows: Array
    probes: Array

    def take(self, chosen: Array) -> "Piece":
        return Piece(*(part[chosen] for part in self))


def shards_of_cells(centres: Array, sizes: Array, most_rows: int) -> Array:
    """Halve the cells along their leading axis into shards. Near shards get near numbers."""
    shards, count = np.zeros(len(centres), np.int32), 0
    pending, rng = [np.arange(len(centres))], np.random.default_rng(0)
    while pending:
        cells = pending.pop()
        needed = -(-sizes[cells].sum() // most_rows)
        if needed <= 1 or len(cells) == 1:
            shards[cells], count = count, count + 1
            continue
        points = coordinates(centres[cells]).astype(np.float32)
        sample = points[:: len(points) // _SPLIT_SAMPLE + 1]
        cells = cells[
            np.argsort(points @ principal_axes(sample, 1, _SPLIT_ITERATIONS, rng)[0][:, 0])
        ]
        held = sizes[cells].cumsum()
        cut = np.searchsorted(held, held[-1] * (needed // 2) / needed)
        pending += np.split(cells, [np.clip(cut, 1, len(cells) - 1)])
    return shards


@dataclass(frozen=True)
class ShardPlan:
    space: DenseSpace
    router: Router
    n_probes: int
    starts: Array  # cell c holds the rows numbered from starts[c]
    shards: Array  # of the cells
    k: int

    @property
    def n_shards(self) -> int:
        return int(self.shards.max()) + 1

    def routed(self, numbers: Array, rows: Array) -> Piece:
        probes = np.empty((len(rows), self.n_probes), np.int32)
        for lo in range(0, len(rows), QUERIES_AT_ONCE):
            probes[lo : lo + QUERIES_AT_ONCE] = probes_of(
                rows[lo : lo + QUERIES_AT_ONCE], self.router, self.n_probes
            )
        return Piece(numbers, rows, probes)

    def admit(self, block: Array, numbers: Array) -> Piece:
        """Store a block of the data, without its repeats, which are numbered -1."""
        with start_workers(1) as workers:
            rows = self.space.rows(block, workers)
        return self.routed(numbers[numbers >= 0], rows[numbers >= 0])

    def bound_for(self, piece: Piece, shards: range, as_guests: bool) -> Array:
        """Return which rows live in one of these shards, or else visit one."""
        homes = self.shards[np.searchsorted(self.starts, piece.numbers, side="right") - 1, None]
        targets = self.shards[piece.probes] if as_guests else homes
        within = (shards.start <= targets) & (targets < shards.stop)
        return np.asarray((within & (targets != homes) if as_guests else within).any(axis=1))

    def deal(self, shares: list[range], as_guests: bool, *pieces: Piece) -> list[Piece]:
        """Return the rows that are bound for each share of the shards."""
        return [
            assembled(*(piece.take(self.bound_for(piece, share, as_guests)) for piece in pieces))
            for share in shares
        ]

    def index_of(self, home: Piece) -> CellIndex:
        starts = np.searchsorted(home.numbers, self.starts)
        return CellIndex(home.rows, self.router, starts, self.n_probes, None, self.space.measure)


def assembled(*pieces: Piece) -> Piece:
    """Join pieces in the order of their numbers, in which rows of one cell share their scans."""
    numbers = np.sort(np.concatenate([piece.numbers for piece in pieces]))
    if len(pieces) == 1 and (numbers == pieces[0].numbers).all():
        return pieces[0]
    rows, probes = (np.empty((len(numbers), a.shape[1]), a.dtype) for a in pieces[0][1:])
    for piece in pieces:
        places = np.searchsorted(numbers, piece.numbers)
        rows[places], probes[places] = piece.rows, piece.probes
    return Piece(numbers, rows, probes)
