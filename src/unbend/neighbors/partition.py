"""Cuts rows into cells by k-means. Many centres are themselves indexed by cells, and so on."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.neighbors.cells import MOST_FLAT, CellIndex, Router, nearest_cells
from unbend.neighbors.distinct import reorder
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.measures import DISCRETE, Measure
from unbend.neighbors.sketch import coordinates
from unbend.runtime.jit import Array
from unbend.runtime.threads import Workers

RECALL = 0.95  # the promise, over all rows
_STANDARD_ERRORS = 3  # by which the sample's recall must clear the promise
_CELLS_PER_ROOT = 2  # cells per square root of the rows: balances choosing and scanning them
_LARGEST_CELL = 200  # rows, on average, so that the work for a query hardly grows with the data
# The cells only route a search, so rough ones do: more of either gains under 1% of recall.
_SAMPLE_PER_CENTRE, _ITERATIONS = 20, 3
# A row's own cell may hold most of its neighbours, but the few beyond it hold the graph together.
FEWEST_PROBES = 4
_CELL_RECALL = 0.975  # the least share of true neighbours that the probed cells should hold
_ROUGH_RECALL = 0.75  # from which descent can usually reach the promise
_ROUTER_RECALL = 0.995  # the share of those cells that the router should reach
_MOST_RANKED = 1024  # cells; data that needs more probes has them doubled by trial


def cell_count(n: int) -> int:
    return min(n, max(int(_CELLS_PER_ROOT * n**0.5), n // _LARGEST_CELL))


def by_cell(cells: Array, count: int) -> tuple[Array, Array]:
    """Return the order that sorts rows by cell, and where each cell then starts."""
    order = np.argsort(cells.astype(np.min_scalar_type(count)), kind="stable")
    return order, np.append(0, np.bincount(cells, minlength=count).cumsum())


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
    size = min(len(rows), _SAMPLE_PER_CENTRE * count)
    sample = rows[rng.choice(len(rows), size, replace=False)]
    centres = sample[:count].copy()
    if not isinstance(measure, DISCRETE):
        values = coordinates(sample).astype(np.float32, copy=False)
        for _ in range(_ITERATIONS):
            labels = nearest_cells(sample, _router(centres, measure, rng, workers), workers)
            ones = np.ones(size, np.float32)
            members = sp.csc_array((ones, labels, np.arange(size + 1)), shape=(count, size))
            sizes = np.bincount(labels, minlength=count)
            means = (members @ values)[sizes > 0] / sizes[sizes > 0, None]
            coordinates(centres)[sizes > 0] = means if rows.dtype == np.float32 else np.rint(means)
    return _router(centres, measure, rng, workers)


def shortfall(hits: Array) -> float:
    """Return how far below the promise the recall may be, given which of a sample's were found."""
    recalls = hits.mean(axis=1)
    return RECALL - recalls.mean() + _STANDARD_ERRORS * recalls.std() / len(recalls) ** 0.5


def _ranked(router: Router, sample: Array, wanted: Array, workers: Workers) -> tuple[Router, Array]:
    """Return a router that reaches each row's wanted cells, and their places among its nearest."""
    count = min(len(router.rows), _MOST_RANKED)
    nearest = ExactIndex(router.rows, router.measure).query(sample, count, workers)[0]
    matches = (nearest == cells[:, None] for cells in wanted.T)
    ranks = np.column_stack(
        [np.where(one.any(axis=1), one.argmax(axis=1), count - 1) for one in matches]
    )
    if isinstance(router, CellIndex):
        groups = np.searchsorted(router.starts, wanted, side="right") - 1
        above, places = _ranked(router.router, sample, groups, workers)
        n_probes = max(int(np.quantile(places, _ROUTER_RECALL)) + 1, FEWEST_PROBES)
        router = replace(router, router=above, n_probes=n_probes)
    return router, ranks


def tuned(
    router: Router, sample: Array, wanted: Array, kept: Array | bool, workers: Workers
) -> tuple[Router, int, int]:
    """Return a router, the probes that should keep the promise, and those for a rough search.

    `wanted` are the cells of the sample's true neighbours, and `kept` says which of those a scan
    of their cell will keep.
    """
    router, ranks = _ranked(router, sample, wanted, workers)
    slack = 1 - _ROUTER_RECALL if isinstance(router, CellIndex) else 0
    enough = np.unique(ranks[ranks >= np.quantile(ranks, _CELL_RECALL, method="higher")]) + 1
    clearing = (count for count in enough if shortfall((ranks < count) & kept) + slack <= 0)
    n_probes = min(max(int(next(clearing, enough[-1])), FEWEST_PROBES), len(router.rows))
    return router, n_probes, int(np.quantile(ranks, _ROUGH_RECALL)) + 1


def reaching(index: Any, factor: float) -> Any:
    """Return an index that scans so many times as many cells, if it has any."""
    if not isinstance(index, CellIndex) or factor <= 1:
        return index
    n_probes = min(math.ceil(factor * index.n_probes), index.n_cells)
    return replace(index, router=reaching(index.router, factor), n_probes=n_probes)
