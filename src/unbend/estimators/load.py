"""Opens a model file as the estimator that wrote it."""

import os

from unbend.estimators.base import Embedder
from unbend.estimators.eigenmaps import LaplacianEigenmaps
from unbend.estimators.isomap import Isomap
from unbend.estimators.sculpting import ManifoldSculpting
from unbend.estimators.umap import UMAP
from unbend.runtime.archive import Archive

_ESTIMATORS: dict[str, type[Embedder]] = {
    kind.__name__: kind for kind in (UMAP, LaplacianEigenmaps, ManifoldSculpting, Isomap)
}


def load(path: str | os.PathLike[str]) -> Embedder:
    """Read a model that `save` wrote. No code in the file can run, and no index is rebuilt.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, and with the parameters that it was saved with.

    Raises
    ------
    ModelFileError
        If the file is not a model, is cut short or altered, or comes from a newer release.
    """
    archive = Archive(path)
    return _ESTIMATORS[archive.choice("estimator", _ESTIMATORS)]._from_archive(archive)
