"""From rows and settings to a fitted map."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from unbend.data.checks import as_matrix
from unbend.data.footprint import check_size, stored_bytes
from unbend.data.sample import sampled
from unbend.methods.settings import MethodSettings
from unbend.model.fitted import FittedMap
from unbend.preprocessing.codecs import Preparation
from unbend.preprocessing.counts import Counts
from unbend.stages.neighbors import find_neighbors
from unbend.stages.pca_novelty import allowing_for_pca
from unbend.stages.run import start_run

_MODULES = {
    "UMAP": "umap",
    "ExactUMAP": "exact_umap",
    "TSNE": "tsne",
    "LaplacianEigenmaps": "eigenmaps",
    "ManifoldSculpting": "sculpting",
    "Isomap": "isomap",
}


def method_named(name: str) -> Any:
    """Return a method's module, and load no other."""
    return importlib.import_module(f"unbend.methods.{_MODULES[name]}")


def fit_map(
    X: Any, settings: MethodSettings, y: Any = None, fit: Callable[..., FittedMap] | None = None
) -> FittedMap:
    """`fit` may stand in for the method's own function of that name."""
    settings.check()
    X = as_matrix(X, device=settings.device)
    check_size(X.shape, stored_bytes(X, settings.metric), settings.bytes_per_row(X.shape[0]))
    settings.check_against(X)
    with start_run(
        settings.random_state, settings.n_jobs, settings.device, settings.verbose
    ) as run:
        neighbors = find_neighbors(
            X, settings.n_others(X.shape[0]), run, **settings.search_options()
        )
        return (fit or method_named(settings.estimator).fit)(neighbors, settings, run, y)


def with_preparation(fitted: FittedMap, preparation: Preparation | None, raw: Any) -> FittedMap:
    """Return a map that takes rows as they were before the preparation, like those of `raw`."""
    if isinstance(preparation, Counts):
        fitted = allowing_for_pca(fitted, preparation.scaled(sampled(raw)))
    return replace(fitted, preparation=preparation)
