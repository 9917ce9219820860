"""Reads NumPy and Matrix Market files."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.io
import scipy.sparse as sp

from unbend.io.rows import Options, Rows, chosen_part, of_matrix
from unbend.runtime.jit import Array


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
                options.say(f"Passed over {name!r}, which holds Python objects.")
    likely = ["X"] if "X" in loaded else [name for name in loaded if loaded[name].ndim > 1]
    matrix = _as_matrix(loaded.pop(chosen_part("array", list(loaded), likely, options.part)))
    beside = {name: array for name, array in loaded.items() if array.shape == (len(matrix),)}
    return of_matrix(matrix, {name: pa.array(array) for name, array in beside.items()})


def matrix_market(path: Path) -> Any:
    matrix = scipy.io.mmread(path, spmatrix=False)
    if matrix.dtype.kind == "c":
        raise ValueError("It holds complex numbers.")
    return sp.csr_array(matrix) if sp.issparse(matrix) else matrix


def read_mtx(path: Path, options: Options) -> Rows:
    return of_matrix(matrix_market(path))
