"""Builds a cell index, and searches it until a sample shows that the recall is high enough."""

from dataclasses import dataclass, replace

import numpy as np

from unbend.neighbors.cells import CellIndex, Router, Sketched, nearest_cells
from unbend.neighbors.distinct import inverse, reorder
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.measures import Squares
from unbend.neighbors.partition import (
    FEWEST_PROBES,
    by_cell,
    cell_count,
    kmeans,
    reaching,
    shortfall,
    tuned,
)
from unbend.neighbors.refine import descend, descent_work
from unbend.neighbors.sketch import Sketcher
from unbend.runtime.jit import Array
from unbend.runtime.threads import Workers

_SHORTLIST_RECALL = 0.99  # the share of those that the sketches should keep
_SAMPLE_WORK, _SAMPLE_RANGE = 1e10, (256, 768)  # multiply-adds to spend on the truth; its rows
_TIE = 1 + 1e-5  # distances this close are equal but for rounding

_WORTHWHILE = 0.4  # of the recall that is missing; if a round gains less, scanning does better
# A single pair's distance costs about this many of a scan's, and as much as so many columns more.
_PAIR_COST, _PAIR_OVERHEAD = 4.5, 130
_USUAL_ROUNDS = 3  # of descent, which must cost less than the scanning that they spare
LONGEST_SHORTLIST = 6  # times the neighbours wanted


@dataclass(frozen=True)
class _Truth:
    """The exact neighbours of some rows, without the rows themselves."""

    sample: Array
    indices: Array
    radii: Array
    kept: Array | bool = True  # which of them a shortlist of sketches holds

    @classmethod
    def of(cls, exact: ExactIndex, sample: Array, k: int, workers: Workers) -> "_Truth":
        indices, squared = exact.query(exact.rows[sample], k, workers)
        return cls(sample, indices[:, 1:], squared[:, -1:] * _TIE)

    def missing_recall(self, index: CellIndex, shortlists: Array, workers: Workers) -> float:
        """Return how far the shortlists may still be from the promise. Ties count as hits."""
        at, k = self.sample, self.indices.shape[1] + 1
        squared = index.finish(index.rows[at], index.scanned[at], shortlists[at], k, workers)[1]
        return shortfall(squared[:, 1:] <= self.radii)


def _sketched(
    rows: Array, sketcher: Sketcher, truth: _Truth, workers: Workers
) -> tuple[Sketched | None, _Truth]:
    """Return sketches, if a short shortlist of them holds the sample's neighbours."""
    sketches, k = sketcher(rows, workers), truth.indices.shape[1] + 1
    longest = min(LONGEST_SHORTLIST * k, len(rows))
    listed, squared = ExactIndex(sketches).query(sketches[truth.sample], longest, workers)
    hits = np.isin(_by_query(listed, len(rows)), _by_query(truth.indices, len(rows)), kind="sort")
    length = np.searchsorted(hits.sum(axis=0).cumsum(), _SHORTLIST_RECALL * truth.indices.size) + 1
    if length > longest or not truth.radii.all():
        return None, truth
    kept = np.isin(
        _by_query(truth.indices, len(rows)), _by_query(listed[:, :length], len(rows)), kind="sort"
    )
    fidelity = np.median(squared[:, k - 1 : k] / truth.radii.astype(float)) * sketcher.step**2
    return Sketched(sketcher, sketches, max(1.0, float(length / k)), float(fidelity)), replace(
        truth, kept=kept
    )


def _by_query(indices: Array, n: int) -> Array:
    return indices + n * np.arange(len(indices))[:, None]


def _cut_into_cells(
    exact: ExactIndex,
    sketched: Sketched | None,
    truth: _Truth,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[CellIndex, Array, int]:
    """Sort the rows and sketches by cell, in place. Return index, order and rough probes."""
    rows, measure = exact.rows, exact.measure
    scanned = rows if sketched is None else sketched.sketches
    router = kmeans(scanned, cell_count(len(rows)), measure, rng, workers)
    cells, sample = nearest_cells(scanned, router, workers), scanned[truth.sample]
    order, starts = by_cell(cells, len(router.rows))

    def plan() -> tuple[Router, int, int]:
        if sketched is not None:
            reorder(sketched.sketches, order)
        return tuned(router, sample, cells[truth.indices], truth.kept, workers)

    _, (router, n_probes, rough) = workers.together(lambda: reorder(rows, order), plan)
    return CellIndex(rows, router, starts, n_probes, sketched, measure), order, rough


def _search_until_recall(
    index: CellIndex, rough: int, truth: _Truth, k: int, workers: Workers
) -> tuple[Array, Array]:
    rows, scanned, earlier = index.rows, index.scanned, None
    # Where neighbours are strewn over many cells, descent finds the far ones more cheaply.
    pair_cost = _PAIR_COST + _PAIR_OVERHEAD / scanned.shape[1]
    probes_per_round = pair_cost * descent_work(k - 1) * index.n_cells / len(rows)
    rough = max(rough, int(probes_per_round), FEWEST_PROBES)
    pays = index.n_probes > rough + _USUAL_ROUNDS * probes_per_round
    descends = pays and isinstance(index.measure, Squares)
    trial = replace(index, n_probes=rough if descends else index.n_probes)
    while True:
        lists = trial.shortlists(scanned, k, workers, earlier)
        missing = truth.missing_recall(trial, lists, workers)
        while descends and missing > 0:
            descend(scanned, lists, index.shortlist_length(k), k - 1, workers)
            before, missing = missing, truth.missing_recall(trial, lists, workers)
            descends = before - missing > _WORTHWHILE * before
        if missing <= 0:
            return trial.finish(rows, scanned, lists, k, workers)
        if trial.n_probes == index.n_cells:
            return ExactIndex(rows, index.measure).query(rows, k, workers)
        earlier, n_probes = (lists, trial.n_probes), min(2 * trial.n_probes, index.n_cells)
        if trial.n_probes < index.n_probes:
            trial = replace(trial, n_probes=min(n_probes, index.n_probes))
        else:
            trial = reaching(trial, 2)


def approximate_neighbors(
    exact: ExactIndex, k: int, rng: np.random.Generator, workers: Workers
) -> tuple[CellIndex, Array, tuple[Array, Array]]:
    """Sort the rows in place. Return their index, their order, and each one's `k` nearest."""
    rows, sketchable = exact.rows, isinstance(exact.measure, Squares)
    size = min(len(rows), int(np.clip(_SAMPLE_WORK / rows.size, *_SAMPLE_RANGE)))
    sample = rng.choice(len(rows), size, replace=False)
    truth, sketcher = workers.together(
        lambda: _Truth.of(exact, sample, k, workers),
        lambda: Sketcher.of(rows, rng) if sketchable else None,
    )
    sketched, truth = (
        (None, truth) if sketcher is None else _sketched(rows, sketcher, truth, workers)
    )
    index, order, rough = _cut_into_cells(exact, sketched, truth, rng, workers)
    moved_to = inverse(order)
    truth = _Truth(moved_to[truth.sample], moved_to[truth.indices], truth.radii)
    return index, order, _search_until_recall(index, rough, truth, k, workers)
