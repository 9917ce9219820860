"""The genes and the loadings of an AnnData object or file, and a query in a reference's terms."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData

from unbend.anndata.keys import in_memory, loadings_key
from unbend.data.sample import dense
from unbend.preprocessing.counts import GENE_TYPE
from unbend.preprocessing.loadings import Alignment, Expression, Genes, Loadings
from unbend.runtime.arrays import Array

COUNTS_SCALING = ["log_mean", "log_std"]  # in `var`, where the command prepared counts


def pca_settings(adata: Any, key: str) -> dict[str, Any]:
    return dict(adata.uns.get(key.removeprefix("X_"), {}).get("params", {}))


def described(values: Any, var: Any) -> Genes:
    notes = var[["mean", "std"]].to_numpy(float).T if {"mean", "std"} <= set(var) else None
    counted = np.asarray(var["feature_types"] == GENE_TYPE) if "feature_types" in var else None
    return Genes(values, list(map(str, var.index)), notes, counted if np.any(counted) else None)


def genes_of(adata: Any, layer: str | None) -> Genes:
    if (values := adata.X if layer is None else adata.layers.get(layer)) is None:
        raise ValueError(f"Both the query and the reference need {layer or 'X'!r}.")
    return described(values, adata.var)


def stored_axes(adata: Any, key: str) -> tuple[Array, Array]:
    """Return the genes that a PCA used, and their rows of its axes. NaN or 0 marks the others."""
    axes = np.nan_to_num(np.asarray(adata.varm[loadings_key(key)][:], float))
    return (used := np.flatnonzero(axes.any(axis=1))), axes[used]


def loadings_of(reference: Any, key: str) -> Loadings:
    """Return the PCA behind `obsm[key]`, or say why the reference does not show it."""
    if (stored := loadings_key(key)) not in reference.varm:
        raise ValueError(f"The reference has no varm[{stored!r}], which scanpy.pp.pca writes.")
    (used, axes), settings = stored_axes(reference, key), pca_settings(reference, key)
    genes = genes_of(reference, settings.get("layer"))
    if settings.get("from_counts"):
        scaling = reference.var[COUNTS_SCALING].to_numpy(float).T[:, used]
        counted = (
            genes.names if genes.counted is None else list(compress(genes.names, genes.counted))
        )
        expression = Expression.of_counts([genes.names[i] for i in used], scaling, counted)
    else:
        expression = Expression.of(genes, used)
    if (loadings := Loadings.of(expression, axes, genes, reference.obsm[key])) is None:
        raise ValueError(
            f"The reference's values and varm[{stored!r}] do not give its obsm[{key!r}], so a "
            "query cannot be projected. Run scanpy.pp.pca again, or use another key of obsm."
        )
    return replace(loadings, layer=settings.get("layer") or "X")


class SharedGenes(NamedTuple):
    """The values of the reference and of the query, for the genes that both have."""

    known: Any
    new: Any


def _aligned(adata: AnnData, layer: str | None, expression: Expression) -> tuple[Any, Alignment]:
    genes = genes_of(adata, layer)
    genes = genes._replace(values=in_memory(genes.values))
    values = (alignment := expression.alignment(genes))(genes.values)
    if not np.isfinite(sums := np.asarray(values.sum(axis=1)).ravel()).all():
        cell = adata.obs_names[np.isfinite(sums).argmin()]
        raise ValueError(f"The cell {cell!r} has NaN or infinity. Drop or fill in such values.")
    return values, alignment


def in_reference_genes(query: AnnData, reference: AnnData) -> Array:
    expression = Expression.of(genes_of(reference, None), np.arange(reference.n_vars))
    values, alignment = _aligned(query, None, expression)
    filled = np.tile(expression.means, (query.n_obs, 1))
    filled[:, alignment.found] = dense(values)
    return filled


def in_reference_pca(
    query: AnnData, reference: AnnData, key: str, n_jobs: int | None
) -> tuple[Array, SharedGenes]:
    loadings, layer = loadings_of(reference, key), pca_settings(reference, key).get("layer")
    new, alignment = _aligned(query, layer, loadings.expression)
    known = _aligned(reference, layer, loadings.expression)[0][:, alignment.found]
    return loadings.components(new, alignment.found, n_jobs), SharedGenes(known, new)
