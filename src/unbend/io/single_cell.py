"""Reads 10x folders and h5ad files."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from unbend.io.arrays import matrix_market
from unbend.io.rows import Columns, Options, Rows, chosen_part, listed, of_matrix, unique_names
from unbend.runtime.extras import require

FEW_GENES = 50  # scanpy maps `X` itself up to this many
MAP_KEYS = {  # in `obsm`, by estimator
    "UMAP": "X_umap",
    "ExactUMAP": "X_umap",
    "LaplacianEigenmaps": "X_eigenmaps",
    "ManifoldSculpting": "X_sculpting",
    "Isomap": "X_isomap",
}
_SAMPLED_CELLS = 200


def _member(folder: Path, *endings: str) -> Path:
    """Find a file, gzipped or not, and with any prefix, as archives add."""
    for ending in endings:
        for found in sorted(folder.glob(f"*{ending}")), sorted(folder.glob(f"*{ending}.gz")):
            if len(found := [path for path in found if not path.name.startswith(".")]) > 1:
                names = listed(path.name for path in found)
                raise ValueError(f"The folder holds several samples: {names}. Give each its own.")
            if found:
                return found[0]
    raise ValueError(f"A folder must hold 10x's files, but this one has no {endings[0]}.")


def _records(path: Path) -> list[list[str]]:
    with pa.input_stream(path) as stream:
        return [line.split("\t") for line in stream.read().decode("utf-8-sig").splitlines() if line]


def read_10x(folder: Path, options: Options) -> Rows:
    matrix = sp.csr_array(matrix_market(_member(folder, "matrix.mtx")).T)
    barcodes = [record[0] for record in _records(_member(folder, "barcodes.tsv"))]
    features = _records(_member(folder, "features.tsv", "genes.tsv"))
    if matrix.shape != (len(barcodes), len(features)):
        raise ValueError(
            f"The matrix has {matrix.shape[1]} genes and {matrix.shape[0]} cells, but the folder "
            f"lists {len(features)} and {len(barcodes)}."
        )
    genes = [i for i, record in enumerate(features) if record[2:3] in ([], ["Gene Expression"])]
    if 0 < len(genes) < len(features):
        options.say(f"Passed over {len(features) - len(genes):,} features that are not genes.")
        matrix, features = matrix[:, genes], [features[i] for i in genes]
    names = unique_names(record[:2][-1] for record in features)
    return of_matrix(matrix, {"barcode": pa.array(barcodes)}, names=names, is_counts=True)


def open_h5ad(path: Path, backed: bool) -> Any:
    require("anndata", "anndata", "An h5ad file")
    import anndata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of old encodings and repeated names, both harmless here
        return anndata.read_h5ad(path, backed="r" if backed else None)


def stored_maps(path: Path) -> list[str]:
    """Return the keys of `obsm` that hold maps, the likeliest first."""
    obsm = open_h5ad(path, backed=True).obsm
    keys = [key for key in obsm if key in MAP_KEYS.values() or obsm[key].shape[1] in (2, 3)]
    if not keys:
        raise ValueError("Its obsm holds no map.")
    return sorted(keys, key=lambda key: key != MAP_KEYS["UMAP"])


def _annotations(obs: Any) -> Columns:
    frame = obs.reset_index(names=obs.index.name or "cell", allow_duplicates=True)
    frame.columns = unique_names(map(str, frame.columns))
    table = pa.Table.from_pandas(frame, preserve_index=False)
    # The numbers of a category, such as a cluster's, are names.
    plain = (c.cast(pa.string()) if pa.types.is_dictionary(c.type) else c for c in table)
    return {
        name: column.combine_chunks() for name, column in zip(frame.columns, plain, strict=True)
    }


def _are_counts(matrix: Any) -> bool:
    some = matrix[:_SAMPLED_CELLS]
    values = some.data if sp.issparse(some) else some
    return matrix.shape[1] > FEW_GENES and bool(((values >= 0) & (values % 1 == 0)).all())


def _genes(adata: Any, part: str, columns: Columns) -> Rows:
    matrix = adata.X if part == "X" else adata.layers[part]
    if getattr(matrix, "format", None) == "csc":  # rows cannot be read from it in blocks
        matrix = sp.csr_array(matrix[:])
    names = unique_names(map(str, adata.var_names))
    return of_matrix(matrix, columns, names=names, is_counts=_are_counts(matrix))


def read_h5ad(path: Path, options: Options) -> Rows:
    adata = open_h5ad(path, backed=True)
    parts = [*["X"] * ("X" in adata.file), *adata.obsm, *adata.layers]
    likely = [name for name in ("counts" if options.counts else "X_pca", "X") if name in parts][:1]
    part = chosen_part("matrix", parts, likely, options.part)
    options.say(f"Took the features from {part}.")
    columns = _annotations(adata.obs)
    if part not in adata.obsm:
        return _genes(adata, part, columns)
    matrix = adata.obsm[part]
    genes = (lambda: _genes(adata, "X", {}).take(slice(None))) if "X" in parts else None
    return of_matrix(
        sp.csr_array(matrix) if sp.issparse(matrix) else np.asarray(matrix), columns, genes=genes
    )
