"""Reads a map back, from unbend or from elsewhere."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from unbend.io.features import Choice, select
from unbend.io.formats.h5ad import open_h5ad
from unbend.io.formats.packed import suffix_of
from unbend.io.numbers import NumberReader
from unbend.io.read import naming, read
from unbend.io.roles import check_numbers
from unbend.io.rows import AXIS, Options, Rows, silence
from unbend.io.write import MAP_KEYS, NEWEST_MAP
from unbend.runtime.arrays import Array
from unbend.runtime.text import listed

_MOST_AXES = 3  # of a table that does not name its coordinates


def _likeliest_map(path: Path) -> str:
    obsm = (adata := open_h5ad(path)).obsm
    if (newest := adata.file.attrs.get(NEWEST_MAP)) in obsm:
        return str(newest)
    keys = [key for key in obsm if key in MAP_KEYS.values() or obsm[key].shape[1:] in ((2,), (3,))]
    if not keys:
        raise ValueError("Its obsm holds no map.")
    return min(keys, key=lambda key: (key != "X_umap", "umap" not in key.lower(), "spatial" in key))


def read_map(path: str, options: Options) -> tuple[Array, Rows, bool]:
    """Return a map's coordinates, its other columns, and whether unbend named the coordinates."""
    if suffix_of(path) == ".h5ad" and options.part is None:
        with naming(path):
            options = replace(options, part=_likeliest_map(Path(path)))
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
            fractional = (found.matrix % 1 > 0).any(axis=0)  # whole numbers beside those are labels
            kept = np.flatnonzero(fractional | (fractional.sum() < 2))
            if len(axes := [(found.names or [])[at] for at in kept]) > _MOST_AXES:
                raise ValueError(
                    f"Name its coordinates {AXIS}1, {AXIS}2: they could be {listed(axes)}."
                )
            points = found.matrix[:, kept]
    others = {name: column for name, column in rows.columns.items() if name not in axes}
    return points.astype(float), replace(rows, columns=others), ours
