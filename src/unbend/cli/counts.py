"""Has scanpy choose the genes and the components for single-cell counts."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.cli.files import Say
from unbend.cli.scaling import sampled
from unbend.estimators.preparation import (
    COUNTS_PER_CELL,
    LARGEST_SCORE,
    Counts,
    check_counts,
)
from unbend.runtime.extras import require
from unbend.runtime.threads import start_workers

_LEAST_CELLS_PER_GENE, _VARIABLE_GENES, _COMPONENTS = 3, 2000, 50  # as in scanpy's tutorial


def learn_counts(matrix: Any, say: Say) -> Counts:
    require("scanpy", "anndata", "Preparing counts (which --no-counts turns off)")
    with warnings.catch_warnings(), start_workers(1):  # which holds BLAS at one thread
        warnings.simplefilter("ignore")  # of empty cells and of making sparse data dense
        import scanpy as sc

        cells = sc.AnnData(sp.csr_matrix(sampled(matrix).astype(np.float32)))
        check_counts(cells.X)
        whole = not (cells.X.data % 1).any()
        sc.pp.normalize_total(cells, target_sum=COUNTS_PER_CELL)
        sc.pp.filter_genes(cells, min_cells=_LEAST_CELLS_PER_GENE)
        if min(cells.shape) < _LEAST_CELLS_PER_GENE:
            raise ValueError(
                f"Only {cells.n_vars} genes occur in {_LEAST_CELLS_PER_GENE} cells or more."
            )
        sc.pp.log1p(cells)
        if cells.n_vars > _VARIABLE_GENES:
            sc.pp.highly_variable_genes(cells, n_top_genes=_VARIABLE_GENES, subset=True)
        sc.pp.scale(cells, max_value=LARGEST_SCORE)
        sc.pp.pca(cells, min(_COMPONENTS, min(cells.shape) - 1))
    axes, means, deviations = (
        cells.varm["PCs"].astype(np.float32),
        *(cells.var[key].to_numpy(float) for key in ("mean", "std")),
    )
    say(
        f"Prepared counts with scanpy: {COUNTS_PER_CELL:,.0f} to a cell, log1p, {cells.n_vars:,} "
        f"variable genes scaled, {axes.shape[1]} principal components. --no-counts maps them raw."
    )
    genes, centre = cells.var_names.to_numpy().astype(np.int64), cells.X.mean(axis=0, dtype=float)
    return Counts(matrix.shape[1], genes, means, deviations, centre, axes, whole)
