"""Maps a query onto a reference."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.preprocessing import normalize

from unbend.anndata.genes import in_reference_genes, in_reference_pca
from unbend.anndata.keys import features, loadings_key, neighbor_settings, searched_key, stored_key
from unbend.anndata.unmatched import jointly_reduced, mismatch
from unbend.estimators.umap import UMAP
from unbend.methods.standalone import nearest_neighbors
from unbend.model.votes import vote
from unbend.runtime.arrays import Array
from unbend.stages.pca_novelty import allowing_for_pca

_UNMATCHED_CONFIDENCE = 0.5  # the most that an unmatched cell keeps of its vote


def _vote(labels: pd.Series, neighbors: Array) -> tuple[pd.Categorical, Array]:
    classes = pd.Categorical(labels)
    winners, confidence = vote(classes.codes[neighbors])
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
    device: str = "cpu",
) -> AnnData | None:
    """Place a query's cells in a reference's PCA and UMAP, and transfer labels to them.

    Genes are matched by name, and centred on the reference's means. `query.X` must be normalised
    as `reference.X` was. If `scanpy.pp.scale` scaled the reference, the same scaling is applied.

    Parameters
    ----------
    query : AnnData
        It gets `obsm["X_pca"]`, the map's key, and for each label `obs[name]` and
        `obs[name + "_confidence"]`. `obs["unmatched"]` marks groups of cells whose type the
        reference lacks, and `obs["novelty"]` is above 1 for a single cell that is unlike it.
    reference : AnnData
        With a UMAP. The representation and the metric are those of its neighbour search.
    obs : str or list of str
        Columns of `reference.obs` to transfer. The confidence is the winner's share of the vote,
        and under a half for an unmatched cell.
    n_neighbors : int, default=15
        Reference cells that vote.
    umap_key, neighbors_key : str, optional
        The `key_added` of the reference's map and neighbour search.
    copy : bool, default=False
        Return a changed copy, and leave `query` alone.
    n_jobs, device
        As in `unbend.UMAP`. The device searches the reference and places the cells.
    """
    names = [obs] if isinstance(obs, str) else list(obs)
    map_key = umap_key or stored_key(reference, "umap")
    if not query.n_obs:
        raise ValueError("The query has no cells.")
    if missing := [name for name in names if name not in reference.obs]:
        raise ValueError(f"The reference's obs has no {missing}.")
    if map_key not in reference.obsm:
        raise ValueError(f"The reference has no obsm[{map_key!r}]. Run unbend.anndata.umap on it.")
    used = neighbor_settings(reference, neighbors_key).get("params", {})
    key = searched_key(reference, used)
    known, genes = features(reference, key, used.get("n_pcs")), None
    if key == "X_pca" or loadings_key(key) in reference.varm:
        whole, genes = in_reference_pca(query, reference, key, n_jobs)
    else:
        whole = in_reference_genes(query, reference) if key == "X" else features(query, key, None)
    new = whole[:, : known.shape[1]]

    search = {"metric": used.get("metric", "euclidean"), "metric_kwds": used.get("metric_kwds")}
    curve = reference.uns.get(umap_key or "umap", {}).get("params", {})
    options = {name: float(curve[name]) for name in ("a", "b") if name in curve}
    model = UMAP.from_embedding(
        known, reference.obsm[map_key], **search, **options, n_jobs=n_jobs, device=device
    )
    if genes is not None:
        model.set_map(allowing_for_pca(model.map_, genes.known))
        compared = jointly_reduced(genes.known, genes.new)
    else:
        sides = (normalize(rows) if search["metric"] == "cosine" else rows for rows in (known, new))
        compared = jointly_reduced(*sides)
    scores = mismatch(*compared, n_jobs)
    trust = np.where(scores > 1, _UNMATCHED_CONFIDENCE / scores.clip(1), 1)
    points, novelty = model.transform(new, return_novelty=True)
    columns = {"novelty": novelty, "unmatched": scores > 1}
    if names:
        voters = nearest_neighbors(
            known, n_neighbors, **search, n_jobs=n_jobs, device=device
        ).query(new, n_jobs=n_jobs)
        for name in names:
            columns[name], confidence = _vote(reference.obs[name], voters.indices)
            columns[f"{name}_confidence"] = confidence * trust

    query = query.copy() if copy else query
    query.obsm[map_key] = points
    if genes is not None:
        query.obsm[key] = whole
    for name, values in columns.items():
        query.obs[name] = values
    return query if copy else None
