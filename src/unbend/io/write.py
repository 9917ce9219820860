"""Writes a map and the columns that go with it, a block at a time and all or nothing."""

import csv
import gzip
import io
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unbend.io.columns import column_named
from unbend.io.formats.h5ad import open_h5ad
from unbend.io.formats.packed import suffix_of
from unbend.io.numbers import is_text
from unbend.io.read import PIPE
from unbend.io.rows import AXIS, Columns, Rows, joined, unique_names
from unbend.runtime.arrays import Array
from unbend.runtime.drafts import drafting, replacing
from unbend.runtime.text import FORMULA, PLAIN_NUMBER

FORMATS = ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".npy", ".h5ad"
MAP_KEYS = {  # in `obsm`, by estimator
    "UMAP": "X_umap",
    "ExactUMAP": "X_umap",
    "TSNE": "X_tsne",
    "LaplacianEigenmaps": "X_eigenmaps",
    "ManifoldSculpting": "X_sculpting",
    "Isomap": "X_isomap",
}
NEWEST_MAP = "unbend-map"  # an attribute of an h5ad file: the key of the map that was added last


@dataclass(frozen=True)
class Mapped:
    rows: Rows  # with only the columns to carry
    points: Array  # NaN for a row that has no place
    extras: dict[str, Array]  # what was found out about each row

    def beside(self) -> Columns:
        extras = {name: pa.array(values, from_pandas=True) for name, values in self.extras.items()}
        return _merged(self.rows.columns, extras)

    def table(self) -> Any:
        axes = enumerate(np.ascontiguousarray(self.points.T), 1)
        points = {f"{AXIS}{i}": pa.array(axis, from_pandas=True) for i, axis in axes}
        return pa.table(_merged(self.beside(), points))


def _merged(theirs: Columns, ours: Columns) -> Columns:
    """Append columns. Where names clash, the earlier column gives way by a suffix."""
    names = unique_names([*ours, *(f"input_{n}" if n in ours else n for n in theirs)])[len(ours) :]
    return dict(zip(names, theirs.values(), strict=True)) | ours


def _as_cells(column: Any) -> Any:
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        column = pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.string()
        )
    if not is_text(column):
        return column
    matches = (pc.match_substring_regex(column, pattern) for pattern in (FORMULA, PLAIN_NUMBER))
    return pc.if_else(pc.and_not(*matches), pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _write_text(file: BinaryIO, tables: Iterable[Any], separator: str) -> None:
    for number, table in enumerate(tables):
        if not number:
            names, line = _as_cells(pa.array(table.column_names)).to_pylist(), io.StringIO()
            csv.writer(line, delimiter=separator, lineterminator="\n").writerow(names)
            file.write(line.getvalue().encode())
        table = pa.table(list(map(_as_cells, table.columns)), table.column_names)
        special = (pc.match_substring_regex(c, f'["\r\n{separator}]') for c in table if is_text(c))
        style = "needed" if any(pc.any(cells).as_py() for cells in special) else "none"
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style=style
        )
        pyarrow.csv.write_csv(table, file, options)


def _write_parquet(file: BinaryIO, tables: Iterable[Any]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(tables := iter(tables))
    schema = pa.schema((f.name, "string" if f.type == pa.null() else f.type) for f in first.schema)
    with ParquetWriter(file, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def _write_npy(file: BinaryIO, blocks: Iterable[Array]) -> None:
    """NumPy pads its header so that the number of rows can grow in place."""
    rows = 0
    for points in blocks:
        rows, header = rows + len(points), np.lib.format.header_data_from_array_1_0(points[:0])
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, points.shape[1])})
        file.seek(0, io.SEEK_END)
        file.write(points.tobytes())


def _write_h5ad(path: str, blocks: Iterable[Mapped], source: str, key: str, extend: Any) -> None:
    """Add the map to a copy of an h5ad input. Any other input becomes `X` and `obs`."""
    from unbend.anndata.files import H5ad, write_cells

    is_copy = source.lower().endswith(".h5ad")
    parts = [replace(b, rows=replace(b.rows, matrix=None)) if is_copy else b for b in blocks]
    rows = joined([part.rows for part in parts])
    extras = {name: np.concatenate([b.extras[name] for b in parts]) for name in parts[0].extras}
    names = rows.names or []
    rows = replace(
        rows, columns=rows.columns | dict(column_named(names[at], rows) for at in rows.levels)
    )
    whole = Mapped(rows, np.concatenate([part.points for part in parts]), extras)
    beside = {name: _series(column) for name, column in whole.beside().items()}
    for name in (name for name, values in extras.items() if values.dtype == object):
        beside[name] = _categories(extras[name])
    with drafting(path) as draft:
        if is_copy:
            open_h5ad(Path(source)).copy_to(draft)
            del beside[next(iter(beside))]  # the cells' names
        else:
            at = [i for i in range(rows.matrix.shape[1]) if i not in rows.levels]
            is_named = "barcode" in beside and beside["barcode"].is_unique
            X = rows.matrix[:, at] if rows.levels else rows.matrix
            genes = [names[i] for i in at if names]
            write_cells(draft, X, beside.pop("barcode") if is_named else None, genes)
        with (adata := H5ad(draft, "r+")).file:
            for name in [name for name in beside if name not in adata.obs or name in extras]:
                key_in_file = name.replace("/", "_")  # a slash is a folder in HDF5
                adata.obs[key_in_file] = beside[name].values
            adata.add({"obs": adata.obs, f"obsm/{key}": whole.points})
            adata.file.attrs[NEWEST_MAP] = key
            if extend is not None:
                extend(adata)


def _categories(labels: Array) -> Any:
    """scanpy takes clusters only as categories of text. Numbers keep their order."""
    import pandas as pd

    return pd.Series(pd.Categorical(labels).rename_categories(str))


def _series(column: Any) -> Any:
    series = column.to_pandas()
    if series.dtype.kind in "biuf":
        return series
    return series.astype(str).astype(object).mask(series.isna()).astype("category")


def write(path: str, blocks: Iterable[Mapped], source: str, key: str, extend: Any = None) -> None:
    """`source` is the input. In an h5ad file, `key` names the map, and `extend` may add more."""
    suffix, tables = suffix_of(path), (block.table() for block in blocks)
    if suffix == ".h5ad":
        return _write_h5ad(path, blocks, source, key, extend)
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer if path == PIPE else stack.enter_context(replacing(path))
        if path.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        if suffix == ".npy":
            _write_npy(file, (block.points for block in blocks))
        elif suffix == ".parquet":
            _write_parquet(file, tables)
        else:
            _write_text(file, tables, "\t" if suffix == ".tsv" else ",")
        file.flush()
