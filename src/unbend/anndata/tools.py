"""Neighbours and maps of an AnnData object."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from anndata import AnnData

import unbend
from unbend.anndata.keys import as_rep, features, neighbor_settings, searched_key
from unbend.methods.standalone import as_graph, nearest_neighbors
from unbend.methods.umap import fit as fit_umap
from unbend.methods.umap_settings import UmapSettings
from unbend.stages.matrices import from_matrices, fuzzy_weights
from unbend.stages.run import start_run


def _seeds(random_state: Any, rng: Any, method: str) -> Any:
    """Check scanpy's `method`, and return what seeds the call."""
    if method != "umap":
        raise ValueError(f"unbend does not support method={method!r}, only 'umap'.")
    return random_state if rng is None else rng


def neighbors(
    adata: AnnData,
    n_neighbors: int = 15,
    n_pcs: int | None = None,
    *,
    use_rep: str | None = None,
    use: Any = None,
    knn: bool = True,
    method: str = "umap",
    metric: str = "euclidean",
    metric_kwds: dict[str, Any] | None = None,
    random_state: int = 0,
    rng: Any = None,
    key_added: str | None = None,
    copy: bool = False,
    n_jobs: int | None = -1,
    device: str = "cpu",
) -> AnnData | None:
    """Find the neighbours and their fuzzy graph, in place of `scanpy.pp.neighbors`.

    Parameters
    ----------
    adata : AnnData
    n_neighbors : int, default=15
        Counting the cell itself.
    n_pcs : int, optional
        Use only this many columns of the representation.
    use_rep : str, optional
        "X" or a key of `obsm`. By default "X_pca", or `X` if there are at most 50 genes.
    use : accessor or str, optional
        scanpy's newer form of `use_rep`, such as `A.obsm["X_pca"]` or "obsm.X_pca".
    metric, metric_kwds, random_state, n_jobs, device
        As in `unbend.UMAP`.
    knn, method
        Only scanpy's defaults.
    rng : int or Generator, optional
        scanpy's newer name for `random_state`.
    key_added : str, optional
        Write `uns[key]`, `obsp[key + "_distances"]` and `obsp[key + "_connectivities"]`, in place
        of `uns["neighbors"]`, `obsp["distances"]` and `obsp["connectivities"]`.
    copy : bool, default=False
        Return a changed copy, and leave `adata` alone.
    """
    if not knn:
        raise ValueError("unbend does not support knn=False, which weighs all pairs of cells.")
    seed, keywords = _seeds(random_state, rng, method), dict(metric_kwds) if metric_kwds else None
    search = {"metric": metric, "metric_kwds": keywords, "random_state": seed}
    X = features(adata, use_rep := as_rep(use, use_rep), n_pcs)
    found = nearest_neighbors(X, n_neighbors, **search, n_jobs=n_jobs, device=device)
    adata, prefix = adata.copy() if copy else adata, f"{key_added}_" if key_added else ""
    adata.obsp[f"{prefix}distances"] = as_graph(found, adata.n_obs, skip=1)
    adata.obsp[f"{prefix}connectivities"] = fuzzy_weights(
        found.indices[:, 1:], found.distances[:, 1:], n_jobs, device
    )
    used = search | {"n_neighbors": found.indices.shape[1], "method": "umap"}
    used |= {"use_rep": use_rep, "n_pcs": n_pcs}
    used["random_state"] = seed if isinstance(seed, int | np.integer) else None  # for h5ad
    adata.uns[key_added or "neighbors"] = {
        "connectivities_key": f"{prefix}connectivities",
        "distances_key": f"{prefix}distances",
        "params": {name: value for name, value in used.items() if value is not None},
    }
    return adata if copy else None


def _start(adata: AnnData, init_pos: Any) -> Any:
    if not isinstance(init_pos, str):
        return "landmark" if init_pos is None else init_pos
    if init_pos == "paga":
        paga = adata.uns.get("paga", {})
        if "pos" not in paga:
            raise ValueError("init_pos='paga' needs scanpy.tl.paga and scanpy.pl.paga first.")
        return np.asarray(paga["pos"])[adata.obs[paga["groups"]].cat.codes]
    return adata.obsm.get(init_pos, init_pos)


def umap(
    adata: AnnData,
    *,
    min_dist: float = 0.5,
    spread: float = 1.0,
    n_components: int = 2,
    maxiter: int | None = None,
    alpha: float = 1.0,
    gamma: float = 1.0,
    negative_sample_rate: int = 5,
    init_pos: Any = "landmark",
    random_state: int = 0,
    rng: Any = None,
    a: float | None = None,
    b: float | None = None,
    method: str = "umap",
    key_added: str | None = None,
    neighbors_key: str | None = None,
    copy: bool = False,
    n_jobs: int | None = -1,
    device: str = "cpu",
) -> AnnData | None:
    """Lay out the stored graph, whichever tool made it, in place of `scanpy.tl.umap`.

    Parameters
    ----------
    adata : AnnData
    min_dist, spread, n_components, negative_sample_rate, random_state, a, b, n_jobs, device
        As in `unbend.UMAP`, with scanpy's default for `min_dist`.
    maxiter, alpha, gamma
        scanpy's names for `n_epochs`, `learning_rate` and `repulsion_strength`.
    rng, method
        As in `neighbors`.
    init_pos : str or array, default="landmark"
        A start of `unbend.UMAP`, "paga", a key of `obsm`, or coordinates. `None` is the default.
    key_added : str, optional
        Write `obsm[key]` and `uns[key]`, in place of `obsm["X_umap"]` and `uns["umap"]`.
    neighbors_key : str, optional
        The `key_added` of the neighbour search.
    copy : bool, default=False
        Return a changed copy, and leave `adata` alone.
    """
    stored = neighbor_settings(adata, neighbors_key)
    key, used = stored.get("connectivities_key", "connectivities"), stored.get("params", {})
    if key not in adata.obsp:
        raise ValueError(f"obsp has no {key!r}. Run unbend.anndata.neighbors first.")
    try:
        X = features(adata, searched_key(adata, used), used.get("n_pcs")) if used else None
    except ValueError:  # a graph from elsewhere may come without its features
        X = None
    settings = UmapSettings(
        n_components=n_components,
        min_dist=min_dist,
        spread=spread,
        init=_start(adata, init_pos),
        n_epochs=maxiter,
        learning_rate=alpha,
        repulsion_strength=gamma,
        negative_sample_rate=negative_sample_rate,
        a=a,
        b=b,
        random_state=_seeds(random_state, rng, method),
        n_jobs=n_jobs,
        device=device,
    )
    weights = sp.csr_array(adata.obsp[key])
    lengths = adata.obsp.get(stored.get("distances_key", "distances"))
    settings.check()
    settings.check_against(weights)
    with start_run(settings.random_state, n_jobs, device) as run:
        found, graph = from_matrices(weights, lengths, X, run)
        points = fit_umap(found, settings, run, graph=graph).embedding()
    adata = adata.copy() if copy else adata
    adata.obsm[key_added or "X_umap"] = points
    adata.uns[key_added or "umap"] = {"params": dict(zip("ab", settings.ab, strict=True))}
    return adata if copy else None


def tsne(
    adata: AnnData,
    n_pcs: int | None = None,
    *,
    use_rep: str | None = None,
    use: Any = None,
    use_fast_tsne: bool = False,
    rng: Any = None,
    key_added: str | None = None,
    copy: bool = False,
    **parameters: Any,
) -> AnnData | None:
    """Make a t-SNE map on a neighbour graph of its own, in place of `scanpy.tl.tsne`.

    Parameters
    ----------
    adata : AnnData
    n_pcs, use_rep, use, rng, copy
        As in `neighbors`.
    use_fast_tsne : bool
        scanpy's choice of a library, which has no effect.
    key_added : str, optional
        Write `obsm[key]` and `uns[key]`, in place of `obsm["X_tsne"]` and `uns["tsne"]`.
    **parameters
        For `unbend.TSNE`, such as `perplexity`, `metric` and `random_state`.
    """
    X = features(adata, use_rep := as_rep(use, use_rep), n_pcs)
    model = unbend.TSNE(**parameters | ({} if rng is None else {"random_state": rng})).fit(X)
    adata = adata.copy() if copy else adata
    adata.obsm[key_added or "X_tsne"] = model.embedding_
    used = {"perplexity": model.get_params()["perplexity"], "use_rep": use_rep, "n_pcs": n_pcs}
    adata.uns[key_added or "tsne"] = {
        "params": {name: value for name, value in used.items() if value is not None},
        "kl_divergence": model.kl_divergence_,
    }
    return adata if copy else None


def eigenmaps(
    adata: AnnData,
    n_components: int = 2,
    *,
    n_pcs: int | None = None,
    use_rep: str | None = None,
    use: Any = None,
    key_added: str | None = None,
    copy: bool = False,
    **parameters: Any,
) -> AnnData | None:
    """Make a Laplacian eigenmap, on a neighbour graph of its own.

    Parameters
    ----------
    adata : AnnData
    n_components : int, default=2
    n_pcs, use_rep, use, copy
        As in `neighbors`.
    key_added : str, optional
        Write `obsm[key]` and `uns[key]`, in place of `obsm["X_eigenmaps"]` and `uns["eigenmaps"]`.
    **parameters
        For `unbend.LaplacianEigenmaps`.
    """
    X = features(adata, as_rep(use, use_rep), n_pcs)
    model = unbend.LaplacianEigenmaps(n_components, **parameters).fit(X)
    adata = adata.copy() if copy else adata
    adata.obsm[key_added or "X_eigenmaps"] = model.embedding_
    adata.uns[key_added or "eigenmaps"] = {"eigenvalues": model.eigenvalues_}
    return adata if copy else None
