"""Measures a table's columns, and judges whether they already share a unit."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from unbend.runtime.arrays import Array

_LIKE_RANGES = 2.5  # columns are alike if the widest is within this factor of the narrowest
_LEAST_PIXELS = 32
# Principal components are centred, and fall in deviation, which so many would not do by chance.
_LEAST_COMPONENTS, _FALLING, _OFF_CENTRE = 8, 1.15, 0.25
_TRIMMED, _LEAST_TRIMMED = 0.01, 10  # the share at each end that may be outliers; from so many rows


class Spreads(NamedTuple):
    """Of each column, with its extremes pulled in."""

    medians: Array
    means: Array
    lows: Array
    ranges: Array
    deviations: Array


def spreads_of(sample: Any) -> Spreads:
    if sp.issparse(sample):
        means, squares = (np.ravel(sample.astype(float).power(p).mean(axis=0)) for p in (1, 2))
        deviations, zeros = np.sqrt(np.maximum(squares - means**2, 0)), np.zeros_like(means)
        return Spreads(zeros, means, zeros, deviations, deviations)
    ordered = np.sort(sample.T, axis=1).astype(float) / 2  # NaN goes last; halves cannot overflow
    counts, columns = np.maximum((~np.isnan(ordered)).sum(axis=1), 1), np.arange(len(ordered))
    last = counts - 1
    trim = np.where(last < _LEAST_TRIMMED, 0, np.ceil(_TRIMMED * last).astype(int))
    trim[ordered[columns, trim] == ordered[columns, last - trim]] = 0  # a rare value is the signal
    low, middle, high = (
        np.nan_to_num(ordered[columns, at]) for at in (trim, last // 2, last - trim)
    )
    widths = high - low
    shares = np.nan_to_num((ordered.T.clip(low, high) - middle) / np.where(widths > 0, widths, 1))
    shift = shares.sum(axis=0) / counts
    deviations = np.sqrt(np.maximum((shares**2).sum(axis=0) / counts - shift**2, 0)) * widths
    return Spreads(2 * middle, 2 * (middle + shift * widths), 2 * low, widths, 2 * deviations)


def shared_unit(names: Sequence[str], spreads: Spreads) -> str | None:
    """Return the sign, if there is one, that all of the columns are comparable as they are."""
    medians, means, lows, ranges, deviations = spreads
    narrow = (ranges > 0) & (ranges < ranges.max(initial=0) / _LIKE_RANGES)
    if not narrow.any():
        return "their ranges are alike"
    # The pixels at an image's rim are narrow only because they are nearly always blank.
    one_series = len({re.sub(r"\d+", "", name) for name in names}) <= 1
    rest_on_floor = (medians[narrow] == lows.min()).all() and narrow.mean() < 0.5
    if len(ranges) >= _LEAST_PIXELS and one_series and rest_on_floor:
        return "they look like pixels"
    named = names and all(re.fullmatch(r"(?i)(x_)?pca?[ _.]?\d+", name) for name in names)
    falling = len(ranges) >= _LEAST_COMPONENTS and all(deviations[1:] / _FALLING <= deviations[:-1])
    if named or (falling and one_series and all(np.abs(means) <= _OFF_CENTRE * deviations)):
        return "they look like principal components"
    return None
