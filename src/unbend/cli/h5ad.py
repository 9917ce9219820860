"""Adds the components and the graph to an h5ad output, so that scanpy can go on from it."""

from typing import Any

import numpy as np

from unbend.cli.prepare import Prepared
from unbend.data.sample import sampled
from unbend.io.rows import unique_names
from unbend.methods.settings import MethodSettings
from unbend.preprocessing.counts import Counts


def add_analysis(adata: Any, data: Prepared, X: Any, settings: MethodSettings) -> None:
    """`X` are the features that were mapped."""
    from unbend.anndata.results import add_features, add_graph, add_pca

    rows, counts = data.rows, data.preparation
    if X.shape[0] < len(rows) or settings.metric == "precomputed":  # a graph needs every row
        return
    key = str(rows.source.part) if rows.source.part in adata.matrices else "X"
    if isinstance(counts, Counts) and key != "raw" and key not in adata.obsm:
        places = {name: at for at, name in enumerate(unique_names(map(str, adata.var.index)))}
        genes = [places[rows.names[at]] for at in counts.genes] if rows.names else counts.genes
        total = counts.scaled(sampled(rows.matrix)).var(axis=0, ddof=1).sum()
        key = add_pca(adata, key, np.asarray(genes), counts, X, total)
    elif counts or key not in ("X", *adata.obsm) or adata.matrices[key].shape != X.shape:
        key = add_features(adata, X)
    search = {name: getattr(settings, name) for name in ("metric", "random_state", "n_jobs")}
    add_graph(
        adata,
        key,
        X,
        n_neighbors=max(settings.n_neighbors or MethodSettings.n_neighbors, 2),
        **search,
    )
