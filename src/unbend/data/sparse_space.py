"""Rows that are stored sparse, or packed into bits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.codes import encoded
from unbend.data.measures import BitOverlap, Measure, UnequalBits
from unbend.data.metrics import BINARY, DIRECTIONAL, Metric, check_finite, roots_of
from unbend.data.space import BLOCK_VALUES, LARGEST, ROOMY, Space, too_wide, unit_scale
from unbend.data.sparse_rows import SparseRows, matrix_entries, matrix_from
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.seeds import mix
from unbend.runtime.threads import Workers

# One marks rows without a direction. One holds a row's mean, which correlation takes out again.
EXTRA_COLUMNS = 2
_NEARLY_FULL, _SAMPLE = 0.75, 255
_PROJECTED_COLUMNS = 128  # of a random projection: distances come out within about 10%


def zeros_and_ones(X: Any) -> bool:
    values = X.data if sp.issparse(X) else X
    return bool(((values == 0) | (values == 1)).all())


def _projection(matrix: sp.csr_array) -> Array:
    bits = mix(0, np.arange(1, matrix.shape[1] + 1))
    signs = np.where(bits >> np.uint64(63), np.float32(1), np.float32(-1))
    buckets = (bits % np.uint64(_PROJECTED_COLUMNS)).astype(np.int32)
    projected = signs[matrix.indices] * matrix.data, buckets[matrix.indices], matrix.indptr
    return sp.csr_array(projected, (matrix.shape[0], _PROJECTED_COLUMNS)).toarray()


@dataclass(frozen=True)
class SparseSpace(Space):
    """Rows that stay sparse. Columns that are nearly full are centred, as dense ones are."""

    kind = "sparse"
    centred: Array  # their numbers
    centre: Array

    @classmethod
    def fit(cls, X: sp.csr_array, metric: Metric) -> "SparseSpace":
        space = cls(metric, X.shape[1], 1.0, np.empty(0, np.int64), np.empty(0))
        if not metric.scalable or metric.name in DIRECTIONAL:
            return space
        matrix = space.weighted(X, 0)
        full = np.flatnonzero(np.bincount(matrix.indices) > _NEARLY_FULL * X.shape[0])
        sample = matrix[:: -(-X.shape[0] // _SAMPLE)][:, full].toarray()
        space = replace(space, centred=full, centre=np.sort(sample, axis=0)[len(sample) // 2])
        if not (sizes := np.abs(space.weighted(X, 0).data)).size:  # all rows are equal
            return replace(space, scale=unit_scale(np.abs(space.centre).max(initial=0)))
        return replace(
            space, scale=min(unit_scale(np.median(sizes)), ROOMY * unit_scale(sizes.max()))
        )

    def weighted(self, X: Any, first_row: int) -> sp.csr_array:
        if (codes := self.metric.codes) is not None and sp.issparse(X):
            X = sp.csr_array((encoded(X.data, codes), X.indices, X.indptr), X.shape)
        elif codes is not None:
            X = encoded(X, codes)
        matrix = sp.csr_array(X if sp.issparse(X) else X.astype(float), dtype=float, copy=True)
        check_finite(matrix, first_row)
        if self.metric.weights is not None:
            matrix.data *= self.metric.weights[matrix.indices]
        if count := len(self.centred):
            n = matrix.shape[0]
            shifts = np.tile(self.centre, n), np.tile(self.centred, n), np.arange(n + 1) * count
            matrix = matrix - sp.csr_array(shifts, matrix.shape)
        matrix.eliminate_zeros()
        return matrix

    def _directions(self, matrix: sp.csr_array, extra: Array) -> None:
        """Scale rows to unit length in place, and fill in the extra columns."""
        owners = np.repeat(np.arange(len(extra)), np.diff(matrix.indptr))
        values = roots_of(matrix.data) if self.metric.name == "hellinger" else matrix.data
        values = (
            values
            / abs(sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape))
            .max(axis=1)
            .toarray()
            .ravel()[owners]
        )
        squares = np.bincount(owners, values**2, len(extra))
        if self.metric.name == "correlation":
            extra[:, 1] = np.bincount(owners, values, len(extra)) / self.n_features**0.5
        remaining = squares - extra[:, 1] ** 2
        blank = remaining <= 1e-12 * squares
        factors = ~blank / np.sqrt(np.where(blank, 1, remaining))
        matrix.data, extra[:, 0], extra[:, 1] = (
            values * factors[owners],
            blank,
            extra[:, 1] * factors,
        )

    def _rows(self, X: Any, workers: Workers, first_row: int) -> SparseRows:
        matrix, extra = self.weighted(X, first_row), np.zeros((X.shape[0], EXTRA_COLUMNS))
        if self.metric.name in BINARY:
            matrix.data[:] = 1
        elif self.metric.name in DIRECTIONAL:
            self._directions(matrix, extra)
            self._warn_of_blanks(np.flatnonzero(extra[:, 0]), first_row)
        if len(beyond := np.flatnonzero(np.abs(matrix.data) > LARGEST / self.scale)):
            row = int(np.searchsorted(matrix.indptr, beyond[0], "right")) - 1
            raise ValueError(
                too_wide(matrix.data[beyond[0]], first_row + row, matrix.indices[beyond[0]])
            )
        matrix = sp.hstack([matrix * self.scale, sp.csr_array(extra)], format="csr").astype(
            np.float32
        )
        matrix.eliminate_zeros()
        return SparseRows(matrix)

    def projection(self, rows: SparseRows) -> Array:
        return _projection(rows.matrix)

    def mixtures(self, shares: sp.csr_array, rows: SparseRows) -> Array:
        means = (shares @ rows.matrix).toarray().astype(float) / self.scale
        means[:, self.centred] += self.centre
        return self._data_from(means)

    def entries(self, rows: SparseRows) -> dict[str, Any]:
        own = {"space.centred": self.centred, "space.centre": self.centre}
        return own | matrix_entries("rows", rows.matrix)

    @classmethod
    def read(
        cls, archive: Archive, metric: Metric, columns: int, scale: float
    ) -> tuple[Space, Any]:
        centred = archive.array("space.centred", np.int64, (None,), 0, columns - 1)
        centre = archive.array("space.centre", np.float64, centred.shape)
        rows = SparseRows(matrix_from(archive, "rows", columns + EXTRA_COLUMNS))
        return cls(metric, columns, scale, centred, centre), rows


@dataclass(frozen=True)
class BitSpace(Space):
    """Rows of int32, a bit for each column. Any value but 0 sets it."""

    kind = "bits"

    @property
    def measure(self) -> Measure:
        return BitOverlap() if self.metric.name in BINARY else UnequalBits(float(self.n_features))

    def _rows(self, X: Any, workers: Workers, first_row: int) -> Array:
        check_finite(X, first_row)
        if self.metric.name == "hamming" and not zeros_and_ones(X):
            raise ValueError(
                "The training rows held only zeros and ones, but X holds other values."
            )
        rows = aligned((X.shape[0], -(-self.n_features // 32)), np.int32)

        def task(lo: int, hi: int) -> None:
            ones = X[lo:hi] != 0
            packed = np.packbits(ones.toarray() if sp.issparse(ones) else ones, axis=1)
            rows.view(np.uint8)[lo:hi, : packed.shape[1]] = packed

        workers.run(task, len(rows), max(1, 4 * BLOCK_VALUES // self.n_features))
        return rows

    def _unpacked(self, rows: Array) -> sp.csr_array:
        step = max(1, 4 * BLOCK_VALUES // self.n_features)
        blocks = (rows[lo : lo + step].view(np.uint8) for lo in range(0, len(rows), step))
        ones = (np.unpackbits(block, axis=1, count=self.n_features).view(bool) for block in blocks)
        return sp.vstack([sp.csr_array(block) for block in ones], format="csr").astype(np.float32)

    def projection(self, rows: Array) -> Array:
        return _projection(self._unpacked(rows))

    def mixtures(self, shares: sp.csr_array, rows: Array) -> Array:
        return (shares @ self._unpacked(rows)).toarray().astype(float)

    def entries(self, rows: Array) -> dict[str, Any]:
        return {"rows": rows}

    @classmethod
    def read(
        cls, archive: Archive, metric: Metric, columns: int, scale: float
    ) -> tuple[Space, Any]:
        return cls(metric, columns, scale), archive.array(
            "rows", np.int32, (None, -(-columns // 32))
        )
