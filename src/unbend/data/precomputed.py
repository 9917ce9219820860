"""`metric="precomputed"`: a row is its distances to the training rows, cut to the nearest few."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.metrics import Metric, check_finite
from unbend.data.space import BLOCK_VALUES, LARGEST, Space, unit_scale
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array
from unbend.runtime.lanes.top_k import NO_ROW
from unbend.runtime.threads import Workers

_SAMPLE, _NEAR = 255, 0.1  # rows, and the quantile of their distances that sets the unit
_ROUNDING = 0.01  # of that unit: what float32 tools leave of asymmetry, or of a distance of 0


def check_not_weights(matrix: sp.csr_array, fuzzy_too: bool = True) -> None:
    """Refuse a connectivity matrix, or a fuzzy graph: a sparse one that peaks at 1 in every row."""
    fuzzy_too &= 2 * matrix.nnz < matrix.shape[0] * matrix.shape[1]
    peaks = matrix.copy().max(axis=1).toarray() if fuzzy_too else matrix.data
    if matrix.nnz > 1 and np.allclose(peaks, 1):
        raise ValueError(
            "The given graph peaks at 1 in every row, as similarities or a connectivity matrix do. "
            "Give distances, for example from kneighbors_graph(..., mode='distance'). If these are "
            "distances, double them."
        )


def stored_entries(matrix: sp.csr_array) -> tuple[Array, Array]:
    """Return each row's columns and values, padded with -1 and infinity."""
    counts = np.diff(matrix.indptr)
    stored = np.arange(counts.max()) < counts[:, None]
    indices, distances = np.full(stored.shape, -1), np.full(stored.shape, np.inf)
    indices[stored], distances[stored] = matrix.indices, matrix.data
    return indices, distances


def nearest_distinct(indices: Array, distances: Array, count: int) -> tuple[Array, Array]:
    """Sort lists and cut them to `count`, with gaps and repeated indices turned into gaps."""

    def sorted_by(keys: Array) -> tuple[Array, Array]:
        order = np.argsort(keys, axis=1, kind="stable")
        return np.take_along_axis(indices, order, 1), np.take_along_axis(distances, order, 1)

    indices, distances = sorted_by(indices)
    distances[:, 1:][indices[:, 1:] == indices[:, :-1]] = np.inf
    distances[indices < 0] = np.inf
    indices, distances = (part[:, :count] for part in sorted_by(distances))
    return np.where(np.isinf(distances), -1, indices).astype(np.int32), np.ascontiguousarray(
        distances
    )


@dataclass(frozen=True)
class PrecomputedSpace(Space):
    """Rows are sorted lists of keys, as a scan makes them, viewed as int32."""

    kind = "given"
    width: int
    ignored: Array  # columns that repeat an earlier one

    @classmethod
    def fit(cls, X: Any, metric: Metric, n_others: int) -> "PrecomputedSpace":
        n = X.shape[0]
        if X.shape[1] != n:
            raise ValueError(f"Precomputed distances must be square, but have shape {X.shape}.")
        check_finite(X)
        sample = X.data if sp.issparse(X) else X[:: -(-n // _SAMPLE)]
        usual = float(np.quantile(sample[sample > 0], _NEAR)) if (sample > 0).any() else 1.0
        if len(rows := np.flatnonzero(X.diagonal() > _ROUNDING * usual)):
            raise ValueError(
                f"X puts row {rows[0]} at {X.diagonal()[rows[0]]:g} from itself, as similarities "
                "do. Give distances."
            )
        if sp.issparse(X):
            check_not_weights(X)
        else:
            step = max(1, BLOCK_VALUES // n)
            for lo in range(0, n, step):
                part, mirror = X[lo : lo + step].astype(float), X[:, lo : lo + step].T
                gaps = np.abs(part - mirror) / np.maximum(np.abs(part), usual)
                if gaps.max() > _ROUNDING and X.min() >= -_ROUNDING * usual:
                    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
                    raise ValueError(
                        f"X is not symmetric: row {lo + row}, column {column} differs from its "
                        "mirror. Give a directed graph as a sparse matrix."
                    )
        width = min(n, 2 * (n_others + 1))
        return cls(metric, n, unit_scale(usual), width, np.empty(0, np.int64))

    def ignoring_repeats(self, places: Array) -> "PrecomputedSpace":
        firsts = np.unique(places, return_index=True)[1]
        return replace(self, ignored=np.setdiff1d(np.arange(len(places)), firsts))

    def _rows(self, X: Any, workers: Workers, first_row: int) -> Array:
        check_finite(X, first_row)
        if X.min() * self.scale < -_ROUNDING:
            row, column = np.unravel_index(X.argmin(), X.shape)
            raise ValueError(
                f"X has a negative distance at row {first_row + row}, column {column}."
            )
        if sp.issparse(X):
            check_not_weights(X, fuzzy_too=False)
        lists = np.full((X.shape[0], self.width), NO_ROW)

        def task(lo: int, hi: int) -> None:
            if sp.issparse(X):
                indices, distances = stored_entries(X[lo:hi])
            else:
                indices, distances = np.arange(X.shape[1]), X[lo:hi].astype(float)
            lengths = np.clip(distances * self.scale, 0, LARGEST).astype(np.float32) + np.float32(0)
            keys = lengths.view(np.int32).astype(np.int64) << 32 | indices
            keys = np.where((indices < 0) | np.isin(indices, self.ignored), NO_ROW, keys)
            if keys.shape[1] > self.width:
                keys = np.partition(keys, self.width - 1, axis=1)[:, : self.width]
            lists[lo:hi, : keys.shape[1]] = np.sort(keys, axis=1)

        per_row = np.diff(X.indptr).max() if sp.issparse(X) else X.shape[1]
        workers.run(task, len(lists), max(1, BLOCK_VALUES // max(per_row, 1)))
        return lists.view(np.int32)

    def projection(self, rows: Array) -> None:
        return None

    def mixtures(self, shares: sp.csr_array, rows: Array) -> Array:
        raise ValueError("Precomputed distances do not lead back to any data.")

    def entries(self, rows: Array) -> dict[str, Any]:
        return {"space.width": self.width, "space.ignored": self.ignored, "rows": rows}

    @classmethod
    def read(
        cls, archive: Archive, metric: Metric, columns: int, scale: float
    ) -> tuple[Space, Any]:
        width = archive.value("space.width", int, 1, columns)
        ignored = archive.array("space.ignored", np.int64, (None,), 0, columns - 1)
        if archive.value("places", np.ndarray).size != columns:
            raise archive.damaged("places does not match the columns of the distances")
        rows = archive.array("rows", np.int32, (None, 2 * width))
        return cls(metric, columns, scale, width, ignored), rows
