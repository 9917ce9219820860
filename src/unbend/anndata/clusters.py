"""Clusters of an AnnData object's neighbour graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from unbend.anndata.keys import neighbor_settings
from unbend.clustering.leiden import ITERATIONS, RESOLUTION
from unbend.clustering.stability import DRAWS
from unbend.methods.clusters import Clusters
from unbend.runtime.arrays import Array
from unbend.runtime.rules import checked, whole
from unbend.runtime.text import natural_key
from unbend.stages.matrices import graph_of
from unbend.stages.run import start_run

_THOROUGH = 6  # iterations, after which hardly a cell moves


def _cells_in(adata: AnnData, key: str, groups: Sequence[Any]) -> Array:
    if key not in adata.obs:
        raise ValueError(f"obs has no {key!r}.")
    names, groups = adata.obs[key].astype(str), [groups] if isinstance(groups, str) else groups
    if absent := sorted(set(map(str, groups)) - set(names)):
        raise ValueError(f"obs[{key!r}] has no {absent}.")
    return np.flatnonzero(names.isin(list(map(str, groups))))


@checked(resolution=RESOLUTION, n_iterations=whole(-1))
def leiden(
    adata: AnnData,
    resolution: float = 1.0,
    *,
    restrict_to: tuple[str, Sequence[Any]] | None = None,
    random_state: int = 0,
    rng: Any = None,
    key_added: str | None = None,
    adjacency: Any = None,
    use_weights: bool = True,
    n_iterations: int = ITERATIONS,
    neighbors_key: str | None = None,
    obsp: str | None = None,
    flavor: str | None = None,
    directed: bool | None = None,
    stability: bool = False,
    copy: bool = False,
    n_jobs: int | None = -1,
) -> AnnData | None:
    """Cluster the stored graph, whichever tool made it, in place of `scanpy.tl.leiden`.

    Parameters
    ----------
    adata : AnnData
    resolution, random_state, n_jobs
        As in `unbend.Leiden`.
    restrict_to : (str, list), optional
        A column of `obs`, and those of its groups that are to be cut up. The others are kept.
    key_added : str, optional
        Write `obs[key]` and `uns[key]`. By default "leiden", or "leiden_R" with `restrict_to`.
    adjacency, obsp, neighbors_key
        The graph itself, its key in `obsp`, or the `key_added` of the neighbour search.
    use_weights : bool, default=True
    n_iterations : int, default=2
        Runs of the method, each from the result of the last. -1 stands for 6.
    flavor, directed
        Ignored. The graph is taken as undirected.
    stability : bool, default=False
        Also write `obs[key + "_stability"]`, as `unbend.Leiden.stability` measures it.
    rng, copy
        As in `neighbors`.
    """
    if adjacency is None:
        obsp = obsp or neighbor_settings(adata, neighbors_key).get(
            "connectivities_key", "connectivities"
        )
        if obsp not in adata.obsp:
            raise ValueError(f"obsp has no {obsp!r}. Run unbend.anndata.neighbors first.")
    weights = sp.csr_array(adata.obsp[obsp] if adjacency is None else adjacency)
    if weights.shape != (adata.n_obs,) * 2:
        raise ValueError(f"The graph has shape {weights.shape}, but there are {adata.n_obs} cells.")
    cells = np.arange(adata.n_obs) if restrict_to is None else _cells_in(adata, *restrict_to)
    weights = weights if restrict_to is None else weights[cells][:, cells]
    graph = graph_of(weights if use_weights else (weights != 0).astype(np.float32), None)
    with start_run(random_state if rng is None else rng, n_jobs) as run:
        iterations = n_iterations if n_iterations > 0 else _THOROUGH
        clusters = Clusters.of(graph, np.arange(len(cells)), float(resolution), run, iterations)

    names = clusters.labels.astype(str).astype(object)
    key = key_added or "leiden" + "_R" * bool(restrict_to)
    if restrict_to is not None:
        parts, names = names, adata.obs[restrict_to[0]].astype(str).to_numpy(object, copy=True)
        names[cells] = "-".join(sorted(set(names[cells]), key=natural_key)) + "," + parts
    adata = adata.copy() if copy else adata
    adata.obs[key] = pd.Categorical(names, sorted(set(names), key=natural_key))
    if stability:
        scores = np.full(adata.n_obs, np.nan)
        scores[cells] = clusters.stability(DRAWS, n_jobs)[clusters.labels]
        adata.obs[f"{key}_stability"] = scores
    adata.uns[key] = {
        "params": {
            "resolution": resolution,
            "random_state": random_state,
            "n_iterations": n_iterations,
        }
    }
    return adata if copy else None
