"""Opens a model file as the estimator that wrote it."""

import os

from unbend.estimators.base import Embedder
from unbend.estimators.eigenmaps import LaplacianEigenmaps
from unbend.estimators.exact_umap import ExactUMAP
from unbend.estimators.isomap import Isomap
from unbend.estimators.sculpting import ManifoldSculpting
from unbend.estimators.umap import UMAP
from unbend.runtime.archive import Archive

_ESTIMATORS: dict[str, type[Embedder]] = {
    kind.__name__: kind for kind in (UMAP, ExactUMAP, LaplacianEigenmaps, ManifoldSculpting, Isomap)
}


def load(path: str | os.PathLike[str], device: str = "cpu") -> Embedder:
    """Read a model that `save` wrote. No code in the file can run, and no index is rebuilt.

    Parameters
    ----------
    path : str or path
    device : str, default="cpu"
        Where a `UMAP` or `ExactUMAP` will place new rows, wherever it was fitted.

    Returns
    -------
    estimator
        Fitted, and with the other parameters that it was saved with.

    Raises
    ------
    ModelFileError
        If the file is not a model, is cut short or altered, or comes from a newer release.
    """
    archive = Archive(path)
    model = _ESTIMATORS[archive.choice("estimator", _ESTIMATORS)]._from_archive(archive)
    return model if device == model.device else model.set_params(device=device)
