"""Learns how to prepare a file's features, and says what it does."""

import argparse
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler

from unbend.cli.files import Say, options_of
from unbend.estimators.preparation import (
    COUNTS_PER_CELL,
    LARGEST_SCORE,
    Counts,
    Filling,
    Preparation,
    check_counts,
)
from unbend.io.features import Choice, select, transposed
from unbend.io.joining import annotations
from unbend.io.read import naming, read
from unbend.io.rows import Rows
from unbend.neighbors.metrics import ALIASES
from unbend.runtime.extras import require
from unbend.runtime.jit import Array
from unbend.runtime.threads import start_workers

_SAMPLE = 20_000  # rows that give medians and pick genes
_UNIT_METRICS = "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski"
_LIKE_RANGES = 2.5  # columns are alike if the widest is within this factor of the lower quartile
# Principal components fall in deviation, which so many columns would not do by chance, and gently.
_LEAST_COMPONENTS, _FALLING, _STEEPEST = 8, 1.15, 50
_TRIMMED, _LEAST_TRIMMED = 0.01, 10  # the share at each end that may be outliers; from so many rows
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


def _shared_unit(names: list[str], ranges: Array, deviations: Array) -> str | None:
    """Return the sign, if there is one, that the columns are already comparable."""
    ranges = ranges[ranges > 0]
    if not len(ranges) or ranges.max() <= _LIKE_RANGES * np.quantile(ranges, 0.25, method="lower"):
        return "their ranges are alike"
    falling = (
        len(deviations) >= _LEAST_COMPONENTS
        and (deviations[1:] <= _FALLING * deviations[:-1]).all()
    )
    named = all(re.fullmatch(r"(?i)(x_)?pca?[ _.]?\d+", name) for name in names)
    if named or (falling and deviations[0] <= _STEEPEST * deviations[-1]):
        return "they look like principal components"
    return None


def _statistics(sample: Any) -> tuple[Array, Array, Array]:
    """Return each column's median, range and deviation, with its extremes pulled in."""
    if sp.issparse(sample):
        deviations = np.sqrt(StandardScaler(with_mean=False).fit(sample).var_)
        return np.zeros_like(deviations), deviations, deviations
    ordered = np.sort(sample.T, axis=1).astype(float) / 2  # NaN goes last; halves cannot overflow
    last, columns = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0), np.arange(len(ordered))
    trim = np.where(last < _LEAST_TRIMMED, 0, np.ceil(_TRIMMED * last).astype(int))
    trim[ordered[columns, trim] == ordered[columns, last - trim]] = 0  # a rare value is the signal
    low, middle, high = (
        np.nan_to_num(ordered[columns, at])[:, None] for at in (trim, last // 2, last - trim)
    )
    shares = np.nan_to_num((ordered.clip(low, high) - middle) / np.where(high > low, high - low, 1))
    return 2 * middle[:, 0], (high - low)[:, 0], 2 * shares.std(axis=1) * (high - low)[:, 0]


def _filling(rows: Rows, is_table: bool, arguments: argparse.Namespace, say: Say) -> Filling | None:
    if not (is_table or arguments.scale or arguments.missing == "skip"):
        return None
    fills, ranges, deviations = _statistics(_sample(rows.matrix))
    scales, metric = arguments.scale, arguments.metric or "euclidean"
    if scales is None and is_table and ALIASES.get(metric, metric) in _UNIT_METRICS:
        scales = not (sign := _shared_unit(rows.names or [], ranges, deviations))
        if sign:
            say(f"Kept the columns' own scales, since {sign}. --scale standardises them.")
    if scales:
        say("Standardised the columns, so that no unit decides the map. --no-scale keeps them.")
    units = np.where(bool(scales) & (deviations > np.finfo(float).tiny), deviations, 1)
    return Filling(fills, units, arguments.missing == "skip")


def _counts(matrix: Any, say: Say) -> Counts:
    require("scanpy", "anndata", "Preparing counts (which --no-counts turns off)")
    with warnings.catch_warnings(), start_workers(1):  # which holds BLAS at one thread
        warnings.simplefilter("ignore")  # of empty cells and of making sparse data dense
        import scanpy as sc

        cells = sc.AnnData(sp.csr_matrix(_sample(matrix).astype(np.float32)))
        check_counts(cells.X)
        whole = not (cells.X.data % 1).any()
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
    return Counts(matrix.shape[1], genes, means, deviations, centre, axes, whole)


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
        return Prepared(rows, _filling(rows, is_table, arguments, say))


def report_gaps(filled: int, unplaced: int, say: Say) -> None:
    if filled:
        say(f"Filled gaps in {filled:,} row(s) with column medians. See {_GAPS}, and --missing.")
    if unplaced:
        say(f"Kept {unplaced:,} row(s) in the output without a place, for lack of values.")
