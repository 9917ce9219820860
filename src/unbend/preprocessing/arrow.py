"""Arrow columns of numbers."""

from typing import Any

import pyarrow as pa

from unbend.runtime.arrays import Array

_NUMBERS = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean


def holds_numbers(column: Any) -> bool:
    return pa.types.is_null(column.type) or any(test(column.type) for test in _NUMBERS)


def float_values(column: Any) -> Array:
    """Return an Arrow column of numbers, with NaN for its nulls."""
    floats = column if column.type == pa.float32() else column.cast(pa.float64(), safe=False)
    return floats.to_numpy(zero_copy_only=False)
