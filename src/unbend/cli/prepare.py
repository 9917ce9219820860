"""Learns how to prepare a file's features, and says what it does."""

import argparse
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.cli.files import Say, annotations, options_of
from unbend.estimators.preparation import (
    COUNTS_PER_CELL,
    LARGEST_SCORE,
    Counts,
    Filling,
    Preparation,
    check_counts,
)
from unbend.io.features import Choice, select, transposed
from unbend.io.read import naming, read
from unbend.io.rows import Rows
from unbend.neighbors.metrics import ALIASES
from unbend.runtime.extras import require
from unbend.runtime.jit import Array
from unbend.runtime.threads import start_workers

_SAMPLE = 20_000  # rows that give medians and pick genes
_UNIT_METRICS = "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski"
_LIKE_RANGES = 2.5  # columns are alike if the widest is within this factor of the lower quartile
# Principal components fall in variance, which so many columns would not do by chance.
_LEAST_COMPONENTS, _FALLING, _FIRST_SHARE = 8, 1.15, 0.7
_LEAST_CELLS_PER_GENE, _VARIABLE_GENES, _COMPONENTS = 3, 2000, 50  # as in scanpy's tutorial
_GAPS = "missing_values"


@dataclass(frozen=True)
class Prepared:
    """A file's rows. Those that can be placed are `used`."""

    rows: Rows
    preparation: Preparation | None

    def gaps(self) -> Array:
        """Count each row's missing values."""
        matrix = self.rows.matrix
        if sp.issparse(matrix) or not isinstance(self.preparation, Filling):
            return np.zeros(len(self.rows), np.int64)
        return np.isnan(matrix).sum(axis=1)

    def used(self, gaps: Array) -> Array | slice:
        skips = isinstance(self.preparation, Filling) and self.preparation.skips_incomplete
        kept = gaps < (1 if skips else self.rows.matrix.shape[1])
        return slice(None) if kept.all() else np.flatnonzero(kept)

    def features(self, used: Array | slice, n_jobs: int | None = -1) -> Any:
        with start_workers(n_jobs) as workers:
            matrix = self.rows.matrix[used]
            return matrix if self.preparation is None else self.preparation(matrix, workers)


def spread_out(values: Array, used: Array | slice, n: int) -> Array:
    """Give the rows that were not used NaN."""
    whole = np.full((n, *values.shape[1:]), np.nan, values.dtype)
    whole[used] = values
    return whole


def gap_column(gaps: Array) -> dict[str, Array]:
    return {_GAPS: gaps}


def _sample(matrix: Any) -> Any:
    n = matrix.shape[0]
    chosen = (
        np.sort(np.random.default_rng(0).choice(n, _SAMPLE, False)) if n > _SAMPLE else slice(None)
    )
    return matrix[chosen]


def _shared_unit(ranges: Array, deviations: Array) -> str | None:
    """Return the sign, if there is one, that the columns are already comparable."""
    ranges, variances = ranges[ranges > 0], (deviations / (deviations.max() or 1)) ** 2
    if not len(ranges) or ranges.max() <= _LIKE_RANGES * np.quantile(ranges, 0.25, method="lower"):
        return "their ranges are alike"
    falling = (
        len(variances) >= _LEAST_COMPONENTS and (variances[1:] <= _FALLING * variances[:-1]).all()
    )
    if falling and variances[0] < _FIRST_SHARE * variances.sum():
        return "they look like principal components"
    return None


def _filling(
    matrix: Any, is_table: bool, arguments: argparse.Namespace, say: Say
) -> Filling | None:
    if not (is_table or arguments.scale or arguments.missing == "skip"):
        return None
    sample, metric = _sample(matrix), arguments.metric or "euclidean"
    if sp.issparse(sample):
        sample = sample.astype(float)
        deviations = np.sqrt((sample.power(2).mean(axis=0) - sample.mean(axis=0) ** 2).clip(0))
        fills, ranges = np.zeros_like(deviations), deviations
    else:
        ordered = np.sort(sample.T, axis=1).astype(float)  # NaN goes last
        last, columns = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0), np.arange(len(ordered))
        low, fills, high = (np.nan_to_num(ordered[columns, at]) for at in (0, last // 2, last))
        ranges = high / 2 - low / 2  # halved, so that it cannot overflow
        shares = np.nan_to_num(
            (ordered / 2 - fills[:, None] / 2) / np.where(ranges, ranges, 1)[:, None]
        )
        deviations = 2 * shares.std(axis=1) * ranges
    scales = arguments.scale
    if scales is None and is_table and ALIASES.get(metric, metric) in _UNIT_METRICS:
        scales = not (sign := _shared_unit(ranges, deviations))
        if sign:
            say(f"Kept the columns' own scales, since {sign}. --scale standardises them.")
    if scales:
        say("Standardised the columns, so that no unit decides the map. --no-scale keeps them.")
    units = (
        np.where(deviations > np.finfo(float).tiny, deviations, 1)
        if scales
        else np.ones_like(fills)
    )
    return Filling(fills, units, arguments.missing == "skip")


def _counts(matrix: Any, say: Say) -> Counts:
    require("scanpy", "anndata", "Preparing counts (which --no-counts turns off)")
    with warnings.catch_warnings(), start_workers(1):  # which holds BLAS at one thread
        warnings.simplefilter("ignore")  # of empty cells and of making sparse data dense
        import scanpy as sc

        cells = sc.AnnData(sp.csr_matrix(_sample(matrix).astype(np.float32)))
        check_counts(cells.X)
        sc.pp.normalize_total(cells, target_sum=COUNTS_PER_CELL)
        sc.pp.filter_genes(cells, min_cells=_LEAST_CELLS_PER_GENE)
        if min(cells.shape) < _LEAST_CELLS_PER_GENE:
            raise ValueError(
                f"Only {cells.n_vars} genes occur in {_LEAST_CELLS_PER_GENE} cells or more."
            )
        sc.pp.log1p(cells)
        if cells.n_vars > _VARIABLE_GENES:
            sc.pp.highly_variable_genes(cells, n_top_genes=_VARIABLE_GENES, subset=True)
        sc.pp.scale(cells, max_value=LARGEST_SCORE)
        sc.pp.pca(cells, min(_COMPONENTS, min(cells.shape) - 1))
    axes, means, deviations = (
        cells.varm["PCs"].astype(np.float32),
        *(cells.var[key].to_numpy(float) for key in ("mean", "std")),
    )
    say(
        f"Prepared counts with scanpy: {COUNTS_PER_CELL:,.0f} to a cell, log1p, {cells.n_vars:,} "
        f"variable genes scaled, {axes.shape[1]} principal components. --no-counts maps them raw."
    )
    genes, centre = cells.var_names.to_numpy().astype(np.int64), cells.X.mean(axis=0, dtype=float)
    return Counts(matrix.shape[1], genes, means, deviations, centre, axes)


def load_input(
    arguments: argparse.Namespace, label: str | None, carried: list[str], say: Say
) -> Prepared:
    """Read the input, choose its features and learn their preparation."""
    options = options_of(arguments, say)
    rows = read(arguments.input, options)
    is_table = rows.matrix is None and not arguments.transpose
    size = "" if rows.matrix is None else f" of {rows.matrix.shape[1]:,} features"
    say(f"Read {len(rows):,} rows{size}.")
    carry = [*arguments.carry, *(name for name in carried if name in rows.columns)]
    choice = Choice(arguments.columns, arguments.use, carry, [label] if label else [])
    extra = {} if arguments.transpose else annotations(arguments.annotations, rows, say)
    with naming(arguments.input):
        rows = select(rows, choice, options)
    if arguments.transpose:
        rows = transposed(rows)
        extra = annotations(arguments.annotations, rows, say)
    rows = replace(
        rows, columns=rows.columns | {n: c for n, c in extra.items() if n not in rows.columns}
    )
    with naming(arguments.input):
        if rows.is_counts if arguments.counts is None else arguments.counts:
            return Prepared(rows, _counts(rows.matrix, say))
        return Prepared(rows, _filling(rows.matrix, is_table, arguments, say))


def report_gaps(filled: int, unplaced: int, say: Say) -> None:
    if filled:
        say(
            f"Filled the gaps of {filled:,} row(s) with column medians; {_GAPS} counts them. --missing skip does not."
        )
    if unplaced:
        say(f"Kept {unplaced:,} row(s) in the output without a place, for lack of values.")
