"""Opens a model file as the model that wrote it, and loads only the code that this needs."""

import os
from typing import Any

import unbend
from unbend.compact.model import compact_from
from unbend.runtime.archive import Archive


def _estimator(archive: Archive) -> Any:
    from sklearn.base import clone

    from unbend.model.file import map_from
    from unbend.preprocessing.transformers import fitted_transformer

    fitted = map_from(archive)
    model, stored = getattr(unbend, fitted.method)(), dict(fitted.parameters)
    if (own := stored.get("preprocessor")) is not None and fitted.preparation is not None:
        blank = clone(fitted_transformer(fitted.preparation, None))
        stored["preprocessor"] = blank.set_params(**{n: own.get(n) for n in blank.get_params()})
    for name in model.get_params(deep=False).keys() & stored.keys():  # newer ones keep defaults
        setattr(model, name, stored[name])
    return model.set_map(fitted).set_output(transform=fitted.output)


def load(path: str | os.PathLike[str], device: str = "cpu") -> Any:
    """Read a model that `save` wrote. No code in the file can run, and no index is rebuilt.

    Parameters
    ----------
    path : str or path
    device : str, default="cpu"
        Where a UMAP of any kind will place new rows, wherever it was fitted.

    Returns
    -------
    estimator or CompactMap
        Fitted, and with the other parameters that it was saved with.

    Raises
    ------
    ModelFileError
        If the file is not a model, is cut short or altered, or comes from a newer release.
    """
    kind = (archive := Archive(path)).value("estimator", str)
    if kind == "CompactMap":
        if device != "cpu":
            raise ValueError("A compact model runs on the CPU. For a GPU, export it with to_onnx.")
        return compact_from(archive)
    if kind == "AlignedUMAP":
        parts = (archive.part(f"slices.{at}") for at in range(archive.value("n_slices", int, 1)))
        model = unbend.AlignedUMAP.from_archive(archive, list(map(_estimator, parts)))
    else:
        model = _estimator(archive)
    return model if device == model.device else model.set_params(device=device)
