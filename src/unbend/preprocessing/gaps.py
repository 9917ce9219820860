"""Fills each gap from the nearest training row that has a value there.

A median, or a mean over several rows, would make incomplete rows more like each other than like
the rest, and a map would draw them as a cluster.
"""

from dataclasses import dataclass

import numpy as np

from unbend.linalg.pca import project
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers

_USUAL, _FURTHEST = 0.9, 1e3  # offsets are measured by this quantile, and cut at so many times it
_OUTLYING = 3.0  # of those units; an offset counts up to here towards a column's spread


@dataclass(frozen=True)
class Donors:
    """Training rows in a form that ranks them by distance, in the columns that a row has."""

    values: Array  # as they were, with their own gaps
    centre: Array
    unit: float
    terms: Array  # the part of the squared distance that is linear in a row, then the constant

    @classmethod
    def of(cls, values: Array, encoded: Array, centre: Array) -> "Donors":
        """`encoded` are the same rows where distances are measured, and `centre` a typical one."""
        present, offsets = ~np.isnan(encoded), np.nan_to_num(encoded - centre)
        sizes = np.abs(offsets)
        unit = float(np.quantile(sizes, _USUAL, axis=0).max() or sizes.max() or 1)
        offsets = (offsets / unit).clip(-_FURTHEST, _FURTHEST)
        # A donor's own gap costs what a random value would, or the emptiest donor would win.
        spread = np.minimum(offsets**2, _OUTLYING**2).sum(axis=0) / present.sum(axis=0).clip(1)
        terms = np.hstack([-2 * offsets, np.where(present, offsets**2, spread)])
        return cls(values, centre, unit, np.ascontiguousarray(terms.T, np.float32))

    def fill(self, rows: Array, encoded: Array, workers: Workers) -> None:
        """Fill in place. Gaps stay in a row without values, and where no donor has the column."""
        offsets = np.nan_to_num((encoded - self.centre) / self.unit).clip(-_FURTHEST, _FURTHEST)
        factors = np.hstack([offsets, ~np.isnan(encoded)]).astype(np.float32)
        distances, lacking = project(factors, self.terms, workers), np.isnan(self.values.T)
        gaps = np.isnan(rows)
        gaps &= ~lacking.all(axis=1) & ~gaps.all(axis=1, keepdims=True)
        nearest = distances.argmin(axis=1)
        at = np.arange(len(rows))
        while len(at):
            taken = gaps[at] & ~lacking.T[nearest]
            rows[at] = np.where(taken, self.values[nearest], rows[at])
            gaps[at] &= ~taken
            at = np.flatnonzero(gaps.any(axis=1))
            nearest = np.where(lacking[gaps[at].argmax(axis=1)], np.inf, distances[at]).argmin(1)
