"""Reads a command's input, and prepares its features."""

import argparse
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.cli.counts import learn_counts
from unbend.cli.files import Say, options_of
from unbend.cli.scaling import learn_filling
from unbend.estimators.preparation import (
    Filling,
    Preparation,
)
from unbend.io.features import Choice, select, transposed
from unbend.io.joining import annotations
from unbend.io.read import naming, read
from unbend.io.rows import Rows
from unbend.runtime.jit import Array
from unbend.runtime.threads import start_workers

GAPS = "missing_values"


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
            return Prepared(rows, learn_counts(rows.matrix, say))
        return Prepared(rows, learn_filling(rows, is_table, arguments, say))


def report_gaps(filled: int, unplaced: int, say: Say) -> None:
    if filled:
        say(f"Filled gaps in {filled:,} row(s) with column medians. See {GAPS}, and --missing.")
    if unplaced:
        say(f"Kept {unplaced:,} row(s) in the output without a place, for lack of values.")
