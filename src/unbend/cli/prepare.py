"""Reads a command's input, and prepares its features."""

import argparse
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.cli.files import Say, options_of
from unbend.data.metrics import ALIASES
from unbend.io.features import Choice, select, transposed
from unbend.io.joining import annotations
from unbend.io.read import naming, read
from unbend.io.rows import Rows, unnamed
from unbend.preprocessing.codecs import Preparation
from unbend.preprocessing.counts import COUNTS_PER_CELL, Counts, learn_counts
from unbend.preprocessing.table import TableEncoding, learn_encoding
from unbend.runtime.arrays import Array
from unbend.runtime.threads import start_workers
from unbend.runtime.warn import warn

GAPS = "missing_values"
_UNIT_METRICS = "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski"


@dataclass(frozen=True)
class Prepared:
    """A file's rows. Those that can be placed are `used`."""

    rows: Rows
    preparation: Preparation | None

    @property
    def allows_gaps(self) -> bool:
        return isinstance(self.preparation, TableEncoding) and not sp.issparse(self.rows.matrix)

    @property
    def are_genes(self) -> bool:
        return isinstance(self.preparation, Counts) or self.rows.genes is not None

    def gaps(self) -> Array:
        """Count each row's missing values. Without a way to fill them, a row may only lack all."""
        matrix = self.rows.matrix
        if self.allows_gaps:
            return np.isnan(matrix).sum(axis=1)
        if self.rows.source.columns and not sp.issparse(matrix):  # a table's column of vectors
            return np.isnan(matrix).all(axis=1) * matrix.shape[1]
        return np.zeros(len(self.rows), np.int64)

    def used(self, gaps: Array) -> Array | slice:
        skips = isinstance(self.preparation, TableEncoding) and self.preparation.skips_incomplete
        kept = gaps < (1 if skips else self.rows.matrix.shape[1])
        return slice(None) if kept.all() else np.flatnonzero(kept)

    def features(self, used: Array | slice, n_jobs: int | None = -1) -> Any:
        with start_workers(n_jobs) as workers:
            matrix = self.rows.matrix[used]
            return matrix if self.preparation is None else self.preparation(matrix, workers)

    def comparable(self, used: Array | slice, n_jobs: int | None = -1) -> tuple[Any, list[str]]:
        """Return features that a reader knows, such as the genes behind components, by name."""
        rows, preparation = (
            (self.rows.genes(), None) if self.rows.genes else (self.rows, self.preparation)
        )
        matrix = rows.matrix[used]
        names = rows.names or [unnamed(i) for i in range(matrix.shape[1])]
        if preparation is None:
            return matrix, names
        with start_workers(n_jobs) as workers:
            return preparation.comparable(matrix, workers), preparation.comparable_names(names)


def spread_out(values: Array, used: Array | slice, n: int) -> Array:
    """Give the rows that were not used NaN, or `None` among objects."""
    whole = np.full(
        (n, *values.shape[1:]), None if values.dtype == object else np.nan, values.dtype
    )
    whole[used] = values
    return whole


def _counts(rows: Rows, n_jobs: int | None, say: Say) -> Counts:
    if rows.levels:
        raise ValueError("Counts cannot be prepared together with categories.")
    with start_workers(n_jobs) as workers:
        counts = learn_counts(rows.matrix, workers)
    say(
        f"Prepared counts: {COUNTS_PER_CELL:,.0f} to a cell, log1p, {len(counts.genes):,} variable "
        f"genes scaled, {counts.axes.shape[1]} principal components. --no-counts maps them raw."
    )
    return counts


def _encoding(rows: Rows, is_table: bool, arguments: argparse.Namespace, say: Say) -> TableEncoding:
    scale, metric = arguments.scale, arguments.metric or "euclidean"
    if scale is None and not (is_table and ALIASES.get(metric, metric) in _UNIT_METRICS):
        scale = False
    encoding, sign = learn_encoding(rows.matrix, rows.names or [], rows.levels, scale)
    if sign:
        say(f"Kept the columns' own scales, since {sign}. --scale standardises them.")
    elif scale is not False and len(rows.levels) < encoding.n_features:
        say("Standardised the columns, so that no unit decides the map. --no-scale keeps them.")
    return replace(encoding, skips_incomplete=arguments.missing == "skip")


def load_input(
    arguments: argparse.Namespace, color: str | None, carried: list[str], say: Say
) -> Prepared:
    """Read the input, choose its features and learn their preparation."""
    options = options_of(arguments, say)
    whole = read(arguments.input, options)
    size = "" if whole.matrix is None else f" of {whole.matrix.shape[1]:,} features"
    say(f"Read {len(whole):,} rows{size}.")
    carry = [*arguments.carry, *(name for name in carried if name in whole.columns)]
    choice = Choice(arguments.columns, arguments.use, carry, arguments.categories, color)
    with naming(arguments.input):
        rows = select(whole, choice, options)
        rows = transposed(rows) if arguments.transpose else rows
    # A mapped column can be the key too, so the annotations meet all columns of the rows kept.
    keyed = rows if arguments.transpose else whole
    if len(keyed) > len(rows):
        keyed = whole.take(np.flatnonzero(np.isin(whole.numbers, rows.numbers)))
    extra = annotations(arguments.annotations, keyed, say)
    extra = {name: column for name, column in extra.items() if name not in keyed.columns}
    rows = replace(rows, columns=rows.columns | extra)
    if rows.source.is_normalised and options.part is None and arguments.counts is None:
        warn(
            "The file has no X_pca, so all genes of X count alike, and their noise blurs cell "
            "types. Run scanpy's PCA first, or give --counts if the file has a layer of counts."
        )
    is_table = whole.matrix is None and not arguments.transpose
    with naming(arguments.input):
        if rows.is_counts if arguments.counts is None else arguments.counts:
            return Prepared(rows, _counts(rows, getattr(arguments, "n_jobs", None), say))
        if is_table or arguments.scale or arguments.missing == "skip":
            return Prepared(rows, _encoding(rows, is_table, arguments, say))
    return Prepared(rows, None)


def report_gaps(filled: int, unplaced: int) -> None:
    if filled:
        warn(
            f"Filled gaps in {filled:,} row(s) from their nearest rows. See {GAPS}, and --missing."
        )
    if unplaced:
        warn(f"Kept {unplaced:,} row(s) in the output without a place, for lack of values.")
