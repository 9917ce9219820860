"""Places the rows of a Dask array in a fitted map."""

import os
import pickle
from dataclasses import replace
from typing import Any

import cloudpickle
import dask
import numpy as np

from unbend.backends.choose import start_backend
from unbend.dask.arrays import as_rows
from unbend.data.checks import as_matrix
from unbend.model.file import read_map_file
from unbend.model.fitted import FittedMap
from unbend.runtime.arrays import Array


def check_not_overridden(estimator: Any, method: str) -> None:
    if not getattr(type(estimator), method).__module__.startswith("unbend."):
        raise TypeError(
            f"{type(estimator).__name__} has a {method} of its own, which would not be run. "
            "Prepare the array first, and use unbend's estimator."
        )


def _place(block: Any, fitted: FittedMap, device: str) -> Array:
    if not block.shape[0]:
        return fitted.points[:0]
    with start_backend(device, n_jobs=1) as backend:
        return fitted.transform(as_matrix(block), backend)


def transform(model: Any, array: Any) -> Any:
    """Place rows in a fitted map, lazily. The bits are those of `model.transform`, in any chunks.

    The model is one task of the graph, so a worker receives it once, and gets it again if it dies.

    Parameters
    ----------
    model : fitted estimator, or the path of a model file
    array : Dask array or frame, Zarr array, or the path of Parquet files or a `.zarr` store
        A frame's columns are matched by name if the model has names.

    Returns
    -------
    Dask array of shape (n_rows, n_components)
        Its chunks have the input's rows. For a frame, their lengths are unknown until computed.
    """
    if isinstance(model, str | os.PathLike):
        fitted, device = read_map_file(model), "cpu"
    elif not hasattr(model, "map_"):
        raise ValueError("The model is not fitted yet. Call its fit, or unbend.dask.fit.")
    else:
        check_not_overridden(model, "transform")
        fitted, device = model.map_, model.device
    fitted.check_has_rows()
    if getattr(fitted.preparation, "levels", None):
        raise ValueError(
            "A model with categories needs frames. Call its own transform on each part."
        )
    rows, _ = as_rows(array, fitted.feature_names)
    if rows.shape[1] != fitted.n_features:
        raise ValueError(
            f"The data has {rows.shape[1]} columns, but the model has {fitted.n_features}."
        )
    packed = cloudpickle.dumps(replace(fitted, parameters={}, affinities=None, source=None))
    chunks, meta = (rows.chunks[0], fitted.points.shape[1:]), np.empty((0, 0), fitted.points.dtype)
    return rows.map_blocks(
        _place, dask.delayed(pickle.loads)(packed), device, chunks=chunks, meta=meta
    )
