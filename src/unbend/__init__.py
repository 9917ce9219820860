"""Fast, reproducible low-dimensional maps of high-dimensional data."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unbend import datasets, plot, preprocessing, quality, stages
    from unbend.compact.model import CompactMap
    from unbend.estimators.aligned import AlignedUMAP
    from unbend.estimators.eigenmaps import LaplacianEigenmaps
    from unbend.estimators.exact_umap import ExactUMAP
    from unbend.estimators.isomap import Isomap
    from unbend.estimators.leiden import Leiden
    from unbend.estimators.load import load
    from unbend.estimators.sculpting import ManifoldSculpting
    from unbend.estimators.transformer import NeighborsTransformer
    from unbend.estimators.tsne import TSNE
    from unbend.estimators.umap import UMAP
    from unbend.linalg.eigen import ConvergenceError
    from unbend.methods.standalone import Neighbors, landmark_start, nearest_neighbors
    from unbend.runtime.archive import ModelFileError

__version__ = "0.1.0"
__all__ = [
    "TSNE",
    "UMAP",
    "AlignedUMAP",
    "CompactMap",
    "ConvergenceError",
    "ExactUMAP",
    "Isomap",
    "LaplacianEigenmaps",
    "Leiden",
    "ManifoldSculpting",
    "ModelFileError",
    "Neighbors",
    "NeighborsTransformer",
    "datasets",
    "landmark_start",
    "load",
    "nearest_neighbors",
    "plot",
    "preprocessing",
    "quality",
    "stages",
]

# Names load on first use, so that importing the package loads neither NumPy nor Numba.
_HOMES = {
    "UMAP": "estimators.umap",
    "TSNE": "estimators.tsne",
    "AlignedUMAP": "estimators.aligned",
    "CompactMap": "compact.model",
    "Leiden": "estimators.leiden",
    "Isomap": "estimators.isomap",
    "LaplacianEigenmaps": "estimators.eigenmaps",
    "ManifoldSculpting": "estimators.sculpting",
    "ConvergenceError": "linalg.eigen",
    "ExactUMAP": "estimators.exact_umap",
    "NeighborsTransformer": "estimators.transformer",
    "load": "estimators.load",
    "ModelFileError": "runtime.archive",
    "Neighbors": "methods.standalone",
    "landmark_start": "methods.standalone",
    "nearest_neighbors": "methods.standalone",
}
# For those who come from umap-learn.
_INSTEAD = {
    "ParametricUMAP": ". Fit a UMAP, and call its compact() for a network that places new rows.",
    "load_ParametricUMAP": ". unbend.load opens what compact().save(path) wrote.",
    "validation": ". The scores of a map are in unbend.quality.",
}


def __getattr__(name: str) -> Any:
    if name not in (*__all__, "anndata", "dask"):  # these need extras, so `import *` omits them
        raise AttributeError(f"module 'unbend' has no attribute {name!r}{_INSTEAD.get(name, '')}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"unbend.{_HOMES[name]}"), name)
    return importlib.import_module(f"unbend.{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
