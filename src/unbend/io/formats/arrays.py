"""Reads NumPy and Matrix Market files."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from unbend.io.rows import Options, Rows, chosen_part, of_matrix, unique_names
from unbend.preprocessing.source import Source
from unbend.runtime.arrays import Array
from unbend.runtime.warn import warn


def _as_matrix(array: Array) -> Array:
    """Give each entry along the first axis one row, so that a stack of images works."""
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise ValueError(f"It holds {array.dtype} of shape {array.shape}, not rows of numbers.")
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def read_npy(path: Path, options: Options) -> Rows:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)  # or NumPy would call any other file a pickle
    return of_matrix(_as_matrix(np.load(path, mmap_mode="r")))


def read_npz(path: Path, options: Options) -> Rows:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        if {"format", "shape", "data"} <= set(arrays):
            matrix = sp.csr_array(sp.load_npz(path))
            matrix.check_format(full_check=True)
            return of_matrix(matrix)
        loaded = {}
        for name in arrays:
            try:
                loaded[name] = np.asarray(arrays[name])
            except ValueError:
                warn(f"Left out {name!r}, which holds Python objects. Save text with astype(str).")
    likely = ["X"] if "X" in loaded else [name for name in loaded if loaded[name].ndim > 1]
    matrix = _as_matrix(loaded.pop(part := chosen_part("array", list(loaded), likely, options)))
    is_named = "columns" in loaded and loaded["columns"].shape == matrix.shape[1:]
    names = unique_names(loaded.pop("columns").astype(str).tolist()) if is_named else None
    beside = {n: pa.array(array) for n, array in loaded.items() if array.shape == (len(matrix),)}
    return of_matrix(matrix, beside, names=names, source=Source(part=part))


def matrix_market(path: Path) -> Any:
    from scipy.io import mmread  # slow to load

    matrix = mmread(path, spmatrix=False)
    if matrix.dtype.kind == "c":
        raise ValueError("It holds complex numbers.")
    return sp.csr_array(matrix) if sp.issparse(matrix) else matrix


def read_mtx(path: Path, options: Options) -> Rows:
    return of_matrix(matrix_market(path))
