"""Checks on the shapes and types of the caller's arrays."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.device_rows import DeviceRows, is_tensor
from unbend.data.sample import dense
from unbend.runtime.arrays import Array

LARGEST_COORDINATE = 1e30  # of a map, well inside float32
MOST_COMPONENTS = 256  # kernels are unrolled over the components, so compile time grows with them


def _is_sparse_frame(X: Any) -> bool:
    is_sparse = hasattr(X, "columns") and hasattr(X, "sparse") and len(X.columns)
    return bool(is_sparse) and all(dtype.fill_value in {0} for dtype in X.dtypes)


def with_plain_gaps(X: Any) -> Any:
    """Refuse a frame's dates, and turn every kind of missing value into NaN."""
    kinds = [str(dtype).lower() for dtype in X.dtypes] if hasattr(X, "columns") else []
    for column, kind in enumerate(kinds):
        if kind.startswith(("date", "time", "duration")):
            raise ValueError(f"Column {X.columns[column]!r} holds {kind}. Convert it to numbers.")
    if kinds and hasattr(X, "isna") and not _is_sparse_frame(X):
        X = X.copy(deep=False)
        for column, dtype in enumerate(X.dtypes):
            if not isinstance(dtype, np.dtype) or dtype.kind == "O":  # pandas' own NA is no float
                X.isetitem(column, X.iloc[:, column].to_numpy(float, na_value=np.nan))
        return X
    return X.astype(float).filled(np.nan) if np.ma.is_masked(X) else X


def as_matrix(X: Any, name: str = "X", device: str = "cpu") -> Any:
    """Return a numeric array or compressed rows, without a copy if possible. NaN may remain.

    For another device than "cpu", a tensor stays where it is.
    """
    X = X.sparse.to_coo() if _is_sparse_frame(X) else X
    X = DeviceRows.of(X) if is_tensor(X, device) else X
    if not isinstance(X, DeviceRows):
        X = sp.csr_array(X) if sp.issparse(X) else np.asarray(with_plain_gaps(X))
    if X.ndim != 2 or not min(X.shape):
        raise ValueError(
            f"{name} must be a 2D table with rows and columns, but has shape {X.shape}."
        )
    if sp.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if X.dtype.kind in "Mm":
        raise ValueError(f"{name} holds dates or durations ({X.dtype}). Convert them to numbers.")
    if X.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, but holds {X.dtype}.")
    return X.astype(float) if X.dtype == object else X


def as_map(points: Any, name: str, shape: tuple[int, int] | None = None) -> Array:
    """Check coordinates that the caller gives for the rows of `X`."""
    points = dense(as_matrix(points, name)).astype(np.float64, copy=False)
    if shape is not None and points.shape != shape:
        raise ValueError(
            f"{name} has shape {points.shape}, but X has {shape[0]} rows and n_components is "
            f"{shape[1]}."
        )
    if not np.isfinite(points).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    if np.abs(points).max() > LARGEST_COORDINATE:
        raise ValueError(f"{name} has coordinates beyond {LARGEST_COORDINATE:g}. Scale it down.")
    return points
