"""The door: the caller's numbers become centred, scaled float32 rows.

Euclidean distance between these rows orders pairs as the metric does, so no index knows of metrics.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.runtime.jit import Array, kernel, read_only
from unbend.runtime.lanes_memory import aligned
from unbend.runtime.threads import Workers
from unbend.runtime.warn import warn

METRICS = ("euclidean", "cosine")

_SAMPLE = 255  # rows that set the centre and the scale, neither of which need be precise
_TYPICAL = 0.75  # the quantile of the rows' extents that is scaled to about 1
LARGEST = 2.0**50  # in those units; beyond it, sums of squares could overflow float32
_ROOMY = 2.0**40  # where the widest value is put if it does not fit; new rows may be wider still
_BLOCK_VALUES = 1 << 19


@kernel
def _standardise(block: Array, centre: Array, scale: float, out: Array) -> int:
    """Write `(block - centre) * scale`. Return the first row that is out of range, or -1."""
    for row in range(len(block)):
        within = True
        for column in range(len(centre)):
            value = (block[row, column] - centre[column]) * scale
            within &= abs(value) <= LARGEST
            out[row, column] = np.float32(value) + np.float32(0)  # -0.0 becomes 0.0
        if not within:
            return row
    return -1


def _directions(block: Array) -> Array:
    """Scale rows to unit length. An extra column gives all-zero rows a direction of their own."""
    unit = np.zeros((len(block), block.shape[1] + 1))
    values = unit[:, :-1]
    values[:] = block
    with np.errstate(invalid="ignore"):
        if block.dtype == np.float64:  # only these can overflow or vanish when squared
            values *= np.ldexp(1.0, -np.frexp(np.abs(block).max(axis=1))[1].clip(-1000))[:, None]
        unit[:, -1] = ~values.any(axis=1)
        unit *= 1 / np.sqrt(np.einsum("ij,ij->i", unit, unit))[:, None]
    return unit


def coordinates_of(block: Array, metric: str) -> Array:
    block = np.ascontiguousarray(block, np.float32 if block.dtype == np.float32 else np.float64)
    return _directions(block) if metric == "cosine" else block


def _extents(X: Array, centre: Array) -> Array:
    return np.maximum(X.max(axis=0) - centre, centre - X.min(axis=0))


def _unit_scale(extent: float) -> float:
    return float(np.ldexp(1.0, -np.frexp(extent)[1].clip(-950)))


def too_wide(value: float, row: int, column: int) -> str:
    return (
        f"X spans more orders of magnitude than float32 resolves: it has {value:g} at row {row}, "
        f"column {column}, while other rows differ by vastly less. If that marks a missing value, "
        "drop or fill it in. Otherwise take logarithms, or map remote groups separately."
    )


class _TooFarError(ValueError):
    pass


@dataclass(frozen=True)
class Space:
    """Maps data to rows. A row's result depends on that row alone."""

    metric: str
    centre: Array
    scale: float  # a power of two, so that scaling rounds nothing

    @classmethod
    def fit(cls, X: Array, metric: str, workers: Workers) -> tuple["Space", Array]:
        """Return the space of `X`, and its rows."""
        space = cls._of_sample(X, metric)
        try:
            return space, space.rows(X, workers)
        except _TooFarError:  # most rows are nearly equal, or a few are remote: make room for those
            with np.errstate(over="ignore", invalid="ignore"):
                widest = 2.0 if metric == "cosine" else _extents(X, space.centre).max()
            if np.isfinite(widest):
                space = cls(metric, space.centre, _ROOMY * _unit_scale(widest))
            return space, space.rows(X, workers)

    @classmethod
    def _of_sample(cls, X: Array, metric: str) -> "Space":
        """Centre on medians and scale by a quantile, which outliers cannot move."""
        picks = np.linspace(0, len(X) - 1, min(len(X), _SAMPLE)).astype(int)
        sample = np.nan_to_num(coordinates_of(X[picks], metric).astype(np.float64))
        centre = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2].copy()
        with np.errstate(over="ignore", invalid="ignore"):
            extents = np.abs(sample - centre).max(axis=1)
            if not extents.any() and metric == "euclidean":  # the sample met one row only
                extents = _extents(X, centre)
        extents = extents[(extents > 0) & np.isfinite(extents)]
        typical = np.quantile(extents, _TYPICAL, method="lower") if len(extents) else 1.0
        return cls(metric, centre, _unit_scale(typical))

    @property
    def n_features(self) -> int:
        return len(self.centre) - (self.metric == "cosine")

    def rows(self, X: Array, workers: Workers, first_row: int = 0) -> Array:
        """Return a fresh array of rows, or raise `ValueError` at the first value that is unfit."""
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} columns, but the index has {self.n_features}.")
        rows = aligned((len(X), len(self.centre)), np.float32)
        centre, unfit = read_only(self.centre), []

        def task(lo: int, hi: int) -> None:
            block = read_only(coordinates_of(X[lo:hi], self.metric))
            if (row := _standardise(block, centre, self.scale, rows[lo:hi])) >= 0:
                unfit.append(lo + row)

        workers.run(task, len(X), max(1, _BLOCK_VALUES // X.shape[1]))
        if unfit:
            raise self._refusal(X[min(unfit)], first_row + min(unfit))
        if self.metric == "cosine":
            zeros = np.flatnonzero(rows[:, -1] > (0.5 - self.centre[-1]) * self.scale)
            if len(zeros):
                warn(
                    f"X has {len(zeros)} all-zero row(s), first at row {first_row + zeros[0]}. "
                    "They have no direction, so they count as equal, at cosine distance 1 from "
                    "all other rows."
                )
        return rows

    def _refusal(self, values: Array, row: int) -> ValueError:
        values = values.astype(np.float64)
        if not (finite := np.isfinite(values)).all():
            column = int(finite.argmin())
            kind = "NaN" if np.isnan(values[column]) else "infinity"
            return ValueError(
                f"X contains {kind} at row {row}, column {column}. Drop or fill in such values."
            )
        with np.errstate(over="ignore"):
            column = int(np.abs(values - self.centre[: len(values)]).argmax())
        return _TooFarError(too_wide(values[column], row, column))

    def lengths(self, squared: Array) -> Array:
        """Turn squared distances between rows into the metric's distances, times a constant."""
        return squared if self.metric == "cosine" else np.sqrt(squared)

    def distances(self, lengths: Array) -> Any:
        """Remove that constant, in float64."""
        scaled = lengths.astype(np.float64) / self.scale
        return scaled / (2 * self.scale) if self.metric == "cosine" else scaled
