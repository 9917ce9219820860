"""The caller's numbers become rows for an index. A row's result depends on it alone."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from unbend.data.device_rows import DeviceRows, kept_on_device
from unbend.data.measures import Measure
from unbend.data.metrics import DIRECTIONAL, Metric, check_finite
from unbend.data.sample import dense
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array, aligned, read_only
from unbend.runtime.jit import kernel
from unbend.runtime.threads import Workers
from unbend.runtime.warn import warn

_SAMPLE = 255  # rows that set the centre and the scale, neither of which need be precise
_TYPICAL = 0.75  # the quantile of the rows' extents that is scaled to about 1
LARGEST = 2.0**50  # in those units; beyond it, sums of squares could overflow float32
ROOMY = 2.0**40  # where the widest value is put if it does not fit; new rows may be wider still
_LEAST_ANGLE = 2.0**-40  # on a unit sphere, less is the rounding of equal directions
BLOCK_VALUES = 1 << 19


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


def unit_scale(extent: float) -> float:
    """Return the power of two that brings an extent to about 1."""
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
class Space(ABC):
    """How rows are stored under a metric."""

    kind: ClassVar[str]  # its name in a model file

    metric: Metric
    n_features: int
    scale: float  # a power of two, so that scaling rounds nothing

    @abstractmethod
    def _rows(self, X: Any, workers: Workers, first_row: int) -> Any: ...

    def rows(self, X: Any, workers: Workers, first_row: int = 0) -> Any:
        """Return fresh rows for dense or sparse `X`, or raise `ValueError` at an unfit value."""
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} columns, but the index has {self.n_features}.")
        return self._rows(kept_on_device(X, self.metric.name), workers, first_row)

    @abstractmethod
    def projection(self, rows: Any) -> Array | None:
        """Return dense points whose straight distances roughly follow the metric's, for a start."""

    @abstractmethod
    def mixtures(self, shares: sp.csr_array, rows: Any) -> Array:
        """Return weighted means of rows, as dense data."""

    @abstractmethod
    def entries(self, rows: Any) -> dict[str, Any]:
        """Return the rows, and this kind's own fields, as entries of a model file."""

    @classmethod
    @abstractmethod
    def read(
        cls, archive: Archive, metric: Metric, columns: int, scale: float
    ) -> tuple["Space", Any]:
        """Check and return the space and the rows that `entries` wrote."""

    @property
    def measure(self) -> Measure:
        return self.metric.measure(self.n_features)

    def lengths(self, measured: Array) -> Array:
        return self.metric.lengths(measured, self.scale)

    def distances(self, lengths: Array) -> Array:
        return self.metric.distances(lengths, self.scale)

    def _warn_of_blanks(self, blanks: Array, first_row: int) -> None:
        if len(blanks):
            kind = "constant" if self.metric.name == "correlation" else "all-zero"
            warn(
                f"X has {len(blanks)} {kind} row(s), first at row {first_row + blanks[0]}. They "
                f"count as equal, at {self.metric.name} distance 1 from all other rows."
            )

    def _data_from(self, coordinates: Array) -> Array:
        """Undo the metric's change of coordinates, as far as it can be undone."""
        if not self.metric.plain and self.metric.name != "cosine":
            raise ValueError(
                f"The rows kept under {self.metric.name} do not lead back to the data."
            )
        if self.metric.codes is not None and len(self.metric.codes):
            raise ValueError("Under hamming only whole numbers below 2**24 lead back to the data.")
        return coordinates[:, : self.n_features]


@dataclass(frozen=True)
class DenseSpace(Space):
    """Rows of float32, centred and scaled where the metric allows."""

    kind = "dense"
    centre: Array

    @classmethod
    def fit(cls, X: Any, metric: Metric, workers: Workers) -> tuple["DenseSpace", Array]:
        """Centre on medians and scale by a quantile, which outliers cannot move."""
        n, columns = X.shape
        if not metric.scalable:
            space = cls(metric, columns, 1.0, np.zeros(columns))
            return space, space.rows(X, workers)
        picks = np.linspace(0, n - 1, min(n, _SAMPLE)).astype(int)
        sample = np.nan_to_num(metric.coordinates(X[picks]).astype(np.float64))
        centre = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2].copy()

        def extents(coordinates: Array) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                found = np.abs(coordinates - centre).max(axis=1)
            return found[(found > 0) & np.isfinite(found)]

        def widest() -> float:
            step = max(1, BLOCK_VALUES // columns)
            blocks = (metric.coordinates(X[lo : lo + step]) for lo in range(0, n, step))
            return (
                max(extents(block).max(initial=0) for block in blocks)
                or np.abs(centre).max()
                or 1.0
            )

        sampled = extents(sample)
        typical = np.quantile(sampled, _TYPICAL, method="lower") if len(sampled) else widest()
        if metric.name in (*DIRECTIONAL, "haversine"):
            typical = max(typical, _LEAST_ANGLE)
        space = cls(metric, columns, unit_scale(typical), centre)
        try:
            return space, space.rows(X, workers)
        except _TooFarError:  # most rows are nearly equal, or a few are remote: make room for those
            space = cls(metric, columns, ROOMY * unit_scale(widest()), centre)
            return space, space.rows(X, workers)

    def _standardised(self, X: Any, workers: Workers) -> tuple[Any, Any]:
        """Return the rows, and some that are out of range, the first of all among them."""
        if isinstance(X, DeviceRows):
            return X.standardised(self.metric.name, self.centre, self.scale, LARGEST)
        rows = aligned((X.shape[0], len(self.centre)), np.float32)
        centre, unfit = read_only(self.centre), []

        def task(lo: int, hi: int) -> None:
            block = read_only(self.metric.coordinates(X[lo:hi]))
            if (row := _standardise(block, centre, self.scale, rows[lo:hi])) >= 0:
                unfit.append(lo + row)

        workers.run(task, len(rows), max(1, BLOCK_VALUES // X.shape[1]))
        return rows, unfit

    def _rows(self, X: Any, workers: Workers, first_row: int) -> Array:
        (rows, unfit), centre = self._standardised(X, workers), self.centre
        if len(unfit):
            row, values = first_row + min(unfit), dense(X[min(unfit) : min(unfit) + 1])
            check_finite(values, row)
            with np.errstate(over="ignore"):
                offsets = np.abs(self.metric.coordinates(values) - centre)
            column = int(offsets[0, : X.shape[1]].argmax())
            raise _TooFarError(too_wide(values[0, column], row, column))
        if self.metric.name in DIRECTIONAL:
            blanks = np.flatnonzero(np.asarray(rows[:, -1]) > (0.5 - centre[-1]) * self.scale)
            self._warn_of_blanks(blanks, first_row)
        return rows

    def projection(self, rows: Array) -> Array:
        return np.asarray(rows)

    def mixtures(self, shares: sp.csr_array, rows: Array) -> Array:
        return self._data_from((shares @ np.asarray(rows)).astype(float) / self.scale + self.centre)

    def entries(self, rows: Array) -> dict[str, Any]:
        return {"space.centre": self.centre, "rows": np.asarray(rows)}

    @classmethod
    def read(
        cls, archive: Archive, metric: Metric, columns: int, scale: float
    ) -> tuple[Space, Any]:
        centre = archive.array("space.centre", np.float64, (metric.width(columns),))
        rows = archive.array("rows", np.float32, (None, len(centre)), -LARGEST, LARGEST)
        return cls(metric, columns, scale, centre), rows
