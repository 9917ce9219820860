"""Finds features and graphs where scanpy keeps them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from anndata import AnnData
from anndata.acc import A, LayerAcc, MultiAcc

from unbend.data.device_rows import is_tensor

_FEW_GENES = 50  # scanpy uses `X` itself up to this many


def in_memory(values: Any) -> Any:
    """Read a matrix that a backed file holds."""
    if hasattr(values, "to_memory"):
        return values.to_memory()
    return values if sp.issparse(values) or is_tensor(values) else np.asarray(values)


def stored_key(adata: AnnData, name: str) -> str:
    """Return the key of "pca" or "umap" in `obsm`. Newer releases of scanpy drop the prefix."""
    return name if name in adata.obsm and f"X_{name}" not in adata.obsm else f"X_{name}"


def loadings_key(key: str) -> str:
    return "PCs" if key == "X_pca" else key


def as_rep(use: Any, use_rep: str | None) -> str | None:
    """Turn scanpy's `use`, an accessor or its text, into the `use_rep` that it replaces."""
    if use is None:
        return use_rep
    if use_rep is not None:
        raise ValueError("Give use or use_rep, not both.")
    match A.resolve(use, vec=False) if isinstance(use, str) else use:
        case LayerAcc(k=None):
            return "X"
        case MultiAcc(dim="obs", k=key):
            return str(key)
    raise ValueError(f"use must name X or a key of obsm, but is {use!r}. Copy a layer into obsm.")


def searched_key(adata: AnnData, used: Mapping[str, Any]) -> str:
    """Return the key of the features of a neighbour search, given its stored parameters."""
    if "layer" in used:
        raise ValueError(
            f"The neighbours were found in the layer {used['layer']!r}. Use X or a key of obsm."
        )
    return feature_key(adata, used.get("use_rep"), used.get("n_pcs"))


def feature_key(adata: AnnData, use_rep: Any, n_pcs: Any) -> str:
    if isinstance(use_rep, Mapping) or isinstance(n_pcs, Mapping):
        raise ValueError(
            "The neighbours join several modalities, so no one key holds their features."
        )
    if use_rep is None:
        use_rep = "X" if adata.n_vars <= _FEW_GENES or n_pcs == 0 else stored_key(adata, "pca")
    if use_rep != "X" and use_rep not in adata.obsm:
        raise ValueError(
            f"obsm has no {use_rep!r}, only {list(adata.obsm)}. "
            "Run scanpy.pp.pca first, or set use_rep."
        )
    return use_rep


def features(adata: AnnData, use_rep: str | None, n_pcs: int | None) -> Any:
    if (key := feature_key(adata, use_rep, n_pcs)) == "X":
        if adata.X is None:
            raise ValueError("X is empty. Set use_rep to a key of obsm.")
        return in_memory(adata.X)
    values = adata.obsm[key]
    values = values.to_numpy() if hasattr(values, "to_numpy") else values
    if n_pcs and n_pcs > values.shape[1]:
        raise ValueError(f"n_pcs is {n_pcs}, but obsm[{key!r}] has {values.shape[1]} columns.")
    return values[:, : n_pcs or None]


def neighbor_settings(adata: AnnData, neighbors_key: str | None) -> dict[str, Any]:
    """Return what a neighbour search recorded, or nothing if there has been none."""
    if neighbors_key not in (None, "neighbors") and neighbors_key not in adata.uns:
        raise ValueError(
            f"uns has no {neighbors_key!r}. Pass it as key_added to `neighbors` first."
        )
    return dict(adata.uns.get(neighbors_key or "neighbors", {}))
