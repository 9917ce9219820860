"""Sketches: short copies of wide rows, a byte for each axis, that are quick to compare."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.data.space import LARGEST
from unbend.index.scans.sketches import SHORT_NORM, terms_of
from unbend.linalg.pca import leading_axes, project
from unbend.linalg.portable import orthonormal
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.lanes.vector import WIDTH
from unbend.runtime.seeds import noise
from unbend.runtime.threads import Workers, block_rows

_LEVELS = 63  # either side of 0, so that a difference still fits a byte
_UNCLIPPED = 0.9995  # the share of values that must fit those levels
_NEARLY_ALL, _MARGIN, _COARSEST = 0.99, 1.03, 6.0  # of the rows; for rounding; times the step
_MOST_BYTES = 100_000  # beyond this, a sum of squares could overflow 32 bits
_LEAST_COLUMNS = 32  # narrower rows scan so fast that keeping the lists takes the time
LONGEST_SHORTLIST = 6  # times the neighbours wanted
_SAMPLE, _ITERATIONS = 2000, 3

_KEPT_VARIANCE = 0.935  # what a projection must keep for short shortlists to do
_LEAST_SHRINK, _MOST_AXES = 4, 512  # a projection that keeps more columns does not pay
_AXES_STEP = 2 * WIDTH


def coordinates(rows: Array) -> Array:
    """View rows or sketches with one number to an axis."""
    return rows.view(np.int8) if rows.dtype == np.int32 else rows


@dataclass(frozen=True)
class Sketcher:
    step: float  # the size of one level, in the units of the rows
    axes: Array | None  # to project on first

    @classmethod
    def candidates(
        cls, rows: Array, rng: np.random.Generator, workers: Workers
    ) -> Iterator["Sketcher"]:
        """Yield sketchers, the shortest first. Narrow rows gain from none."""
        if _LEAST_COLUMNS <= rows.shape[1] <= _MOST_BYTES:
            sample = rows[rng.choice(len(rows), min(len(rows), _SAMPLE), replace=False)]
            axes = _projection(sample, rng, workers)
            kinds = [None] if axes is None else [axes, None]
            yield from filter(None, (cls._of(sample, kind, workers) for kind in kinds))

    @classmethod
    def _of(cls, sample: Array, axes: Array | None, workers: Workers) -> "Sketcher | None":
        values = sample if axes is None else project(sample, axes, workers)
        step = float(np.quantile(np.abs(values[: _SAMPLE // 4]), _UNCLIPPED)) / _LEVELS
        # Shorter sketches are multiplied in 16 bits, twice as fast. Their levels must stay fine.
        lengths = np.sqrt(np.square(values, dtype=float).sum(axis=1))
        short = float(np.quantile(lengths, _NEARLY_ALL)) / SHORT_NORM**0.5 * _MARGIN
        step = short if step < short < _COARSEST * step else step
        return cls(step, axes) if step > np.finfo(np.float32).tiny else None

    def __call__(self, rows: Array, workers: Workers) -> Array:
        """Return int32 rows of four bytes to a value."""
        columns = rows.shape[1] if self.axes is None else self.axes.shape[1]
        sketches = aligned((len(rows), -(-columns // 4)), np.int32)

        def task(lo: int, hi: int) -> None:
            values = rows[lo:hi] if self.axes is None else project(rows[lo:hi], self.axes, workers)
            levels = np.clip(values, -_LEVELS * self.step, _LEVELS * self.step)
            levels /= np.float32(self.step)
            sketches.view(np.int8)[lo:hi, :columns] = np.rint(levels, out=levels)

        workers.run(task, len(rows), block_rows(4096 * columns))
        return sketches


def _projection(sample: Array, rng: np.random.Generator, workers: Workers) -> Array | None:
    """Return axes that keep most of the variance in a fraction of the columns, if any do."""
    most = min(sample.shape[1] // _LEAST_SHRINK, _MOST_AXES, len(sample) - 1)
    if not (steps := most // _AXES_STEP):
        return None
    before = 0.0
    for axes, share in leading_axes(sample, _AXES_STEP, _ITERATIONS, rng, workers):
        if share >= _KEPT_VARIANCE:
            # A random turn evens out the variance of the axes, so that one step size suits all.
            return project(axes, orthonormal(noise(rng, axes.shape[1:] * 2)), workers).copy()
        if share + (steps := steps - 1) * (share - before) < _KEPT_VARIANCE:  # later axes hold less
            break
        before = share
    return None


@dataclass(frozen=True)
class Sketched:
    """Sketches that shortlist for the rows."""

    sketcher: Sketcher
    sketches: Array
    shortlist_ratio: float = 1.0  # sketches kept, for each row wanted
    fidelity: float = 1.0  # the usual ratio of a squared distance in sketches to the true one
    faint: float = 0.0  # a ratio below which the sketch has lost what sets the row apart

    @functools.cached_property
    def terms(self) -> Array:
        """For the scan. The sketches must have their final order."""
        return terms_of(self.sketches)

    def entries(self) -> dict[str, Any]:
        return {
            "sketch.rows": self.sketches,
            "sketch.step": self.sketcher.step,
            "sketch.shortlist_ratio": self.shortlist_ratio,
            "sketch.fidelity": self.fidelity,
            "sketch.faint": self.faint,
        } | ({} if self.sketcher.axes is None else {"sketch.axes": self.sketcher.axes})

    @classmethod
    def read(cls, archive: Archive, rows: Array) -> "Sketched":
        axes, columns = None, rows.shape[1]
        if "sketch.axes" in archive:
            axes = archive.array("sketch.axes", np.float32, (columns, None), -2, 2)
            if not (columns := axes.shape[1]) or columns % WIDTH:
                raise archive.damaged(f"sketch.axes does not hold a multiple of {WIDTH} axes")
        step = archive.value("sketch.step", float, float(np.finfo(np.float32).tiny), LARGEST)
        return cls(
            Sketcher(step, axes),
            archive.array("sketch.rows", np.int32, (len(rows), -(-columns // 4))),
            archive.value("sketch.shortlist_ratio", float, 1, LONGEST_SHORTLIST),
            archive.value("sketch.fidelity", float, 0),
            archive.value("sketch.faint", float, 0),
        )
