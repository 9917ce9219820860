"""Reads the cells of an h5ad file, and one of its matrices."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from unbend.io.formats.tenx import only_genes
from unbend.io.rows import Columns, Expected, Options, Rows, chosen_part, of_matrix, unique_names
from unbend.preprocessing.counts import are_whole
from unbend.preprocessing.source import Source
from unbend.runtime.extras import require
from unbend.runtime.text import listed

_FEW_GENES = 50  # scanpy maps `X` itself up to this many
_SAMPLED_CELLS = 200


def open_h5ad(path: Path) -> Any:
    require("anndata", "anndata", "An h5ad file")
    from unbend.anndata.files import H5ad

    return H5ad(path)


def _annotations(obs: Any) -> Columns:
    frame = obs.reset_index(names=obs.index.name or "cell", allow_duplicates=True)
    frame.columns = unique_names(map(str, frame.columns))
    table = pa.Table.from_pandas(frame, preserve_index=False)
    # The numbers of a category, such as a cluster's, are names.
    plain = (c.cast(pa.string()) if pa.types.is_dictionary(c.type) else c for c in table)
    return {name: c.combine_chunks() for name, c in zip(frame.columns, plain, strict=True)}


def _genes(adata: Any, part: str) -> Rows:
    genes = adata.genes(part)
    some = genes.values[:_SAMPLED_CELLS]
    values = some.data if sp.issparse(some) else some
    is_counts = len(genes.names) > _FEW_GENES and values.min(initial=0) >= 0 and are_whole(values)
    names = unique_names(genes.names)
    return of_matrix(genes.values, names=names, notes=genes.notes, is_counts=is_counts)


def _part_for(model: Expected, adata: Any) -> str:
    """Choose a query's matrix. Its own components need not be the axes of the model's."""
    source, parts = model.source, adata.matrices
    layer = source.loadings and source.loadings.layer
    is_stored = source.loadings and source.part in adata.obsm
    if is_stored and adata.has_axes(source.part, source.loadings):
        return str(source.part)
    usual = [source.part, *["counts"] * (model.genes is not None), layer, "X"]
    part = next((name for name in usual if name in parts and name not in adata.obsm), None)
    same_width = part and source.part not in adata.obsm and parts[part].shape[1] == model.count
    if part and (source.loadings or model.names or same_width):
        return part
    raise ValueError(
        "The model has no loadings for this file's genes, and components that were learnt on "
        "another file are other axes. If both files share a space, name it with --part: "
        f"{listed(parts)}."
    )


def read_h5ad(path: Path, options: Options) -> Rows:
    adata, model = open_h5ad(path), options.model
    parts = list(adata.matrices)
    if model and not options.part:
        part = _part_for(model, adata)
    else:
        likely = [name for name in ("counts" if options.counts else "X_pca", "X") if name in parts]
        part = chosen_part("matrix", parts, likely[:1], options)
    options.say(f"Took the features from {part}.")
    if part in adata.obsm:
        layer = adata.layer_of(part)
        genes = (lambda: _genes(adata, layer).take(slice(None))) if layer in parts else None
        loadings = functools.partial(adata.loadings, part)
        rows = of_matrix(adata.matrices[part], genes=genes, loadings=loadings)
    else:
        rows, projected = _genes(adata, part), model and model.source.loadings
        if not projected or projected.expression.counted:
            rows = only_genes(rows, np.asarray(adata.var_of(part).get("feature_types", ())))
    if len(rows) != len(adata.obs):
        raise ValueError(
            f"Its {part} has {len(rows):,} rows, but it lists {len(adata.obs):,} cells."
        )
    source = Source(
        part=part, is_normalised=len(rows.names or ()) > _FEW_GENES and not rows.is_counts
    )
    return replace(rows, columns=_annotations(adata.obs), source=source)
