"""Maps a query onto a reference."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from unbend.anndata.keys import feature_key, features, neighbor_settings
from unbend.estimators.functions import nearest_neighbors
from unbend.estimators.umap import UMAP
from unbend.runtime.jit import Array
from unbend.runtime.warn import warn

_LEAST_GENES = 0.5  # the share of the reference's genes that a query must have
_CHECKED_CELLS, _ROUNDING = 100, 0.05


def _values(adata: AnnData, layer: str | None) -> Any:
    if adata.isbacked or (layer is not None and layer not in adata.layers):
        raise ValueError(
            f"ingest needs {layer or 'X'!r} in memory, in the query and the reference."
        )
    return adata.X if layer is None else adata.layers[layer]


def _matched(query: AnnData, genes: pd.Index, layer: str | None = None) -> tuple[Array, Any]:
    """Return which of the genes the query has, and its values for those."""
    if not (query.var_names.is_unique and genes.is_unique):
        raise ValueError("Gene names repeat. Call var_names_make_unique() on both objects.")
    columns = query.var_names.get_indexer(genes)
    found = columns >= 0
    if not found.all():
        lacking = (
            f"The query lacks {(~found).sum()} of the {len(genes)} genes that the reference uses"
        )
        if found.mean() < _LEAST_GENES:
            raise ValueError(f"{lacking}, such as {genes[~found][0]!r}. Are they named alike?")
        warn(f"{lacking}. They count as the reference's mean.")
    return found, _values(query, layer)[:, columns[found]]


def _means(X: Any) -> Array:
    return np.asarray(X.mean(axis=0, dtype=float)).ravel()


def _in_reference_space(query: AnnData, reference: AnnData, key: str) -> Array:
    if key == "X":
        found, values = _matched(query, reference.var_names)
        filled = np.tile(_means(_values(reference, None)), (query.n_obs, 1))
        filled[:, found] = values.toarray() if sp.issparse(values) else values
        return filled
    if key != "X_pca":
        return features(query, key, None)
    if "PCs" not in reference.varm:
        raise ValueError("The reference has no varm['PCs']. Run scanpy.pp.pca on it.")
    used = np.flatnonzero(reference.varm["PCs"].any(axis=1))
    layer = reference.uns.get("pca", {}).get("params", {}).get("layer")
    known, scores = _values(reference, layer), np.asarray(reference.obsm["X_pca"])
    axes, means = np.asarray(reference.varm["PCs"], float)[used], _means(known)[used]

    def project(values: Any, genes: Any) -> Array:
        # The scores' own mean is not 0 if the PCA was not centred, or the reference is a subset.
        return values @ axes[genes] - means[genes] @ axes[genes] + _means(scores)

    some = slice(None, None, -(-reference.n_obs // _CHECKED_CELLS))
    again = project(known[some][:, used], slice(None))
    if (
        again.shape != scores[some].shape
        or np.abs(again - scores[some]).max() > _ROUNDING * scores.std()
    ):
        raise ValueError(
            "The reference's values and varm['PCs'] do not give its obsm['X_pca'], so a query "
            "cannot be projected. Run scanpy.pp.pca again, or use another key of obsm in both."
        )
    found, values = _matched(query, reference.var_names[used], layer)
    return project(values, found)


def _vote(labels: pd.Series, neighbors: Array) -> tuple[pd.Categorical, Array]:
    classes = pd.Categorical(labels)
    codes, (n, k) = classes.codes[neighbors].ravel(), neighbors.shape
    voters = np.flatnonzero(codes >= 0)
    # Every neighbour has one vote, and the nearer ones a hair more, to break ties.
    ballots = 1 + (k - voters % k) / k**3, (voters // k, codes[voters])
    votes = sp.csr_array(ballots, (n, max(len(classes.categories), 1)))
    confidence = np.floor(votes.max(axis=1).toarray().ravel()) / k
    winners = np.where(confidence > 0, np.ravel(votes.argmax(axis=1)), -1)
    return pd.Categorical.from_codes(winners, dtype=classes.dtype), confidence


def ingest(
    query: AnnData,
    reference: AnnData,
    obs: str | Sequence[str] = (),
    *,
    n_neighbors: int = 15,
    umap_key: str | None = None,
    neighbors_key: str | None = None,
    copy: bool = False,
    n_jobs: int | None = -1,
) -> AnnData | None:
    """Place a query's cells in a reference's PCA and UMAP, and transfer labels to them.

    Genes are matched by name, and centred on the reference's means. `query.X` must be normalised
    and scaled as `reference.X` was.

    Parameters
    ----------
    query : AnnData
        It gets `obsm["X_pca"]`, the map's key, `obs["novelty"]` (above 1 means unlike the
        reference), and for each label `obs[name]` and `obs[name + "_confidence"]`.
    reference : AnnData
        With a UMAP. The representation and the metric are those of its neighbour search.
    obs : str or list of str
        Columns of `reference.obs` to transfer. The confidence is the winner's share of the vote.
    n_neighbors : int, default=15
        Reference cells that vote.
    umap_key, neighbors_key : str, optional
        The `key_added` of the reference's map and neighbour search.
    copy : bool, default=False
        Return a changed copy, and leave `query` alone.
    n_jobs : int, default=-1
    """
    names, map_key = [obs] if isinstance(obs, str) else list(obs), umap_key or "X_umap"
    if missing := [name for name in names if name not in reference.obs]:
        raise ValueError(f"The reference's obs has no {missing}.")
    if map_key not in reference.obsm:
        raise ValueError(f"The reference has no obsm[{map_key!r}]. Run unbend.anndata.umap on it.")
    used = neighbor_settings(reference, neighbors_key).get("params", {})
    key = feature_key(reference, used.get("use_rep"), used.get("n_pcs"))
    known, whole = (
        features(reference, key, used.get("n_pcs")),
        _in_reference_space(query, reference, key),
    )
    new = whole[:, : known.shape[1]]

    search = {"metric": used.get("metric", "euclidean"), "metric_kwds": used.get("metric_kwds")}
    curve = reference.uns.get(umap_key or "umap", {}).get("params", {})
    options = {name: float(curve[name]) for name in ("a", "b") if name in curve}
    model = UMAP.from_embedding(known, reference.obsm[map_key], **search, **options, n_jobs=n_jobs)
    points, columns = model.transform(new), {"novelty": model.novelty(new)}
    if names:
        voters = nearest_neighbors(known, n_neighbors, **search, n_jobs=n_jobs).query(
            new, n_jobs=n_jobs
        )
        for name in names:
            columns[name], columns[f"{name}_confidence"] = _vote(
                reference.obs[name], voters.indices
            )

    query = query.copy() if copy else query
    query.obsm[map_key] = points
    if key == "X_pca":
        query.obsm[key] = whole
    for name, values in columns.items():
        query.obs[name] = values
    return query if copy else None
