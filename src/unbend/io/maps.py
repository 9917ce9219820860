"""Reads a map back, from unbend or from elsewhere."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from unbend.io.features import Choice, select
from unbend.io.numbers import NumberReader
from unbend.io.read import naming, read, suffix_of
from unbend.io.roles import check_numbers
from unbend.io.rows import Options, Rows, listed, silence
from unbend.io.single_cell import stored_maps
from unbend.io.write import AXIS
from unbend.runtime.jit import Array

_MOST_AXES = 3  # of a table that does not name its coordinates


def read_map(path: str, options: Options) -> tuple[Array, Rows, bool]:
    """Return a map's coordinates, its other columns, and whether unbend named the coordinates."""
    if suffix_of(path) == ".h5ad" and options.part is None:
        with naming(path):
            options = replace(options, part=stored_maps(Path(path))[0])
    rows = read(path, options)
    if sp.issparse(rows.matrix):
        raise ValueError(f"{path}: It holds a sparse matrix, not a map.")
    if rows.matrix is not None:
        return np.asarray(rows.matrix, float), replace(rows, matrix=None), False
    with naming(path):
        axes = [
            name for name in rows.columns if name.startswith(AXIS) and name[len(AXIS) :].isdigit()
        ]
        if ours := bool(axes):
            numbers = NumberReader(options.decimal).read(rows, axes)
            points = np.column_stack(
                [check_numbers(rows, name, numbers.get(name)) for name in axes]
            )
        else:
            found = select(rows, Choice(), replace(options, say=silence))
            if len(axes := found.names or []) > _MOST_AXES:
                raise ValueError(
                    f"Name its coordinates {AXIS}1, {AXIS}2: they could be {listed(axes)}."
                )
            points = found.matrix
    others = {name: column for name, column in rows.columns.items() if name not in axes}
    return points.astype(float), replace(rows, columns=others), ours
