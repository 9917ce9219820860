"""Opens a model file as the estimator that wrote it."""

import os

from sklearn.base import clone

from unbend.estimators.base import Embedder
from unbend.estimators.eigenmaps import LaplacianEigenmaps
from unbend.estimators.exact_umap import ExactUMAP
from unbend.estimators.isomap import Isomap
from unbend.estimators.sculpting import ManifoldSculpting
from unbend.estimators.umap import UMAP
from unbend.model.file import read_map_file
from unbend.preprocessing.transformers import fitted_transformer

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
    fitted = read_map_file(path)
    model, stored = _ESTIMATORS[fitted.method](), dict(fitted.parameters)
    if (own := stored.get("preprocessor")) is not None and fitted.preparation is not None:
        blank = clone(fitted_transformer(fitted.preparation, None))
        stored["preprocessor"] = blank.set_params(**{n: own.get(n) for n in blank.get_params()})
    for name in (
        model.get_params(deep=False).keys() & stored.keys()
    ):  # newer ones keep their defaults
        setattr(model, name, stored[name])
    model = model.set_map(fitted).set_output(transform=fitted.output)
    return model if device == model.device else model.set_params(device=device)
