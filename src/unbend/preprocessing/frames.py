"""Reads a data frame or an array of mixed columns as a matrix of numbers and codes."""

from collections.abc import Collection
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from unbend.preprocessing.arrow import float_values, holds_numbers
from unbend.preprocessing.categories import Levels, coded
from unbend.runtime.arrays import Array


def _of_objects(cells: Any) -> Any:
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # of mixed types
        return pa.array([None if cell is None else str(cell) for cell in cells])


def is_frame(X: Any) -> bool:
    return bool(nw.dependencies.is_into_dataframe(X))


def columns_of(X: Any) -> dict[Any, Any]:
    """Return Arrow columns, by their names in a frame or else by position."""
    if not is_frame(X):
        return {at: _of_objects(column) for at, column in enumerate(X.T)}
    columns = {}
    for series in nw.from_native(X, eager_only=True).iter_columns():
        loose = isinstance(series.dtype, nw.Object | nw.String | nw.Unknown)
        column = _of_objects(series.to_list()) if loose else series.to_arrow()
        columns[series.name] = pa.chunked_array([column]).combine_chunks()
    return columns


def as_codes(
    columns: dict[Any, Any], categorical: Collection[Any] = (), known: Levels | None = None
) -> tuple[Array, Levels]:
    """Without `known` levels, categories are the columns named and those that hold no numbers."""
    values, levels = [], {}
    for at, (name, column) in enumerate(columns.items()):
        if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
            raise ValueError(f"Column {name!r} holds {column.type}. Convert it, or leave it out.")
        is_number = holds_numbers(column)
        if (name in categorical or not is_number) if known is None else at in known:
            codes, levels[at] = coded(column, name, None if known is None else known[at])
            values.append(codes)
        elif is_number:
            values.append(float_values(column))
        else:
            raise ValueError(f"Column {name!r} held numbers in the fit, but holds {column.type}.")
    return np.array(values).T, {at: names for at, names in levels.items() if names}
