"""Takes arrays, frames, Parquet and Zarr as a Dask array of whole rows."""

import os
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from unbend.runtime.arrays import Array


def _opened(path: str) -> Any:
    if ".zarr" in path.lower():
        return da.from_zarr(path)
    import dask.dataframe as dd

    return dd.read_parquet(path)


def as_rows(data: Any, names: Any = None) -> tuple[Any, list[str] | None]:
    """Return the array, and its columns' names if it has any. `names` picks a frame's columns."""
    data, columns = _opened(os.fspath(data)) if isinstance(data, str | os.PathLike) else data, None
    if hasattr(data, "to_dask_array") and data.ndim == 2:
        if names is not None:
            if absent := [name for name in names if name not in data.columns]:
                raise ValueError(f"The model needs columns that the frame lacks: {absent}.")
            data = data[list(names)]
        if others := [name for name, kind in data.dtypes.items() if kind.kind not in "biuf"]:
            raise ValueError(f"The columns {others} do not hold numbers. Select the features.")
        columns = list(data.columns) if all(isinstance(n, str) for n in data.columns) else None
        kind = np.float32 if all(kind == np.float32 for kind in data.dtypes) else np.float64
        data = data.astype(kind).to_dask_array()
    elif hasattr(data, "columns") or sp.issparse(data):
        raise ValueError(
            f"A {type(data).__name__} is in memory, so the estimator takes it as it is."
        )
    array = da.asarray(data)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise ValueError(f"The data must be 2-D and numeric, but is {array.ndim}-D {array.dtype}.")
    return (array if array.numblocks[1] == 1 else array.rechunk({1: -1})), columns


def blocks_of(array: Any) -> list[tuple[Any, int, int]]:
    """Return each block as a task, with its first row and its end."""
    ends = np.cumsum(array.chunks[0]).tolist()
    return list(zip(array.to_delayed().ravel(), [0, *ends], ends, strict=False))


def gathered(array: Any, rows: Array) -> Any:
    """Bring some rows, in ascending order, to this process."""
    picks = (
        (block, rows[slice(*np.searchsorted(rows, (lo, hi)))] - lo)
        for block, lo, hi in blocks_of(array)
    )
    parts = dask.compute(*(block[within] for block, within in picks if len(within)))
    return sp.vstack(parts) if sp.issparse(parts[0]) else np.concatenate(parts)
