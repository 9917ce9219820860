"""Each tool's UMAP at its own defaults, on all cores, and a way to time its stages."""

import functools
import time
from collections import defaultdict
from typing import Any

NAMES = ["unbend", "peer", "umap-learn", "manifolds-rs"]
PACKAGES = [
    "unbend",
    "umap-learn",
    "rinnd",
    "pynndescent",
    "manifolds-rs",
    "openTSNE",
    "scanpy",
    "igraph",
    "numba",
    "scikit-learn",
]
STAGES = ["neighbors", "graph", "start", "layout"]

_umap_seconds: dict[str, float] = defaultdict(float)


@functools.cache
def _timed_umap() -> Any:
    """Import umap-learn with a clock around the functions that are its stages."""
    from umap import umap_

    def timed(stage: str, function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            began = time.perf_counter()
            result = function(*args, **kwargs)
            _umap_seconds[stage] += time.perf_counter() - began
            return result

        return call

    for stage, name in {
        "neighbors": "nearest_neighbors",
        "graph": "fuzzy_simplicial_set",
        "start and layout": "simplicial_set_embedding",
        "layout": "optimize_layout_euclidean",
    }.items():
        setattr(umap_, name, timed(stage, getattr(umap_, name)))
    return umap_


def make(tool: str, seed: int, **parameters: Any) -> Any:
    if tool == "unbend":
        import unbend

        return unbend.UMAP(random_state=seed, **parameters)
    if tool == "manifolds-rs":
        import manifolds_rs

        return manifolds_rs.UMAP(seed=seed, min_dist=0.1, **parameters)  # the others' default
    _umap_seconds.clear()
    # No seed: umap-learn may give up threads for one.
    return _timed_umap().UMAP(compatibility_layout=tool != "peer", **parameters)


def stage_seconds(model: Any) -> dict[str, float]:
    """Return the stages of the last fit, as far as the tool shows them."""
    if hasattr(model, "stage_seconds_") or not _umap_seconds:
        return getattr(model, "stage_seconds_", {})
    return {**_umap_seconds, "start": _umap_seconds["start and layout"] - _umap_seconds["layout"]}
