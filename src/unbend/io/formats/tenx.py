"""Reads Cell Ranger's counts: a folder of three files, or one .h5 file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from unbend.io.formats.arrays import matrix_market
from unbend.io.rows import Options, Rows, chosen_part, of_matrix, unique_names
from unbend.preprocessing.counts import GENE_TYPE
from unbend.runtime.arrays import Array
from unbend.runtime.extras import require
from unbend.runtime.text import listed
from unbend.runtime.warn import warn


@dataclass(frozen=True)
class _SomeColumns:
    """Columns of a matrix whose rows may be read later."""

    matrix: Any
    columns: Array
    shape: tuple[int, int]
    nnz: int

    def __getitem__(self, rows: Any) -> Any:
        return self.matrix[rows][:, self.columns]


def only_genes(rows: Rows, types: Any) -> Rows:
    """Leave out antibodies, guides and peaks, whose counts would swamp those of the genes."""
    genes = np.flatnonzero(np.asarray(types) == GENE_TYPE)
    if not 0 < len(genes) < len(types):
        return rows
    others = listed(sorted(set(map(str, types)) - {GENE_TYPE}))
    warn(f"Left out {len(types) - len(genes):,} features that are not genes: {others}.")
    shape, nnz = (len(rows), len(genes)), getattr(rows.matrix, "nnz", 0)
    names, notes = [(rows.names or [])[i] for i in genes], rows.notes
    matrix = _SomeColumns(rows.matrix, genes, shape, nnz)
    return replace(
        rows, matrix=matrix, names=names, notes=notes if notes is None else notes[:, genes]
    )


def _cells(matrix: Any, barcodes: list[str], genes: list[str], types: list[str]) -> Rows:
    if matrix.shape != (len(barcodes), len(genes)):
        raise ValueError(
            f"The matrix has {matrix.shape[1]} genes and {matrix.shape[0]} cells, but the lists "
            f"have {len(genes)} and {len(barcodes)}."
        )
    columns = {"barcode": pa.array(barcodes)}
    return only_genes(of_matrix(matrix, columns, names=unique_names(genes), is_counts=True), types)


def _member(folder: Path, *endings: str) -> Path:
    """Find a file, gzipped or not, and with any prefix, as archives add."""
    for ending in endings:
        for found in sorted(folder.glob(f"*{ending}")), sorted(folder.glob(f"*{ending}.gz")):
            if len(found := [path for path in found if not path.name.startswith(".")]) > 1:
                names = listed(path.name for path in found)
                raise ValueError(f"The folder holds several samples: {names}. Give each its own.")
            if found:
                return found[0]
    raise ValueError(
        f"A folder must hold Parquet or 10x's files, but this one has no {endings[0]}."
    )


def _records(path: Path) -> list[list[str]]:
    with pa.input_stream(path) as stream:
        return [line.split("\t") for line in stream.read().decode("utf-8-sig").splitlines() if line]


def read_folder(folder: Path) -> Rows:
    matrix = sp.csr_array(matrix_market(_member(folder, "matrix.mtx")).T)
    barcodes = [record[0] for record in _records(_member(folder, "barcodes.tsv"))]
    features = _records(_member(folder, "features.tsv", "genes.tsv"))
    types = [record[2] if len(record) > 2 else GENE_TYPE for record in features]
    return _cells(matrix, barcodes, [record[:2][-1] for record in features], types)


def read_h5(path: Path, options: Options) -> Rows:
    require("h5py", "anndata", "Cell Ranger's .h5 file")
    import h5py

    with h5py.File(path, "r") as file:
        groups = [name for name in file if isinstance(file[name], h5py.Group)]
        if not (groups := [name for name in groups if {"barcodes", "indptr"} <= set(file[name])]):
            raise ValueError("It is an HDF5 file, but not a matrix of Cell Ranger's.")
        group = file[chosen_part("genome", groups, groups, options)]  # before version 3, one each

        def texts(name: str) -> list[str]:
            return group[name].asstr("utf-8")[:].tolist() if name in group else []

        parts = tuple(group[name][:] for name in ("data", "indices", "indptr"))
        matrix = sp.csr_array(parts, tuple(group["shape"][:][::-1]))
        matrix.check_format(full_check=True)
        matrix.sort_indices()
        genes = texts("features/name") or texts("gene_names")
        return _cells(matrix, texts("barcodes"), genes, texts("features/feature_type"))
