"""A radial basis network. Each unit is the mean of a few rows that lie together in data and map."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.compact.steps import TINY, product, row_sums, rows_at
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array

_NEAREST = 8  # units that have a say in a row's position
_SOFTNESS = 0.15  # a unit that is this share further than the nearest, squared, counts 1 / e
_HALF = 2.0**15


@dataclass(frozen=True)
class Network:
    means: Array  # whole numbers, a column for each unit
    steps: Array  # of those numbers, for each feature
    positions: Array  # of the units in the map
    region: float  # the distance in the map within which units support each other
    limits: Array  # beside each unit, the squared distance that gives a novelty of 1

    @functools.cached_property
    def _means(self) -> Array:
        return self.means.astype(float)

    @functools.cached_property
    def _norms(self) -> Array:
        return np.einsum("ij,ij,i->j", self._means, self._means, self.steps**2)

    @functools.cached_property
    def _squares(self) -> tuple[Any, Any]:
        """In two halves, so that their products are exact too."""
        return np.divmod(self._means**2, _HALF)

    def _nearest(self, x: Any, gaps: bool) -> tuple[Any, Any]:
        """Return the nearest units and their squared distances, in the features that are there."""
        norms: Any = self._norms
        if gaps:
            lacking, x = np.where(np.isnan(x), self.steps**2, 0.0), np.where(np.isnan(x), 0.0, x)
            norms = (
                norms
                - _HALF * product(lacking, self._squares[0])
                - product(lacking, self._squares[1])
            )
        scores = norms + product(x * (-2 * self.steps), self._means)
        count = min(_NEAREST, len(self.limits))
        if isinstance(scores, np.ndarray):
            units = np.sort(np.argpartition(scores, count - 1, axis=1)[:, :count])
            scores = np.take_along_axis(scores, units, 1)
        else:
            scores, units = scores.least(count)
        return units, np.maximum(scores + row_sums(x * x), TINY)

    def __call__(self, x: Any, gaps: bool) -> tuple[Any, Any]:
        """Return positions and novelty. `gaps` says whether `x` may hold NaN.

        A mean of the units could fall between clusters, so it is taken around the best supported.
        """
        units, squared = self._nearest(x, gaps)
        chances = np.exp(
            np.maximum(1.0 + squared / np.max(-squared, axis=1, keepdims=True), -50.0) / _SOFTNESS
        )
        places = rows_at(self.positions, units)
        offsets = (places[:, :, None] - places[:, None]) / self.region
        shared = np.exp(-0.5 * np.sum(offsets * offsets, axis=3)) * chances[:, None]
        support = np.sum(shared, axis=2) * np.sqrt(chances)
        is_best = np.where(support < np.max(support, axis=1, keepdims=True), 0.0, 1.0)
        is_best = np.where(np.cumsum(is_best, axis=1) < 1.5, is_best, 0.0)
        weights = np.sum(shared * is_best[:, :, None], axis=1)
        points = np.sum(places * weights[:, :, None], axis=1) / row_sums(weights)
        return points, np.sqrt(-np.max(-squared / rows_at(self.limits, units), axis=1))

    def entries(self) -> dict[str, Any]:
        names = "means", "steps", "positions", "region", "limits"
        return dict(
            zip(
                names,
                (self.means, self.steps, self.positions, self.region, self.limits),
                strict=True,
            )
        )

    @classmethod
    def read(cls, archive: Archive, n_features: int) -> "Network":
        dtype = np.int8 if archive.value("means", np.ndarray).dtype == np.int8 else np.int16
        means = archive.array("means", dtype, (n_features, None))
        positions = archive.array("positions", np.float32, (means.shape[1], None))
        if not positions.size:
            raise archive.damaged("its network has no units")
        return cls(
            means,
            archive.array("steps", np.float64, (n_features,), 0, 1e100),
            positions,
            archive.value("region", float, 1e-100),
            archive.array("limits", np.float32, (means.shape[1],), 1e-38),
        )
