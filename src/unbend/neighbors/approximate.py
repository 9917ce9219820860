"""Builds a cell index, and searches it until a sample shows that the recall is high enough."""

from dataclasses import dataclass, replace

import numpy as np

from unbend.linalg.pca import principal_axes, project
from unbend.neighbors.cells import CellIndex
from unbend.neighbors.distinct import reorder
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.kmeans import kmeans, nearest_centres
from unbend.neighbors.refine import descend, descent_work
from unbend.neighbors.scan import unpack
from unbend.runtime.jit import Array
from unbend.runtime.lanes import WIDTH
from unbend.runtime.threads import Workers

RECALL = 0.95  # the promise, over all rows
_STANDARD_ERRORS = 3  # by which the sample's recall must clear the promise
_CELL_RECALL = 0.98  # the share of true neighbours that the probed cells should hold
_SHORTLIST_RECALL = 0.985  # the share of those that a projected scan should keep
_SAMPLE_WORK, _SAMPLE_RANGE = 1e10, (256, 768)  # multiply-adds to spend on the truth; its rows
_TIE = 1 + 1e-5  # distances this close are equal but for rounding

_CELLS_PER_ROOT = 2  # cells per square root of the rows: balances choosing and scanning them
_PAIR_COST = 6  # a single pair's distance costs about this many of a scan's

_PROJECTED_VARIANCE = 0.93  # what a projection must keep for short shortlists to do
_LEAST_SHRINK, _MOST_AXES = 4, 512  # a projection that keeps more columns does not pay
_LEAST_AXES = 32  # scanning fewer saves nothing, as keeping the lists then takes the time
_PCA_SAMPLE, _PCA_ITERATIONS = 2000, 2
_LONGEST_SHORTLIST = 6  # times the neighbours wanted


@dataclass(frozen=True)
class _Truth:
    """The exact neighbours of some rows, without the rows themselves."""

    sample: Array
    indices: Array
    radii: Array

    @classmethod
    def of(cls, rows: Array, k: int, rng: np.random.Generator, workers: Workers) -> "_Truth":
        size = min(len(rows), int(np.clip(_SAMPLE_WORK / rows.size, *_SAMPLE_RANGE)))
        sample = rng.choice(len(rows), size, replace=False)
        indices, squared = ExactIndex(rows).query(rows[sample], k, workers)
        return cls(sample, indices[:, 1:], squared[:, -1:] * _TIE)

    def missing_recall(self, lists: Array) -> float:
        """Return how far the lists may still be from the promise. Ties count as hits."""
        squared = unpack(lists[self.sample], self.indices.shape[1] + 1)[1]
        recalls = (squared[:, 1:] <= self.radii).mean(axis=1)
        return RECALL - recalls.mean() + _STANDARD_ERRORS * recalls.std() / len(recalls) ** 0.5


def _projection(rows: Array, rng: np.random.Generator) -> Array | None:
    """Return axes that keep most of the variance in a fraction of the columns, if any do."""
    most = min(rows.shape[1] // _LEAST_SHRINK, _MOST_AXES, len(rows) - 1) // WIDTH * WIDTH
    if most < _LEAST_AXES:
        return None
    sample = rows[rng.choice(len(rows), min(len(rows), _PCA_SAMPLE), replace=False)]
    axes, shares = principal_axes(sample, most, _PCA_ITERATIONS, rng)
    needed = np.searchsorted(shares.cumsum(), _PROJECTED_VARIANCE) + 1
    if needed > most:
        return None
    return np.ascontiguousarray(axes[:, : max(_LEAST_AXES, -(-needed // WIDTH) * WIDTH)])


def _cut_into_cells(
    rows: Array, axes: Array | None, rng: np.random.Generator, workers: Workers
) -> tuple[CellIndex, Array]:
    """Sort `rows` by cell, in place. Return their index and their order."""
    sketches = rows if axes is None else project(rows, axes, workers)
    count = min(len(rows), int(_CELLS_PER_ROOT * len(rows) ** 0.5))
    centres = kmeans(sketches, count, rng, workers)
    cells = nearest_centres(sketches, centres, workers)
    order = np.argsort(cells.astype(np.min_scalar_type(count)), kind="stable")
    if axes is None:
        reorder(rows, order)
    else:
        workers.together(lambda: reorder(rows, order), lambda: reorder(sketches, order))
    starts = np.searchsorted(cells[order], np.arange(count + 1))
    return CellIndex(rows, centres, starts, 1, axes, None if axes is None else sketches), order


def _with_probes(index: CellIndex, truth: _Truth) -> CellIndex:
    """Probe as many cells as hold most of the sample's true neighbours."""
    sketches, centres = index.sketches[truth.sample].astype(float), index.centres.astype(float)
    remoteness = np.einsum("ij,ij->i", centres, centres) - 2 * sketches @ centres.T
    cells = np.searchsorted(index.starts, truth.indices, side="right") - 1
    theirs = np.take_along_axis(remoteness, cells, axis=1)
    remoteness.sort(axis=1)
    ranks = [np.searchsorted(*pair) for pair in zip(remoteness, theirs, strict=True)]
    return replace(index, n_probes=int(np.quantile(ranks, _CELL_RECALL, method="higher")) + 1)


def _with_shortlist(index: CellIndex, truth: _Truth, workers: Workers) -> CellIndex | None:
    """Make the shortlist long enough for the sample. Return `None` if no length is."""
    k = truth.indices.shape[1] + 1
    longest = min(_LONGEST_SHORTLIST * k, len(index.rows))
    listed = ExactIndex(index.sketches).query(index.sketches[truth.sample], longest, workers)[0]
    hits = np.array([np.isin(*pair) for pair in zip(listed, truth.indices, strict=True)])
    length = np.searchsorted(hits.sum(axis=0).cumsum(), _SHORTLIST_RECALL * truth.indices.size) + 1
    return (
        replace(index, shortlist_ratio=max(1.0, float(length / k))) if length <= longest else None
    )


def _search_until_recall(index: CellIndex, truth: _Truth, k: int, workers: Workers) -> Array | None:
    """Return every row's list, or `None` if nothing short of an exact search will do."""
    rows, sketches = index.rows, index.sketches
    probes_per_round = _PAIR_COST * descent_work(k) * rows.shape[1] * len(index.centres)
    # Where neighbours are strewn over many cells, descent finds the far ones more cheaply.
    n_probes = min(index.n_probes, max(4, int(probes_per_round / sketches.size)))
    while True:
        lists = replace(index, n_probes=n_probes).search(rows, sketches, k, workers)
        missing, gain = truth.missing_recall(lists), np.inf
        while 0 < missing < gain:  # rounds gain less and less: go on only if one more may do
            descend(rows, lists, k, workers)
            missing, gain = (now := truth.missing_recall(lists)), missing - now
        if missing <= 0:
            return lists
        if n_probes == len(index.centres):
            return None
        n_probes = min(max(2 * n_probes, index.n_probes // 4), len(index.centres))


def approximate_neighbors(
    rows: Array, k: int, rng: np.random.Generator, workers: Workers
) -> tuple[CellIndex, Array, tuple[Array, Array]]:
    """Sort `rows` in place. Return their index, their order, and each one's `k` nearest."""
    axes, order = _projection(rows, rng), np.arange(len(rows))
    while True:
        cells, sorting = _cut_into_cells(rows, axes, rng, workers)
        order, truth = order[sorting], _Truth.of(rows, k, rng, workers)
        index = cells if axes is None else _with_shortlist(cells, truth, workers)
        if index is not None:
            break
        axes = None  # the variance lies in a few axes, but the neighbours do not
    index = _with_probes(index, truth)
    lists = _search_until_recall(index, truth, k, workers)
    found = ExactIndex(rows).query(rows, k, workers) if lists is None else unpack(lists, k)
    return index, order, found
