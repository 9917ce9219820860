"""What the command adds to an h5ad file, so that scanpy and `ingest` can go on from it."""

from typing import Any

import numpy as np
from anndata import AnnData

from unbend.anndata.files import H5ad
from unbend.anndata.genes import COUNTS_SCALING
from unbend.anndata.keys import loadings_key
from unbend.anndata.tools import neighbors
from unbend.preprocessing.counts import Counts
from unbend.runtime.arrays import Array
from unbend.runtime.warn import warn

_OWN_KEY = "unbend"  # for what would replace something of the input's


def add_features(adata: H5ad, X: Any) -> str:
    adata.add({f"obsm/X_{_OWN_KEY}": X})
    return f"X_{_OWN_KEY}"


def add_pca(
    adata: H5ad, part: str, genes: Array, counts: Counts, scores: Array, total: float
) -> str:
    """Return the components' key. `genes` are the variable ones, and `total` their variance."""
    key, var = f"X_pca_{_OWN_KEY}" if "X_pca" in adata.obsm else "X_pca", adata.var

    def by_gene(values: Array, fill: float) -> Array:
        whole = np.full((len(var), *values.shape[1:]), fill, values.dtype)
        whole[genes] = values
        return whole

    var[COUNTS_SCALING] = by_gene(np.column_stack([counts.means, counts.deviations]), np.nan)
    if "highly_variable" not in var:
        var["highly_variable"] = by_gene(np.ones(len(genes), bool), False)
    settings = {"from_counts": True} | ({} if part == "X" else {"layer": part})
    variances = scores.var(axis=0, ddof=1, dtype=float)
    summary = {"params": settings, "variance": variances, "variance_ratio": variances / total}
    adata.add({"var": var, f"obsm/{key}": scores, f"uns/{key.removeprefix('X_')}": summary})
    adata.add({f"varm/{loadings_key(key)}": by_gene(counts.axes, 0)})
    return key


def add_graph(adata: H5ad, key: str, X: Any, **search: Any) -> None:
    """Add the neighbours among `X`, which the file holds under this key."""
    if added := _OWN_KEY if "neighbors" in adata.uns else None:
        warn(f"Kept the input's neighbour graph. That of this map has neighbors_key={added!r}.")
    cells = AnnData(obs=adata.obs[[]].reset_index(drop=True).rename(str), obsm={"rows": X})
    neighbors(cells, use_rep="rows", key_added=added, **search)
    cells.uns[added or "neighbors"]["params"]["use_rep"] = key
    adata.add({f"obsp/{name}": matrix for name, matrix in cells.obsp.items()})
    adata.add({f"uns/{name}": settings for name, settings in cells.uns.items()})
