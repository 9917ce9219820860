"""Learns a table's medians, and whether its columns need standardising."""

import argparse
import re
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler

from unbend.cli.files import Say
from unbend.estimators.preparation import (
    Filling,
)
from unbend.io.rows import Rows
from unbend.neighbors.metrics import ALIASES
from unbend.runtime.jit import Array

_SAMPLE = 20_000  # rows that give medians and pick genes
_UNIT_METRICS = "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski"
_LIKE_RANGES = 2.5  # columns are alike if the widest is within this factor of the lower quartile
# Principal components fall in deviation, which so many columns would not do by chance, and gently.
_LEAST_COMPONENTS, _FALLING, _STEEPEST = 8, 1.15, 50
_TRIMMED, _LEAST_TRIMMED = 0.01, 10  # the share at each end that may be outliers; from so many rows


def sampled(matrix: Any) -> Any:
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


def learn_filling(
    rows: Rows, is_table: bool, arguments: argparse.Namespace, say: Say
) -> Filling | None:
    if not (is_table or arguments.scale or arguments.missing == "skip"):
        return None
    fills, ranges, deviations = _statistics(sampled(rows.matrix))
    scales, metric = arguments.scale, arguments.metric or "euclidean"
    if scales is None and is_table and ALIASES.get(metric, metric) in _UNIT_METRICS:
        scales = not (sign := _shared_unit(rows.names or [], ranges, deviations))
        if sign:
            say(f"Kept the columns' own scales, since {sign}. --scale standardises them.")
    if scales:
        say("Standardised the columns, so that no unit decides the map. --no-scale keeps them.")
    units = np.where(bool(scales) & (deviations > np.finfo(float).tiny), deviations, 1)
    return Filling(fills, units, arguments.missing == "skip")
