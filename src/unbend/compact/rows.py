"""Checks the rows that a compact model is given, without any library but NumPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from unbend.runtime.arrays import Array
from unbend.runtime.text import GAP_WORDS, folded, listed, spelt
from unbend.runtime.warn import warn

_LARGEST = 1e100  # its square must fit a float64
_UNSEEN = -1


def _label(cell: Any) -> str:
    return "" if cell is None else spelt(cell)


def _codes(cells: Array, levels: list[str], name: Any) -> Array:
    places = {folded(level): place for place, level in enumerate(levels)}
    labels, at = np.unique([_label(cell) for cell in cells], return_inverse=True)
    absent = (np.nan if label.lower() in GAP_WORDS else _UNSEEN for label in labels)
    codes = np.array(list(map(places.get, map(folded, labels), absent)), float)
    if len(unseen := labels[codes == _UNSEEN]):
        warn(f"Column {name!r} has categories that the model has not seen: {listed(unseen)}.")
    return codes[at]


def _numbers(cells: Array, name: Any) -> Array:
    try:
        return np.array([np.nan if _label(cell) in ("", "<NA>") else cell for cell in cells], float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} must hold numbers: {error}.") from error


def checked_rows(
    X: Any,
    n_features: int,
    names: list[str] | None,
    categories: dict[int, list[str]],
    size: int,
    gaps: bool,
    negatives: bool,
) -> Iterator[Array]:
    """Yield float64 blocks of so many rows, with codes for categories."""
    if names is not None and list(getattr(X, "columns", names)) != names:
        raise ValueError(
            f"X has the columns {listed(X.columns)}, but the model has {listed(names)}."
        )
    if hasattr(X, "tocsr"):
        X = X.tocsr()
    else:
        X = np.ma.filled(X.astype(float), np.nan) if hasattr(X, "filled") else X
        X = np.array(X, object) if categories else np.asarray(X)
    if X.ndim != 2 or X.shape[1] != n_features or not X.shape[0] or X.dtype.kind not in "biufO":
        raise ValueError(
            f"X must be rows of {n_features} numbers, but is {X.dtype} of shape {X.shape}."
        )
    if X.dtype == object:
        columns = zip(X.T, names or range(n_features), strict=True)
        X = np.column_stack(
            [
                _codes(x, categories[at], n) if at in categories else _numbers(x, n)
                for at, (x, n) in enumerate(columns)
            ]
        )
    for lo in range(0, X.shape[0], size):
        block = X[lo : lo + size]
        block = np.array(block.toarray() if hasattr(block, "toarray") else block, float, order="C")
        usable = (block >= -_LARGEST * negatives) & (block <= _LARGEST) | (np.isnan(block) & gaps)
        if not usable.all():
            row, column = np.argwhere(~usable)[0]
            raise ValueError(
                f"X contains {block[row, column]:g} at row {lo + row}, column {column}, which the "
                "model cannot take. Drop or fill in such values."
            )
        yield block
