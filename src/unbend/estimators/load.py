"""Opens a model file as the estimator that wrote it."""

import os

from unbend.estimators.base import Embedder
from unbend.estimators.umap import UMAP
from unbend.runtime.archive import Archive

_ESTIMATORS: dict[str, type[Embedder]] = {"UMAP": UMAP}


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
