"""Places the rows of a Dask array in a fitted map."""

import copy
import os
import pickle
from typing import Any

import cloudpickle
import dask
import numpy as np
from sklearn.utils.validation import check_is_fitted

from unbend.dask.arrays import as_rows
from unbend.estimators.load import load
from unbend.runtime.jit import Array


def _packed(model: Any) -> bytes:
    """Return what `transform` needs of a model, for one thread and plain arrays."""
    lean = copy.copy(model).set_params(n_jobs=1)
    for name in "feature_names_in_", "_sklearn_output_config", "_weights":
        vars(lean).pop(name, None)
    lean.embedding_ = model.embedding_[:0]
    return cloudpickle.dumps(lean)


def _place(block: Any, model: Any) -> Array:
    return model.transform(block) if block.shape[0] else model.embedding_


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
    model = load(model) if isinstance(model, str | os.PathLike) else model
    check_is_fitted(model)
    rows, _ = as_rows(array, getattr(model, "feature_names_in_", None))
    if rows.shape[1] != model.n_features_in_:
        raise ValueError(
            f"The data has {rows.shape[1]} columns, but the model has {model.n_features_in_}."
        )
    shipped, points = dask.delayed(pickle.loads)(_packed(model)), model.embedding_
    chunks = rows.chunks[0], (points.shape[1],)
    return rows.map_blocks(_place, shipped, chunks=chunks, meta=np.empty((0, 0), points.dtype))
