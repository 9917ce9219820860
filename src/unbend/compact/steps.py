"""The steps from rows to the features of a compact model.

They use only those NumPy functions that `onnx.py` can trace, and no row affects another.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from unbend.runtime.arrays import Array

_LEVELS = 2.0**22  # of a value; 2**16 of its products with a 16-bit weight have an exact sum
TINY = 1e-300


class Step(NamedTuple):
    name: str
    arrays: tuple[Array, ...] = ()


def quantised(matrix: Array, dtype: Any = np.int16) -> tuple[Array, Array]:
    """Return whole numbers of at most 16 bits, and the unit of each column."""
    units = np.abs(matrix).max(axis=0).astype(float).clip(TINY) / np.iinfo(dtype).max
    return np.rint(matrix / units).astype(dtype), units


def row_sums(x: Any) -> Any:
    return np.sum(x, axis=1, keepdims=True)


def _largest(x: Any) -> Any:
    return np.max(x, axis=1, keepdims=True)


def rows_at(table: Array, numbers: Any) -> Any:
    return table[numbers.astype(int)] if isinstance(numbers, np.ndarray) else numbers.rows_of(table)


def product(x: Any, weights: Array) -> Any:
    """BLAS adds in an order that depends on the batch, so it is given whole numbers."""
    unit = np.maximum(_largest(np.abs(x)), TINY) / _LEVELS
    return np.rint(x / unit) @ weights * unit


def _unit_length(x: Any) -> Any:
    x = x / np.maximum(_largest(np.abs(x)), TINY)
    return x / np.sqrt(np.maximum(row_sums(x * x), TINY))


def _table(x: Any, numbers: Array, categories: Array, sizes: Array, vectors: Array) -> Any:
    """A category is its place among the levels, or else unseen. Its vectors end with that one's."""
    parts, first = [x.take(numbers, axis=1)] * bool(len(numbers)), 0
    for column, (levels, width) in zip(categories, sizes, strict=True):
        table, first = vectors[first : first + levels + 1, :width], first + levels + 1
        codes = x.take(column, axis=1)
        known = np.where(np.abs(codes - (levels - 1) / 2) < levels / 2, codes, levels)
        parts.append(rows_at(table, known) + (codes * 0.0)[:, None])  # a gap stays NaN
    return np.concatenate(parts, axis=1)


def _sphere(x: Any) -> Any:
    sines, cosines = np.sin(x), np.sin(x + np.pi / 2)
    first, second = np.array([0]), np.array([1])
    ring = cosines.take(first, axis=1)
    parts = ring * cosines.take(second, axis=1), ring * sines.take(second, axis=1)
    return np.concatenate([*parts, sines.take(first, axis=1)], axis=1)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "fill": lambda x, fills: np.where(np.isnan(x), fills, x),
    "table": _table,
    "shares": lambda x: x / np.maximum(row_sums(x), TINY),
    "columns": lambda x, columns: x.take(columns, axis=1),
    "scale": lambda x, centre, factors: (x - centre) * factors,
    "logarithm": lambda x: np.log(x + 1.0),
    "clip": lambda x, limit: np.minimum(np.maximum(x, -limit), limit),
    "root": np.sqrt,
    "nonzero": lambda x: np.where(np.abs(x) > 0.0, 1.0, 0.0),
    "centred rows": lambda x, share: x - row_sums(x) * share,
    "unit length": _unit_length,
    "sphere": _sphere,
    "linear": lambda x, weights, units, offsets: product(x, weights) * units + offsets,
}


def run_steps(steps: Iterable[Step], x: Any) -> Any:
    for name, arrays in steps:
        x = FUNCTIONS[name](x, *arrays)
    return x
