"""Cuts rows into cells by k-means. Many centres are themselves indexed by cells, and so on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import depth_first_order

from unbend.data.measures import DISCRETE, Measure
from unbend.data.repeats import reorder
from unbend.index.cells.index import (
    MOST_FLAT,
    MOST_RANKED,
    CellIndex,
    Router,
    by_cell,
    nearest_cells,
)
from unbend.index.cells.sketch import coordinates
from unbend.index.exact import ExactIndex
from unbend.index.recall import shortfall
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers

_CELLS_PER_ROOT = 2  # cells per square root of the rows: balances choosing and scanning them
_LARGEST_CELL = 200  # rows, on average, so that the work for a query hardly grows with the data
# The cells only route a search, so rough ones do: more of either gains under 1% of recall.
SAMPLE_PER_CENTRE, ITERATIONS = 20, 3
# A row's own cell may hold most of its neighbours, but the few beyond it hold the graph together.
FEWEST_PROBES = 4
_CELL_RECALL = 0.965  # the least share of true neighbours that the probed cells should hold
_TOUR_CHOICES = 32  # nearest centres for the next step of the walk, so that it seldom has to jump
_EFFORTS = 26  # tried from there up to all of them
_ROUTER_RECALL = 0.995  # the share of those cells that the router should reach


def cell_count(n: int) -> int:
    return min(n, max(int(_CELLS_PER_ROOT * n**0.5), n // _LARGEST_CELL))


def _toured(router: ExactIndex, workers: Workers) -> ExactIndex:
    """Order centres along a walk from each to a near one, so that near rows share the cache."""
    count = len(router.rows)
    near = router.query(router.rows, min(count, _TOUR_CHOICES), workers)[0]
    steps = np.column_stack([near, np.roll(np.arange(count), -1)])  # the last leaves a dead end
    starts = np.arange(count + 1) * steps.shape[1]
    graph = sp.csr_array((np.ones(steps.size), steps.ravel(), starts), shape=(count, count))
    walk = depth_first_order(graph, 0, return_predecessors=False)
    return replace(router, rows=router.rows[walk])


def _router(centres: Array, measure: Measure, rng: np.random.Generator, workers: Workers) -> Router:
    """Index centres, which may reorder them in place so that near ones lie together."""
    if len(centres) <= MOST_FLAT:
        return ExactIndex(centres, measure)
    above = kmeans(centres, cell_count(len(centres)), measure, rng, workers)
    order, starts = by_cell(nearest_cells(centres, above, workers), len(above.rows))
    reorder(centres, order)
    return CellIndex(centres, above, starts, FEWEST_PROBES, None, measure)


def kmeans(
    rows: Array, count: int, measure: Measure, rng: np.random.Generator, workers: Workers
) -> Router:
    """Index `count` centres of rows or sketches, found by Lloyd's iterations on a sample."""
    size = min(len(rows), SAMPLE_PER_CENTRE * count)
    sample = rows[rng.choice(len(rows), size, replace=False)]
    centres = sample[:count].copy()
    if not isinstance(measure, DISCRETE):
        values = coordinates(sample).astype(np.float32, copy=False)
        for _ in range(ITERATIONS):
            labels = nearest_cells(sample, _router(centres, measure, rng, workers), workers)
            ones = np.ones(size, np.float32)
            members = sp.csc_array((ones, labels, np.arange(size + 1)), shape=(count, size))
            sizes = np.bincount(labels, minlength=count)
            means = (members @ values)[sizes > 0] / sizes[sizes > 0, None]
            coordinates(centres)[sizes > 0] = means if rows.dtype == np.float32 else np.rint(means)
    router = _router(centres, measure, rng, workers)
    return _toured(router, workers) if isinstance(router, ExactIndex) else router


class Ranking(NamedTuple):
    """Where the cells of a sample's true neighbours stand among its nearest centres."""

    router: Router  # widened so that it reaches them
    ranks: Array
    gaps: Array  # how much further each centre is than the nearest one


def ranked(router: Router, sample: Array, wanted: Array, workers: Workers) -> Ranking:
    count = min(len(router.rows), MOST_RANKED)
    nearest, measured = ExactIndex(router.rows, router.measure).query(sample, count, workers)
    matches = (nearest == cells[:, None] for cells in wanted.T)
    ranks = np.column_stack(
        [np.where(one.any(axis=1), one.argmax(axis=1), count - 1) for one in matches]
    )
    if isinstance(router, CellIndex):
        groups = np.searchsorted(router.starts, wanted, side="right") - 1
        above, places, _ = ranked(router.router, sample, groups, workers)
        n_probes = max(int(np.quantile(places, _ROUTER_RECALL)) + 1, FEWEST_PROBES)
        router = replace(router, router=above, n_probes=n_probes)
    return Ranking(router, ranks, np.take_along_axis(measured, ranks, 1) - measured[:, :1])


def enough(costs: Array, kept: Array | bool, router: Router) -> float:
    """Return the least effort that should keep the promise, given what each neighbour costs.

    `kept` says which of the neighbours a scan of their cell will keep.
    """
    slack = 1 - _ROUTER_RECALL if isinstance(router, CellIndex) else 0
    efforts = np.unique(np.quantile(costs, np.linspace(_CELL_RECALL, 1, _EFFORTS), method="higher"))
    clearing = (effort for effort in efforts if shortfall((costs <= effort) & kept) + slack <= 0)
    return float(next(clearing, efforts[-1]))


def probe_count(rank: float, router: Router) -> int:
    return min(max(int(rank) + 1, FEWEST_PROBES), len(router.rows))
