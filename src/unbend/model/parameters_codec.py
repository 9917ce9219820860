"""Parameters as the entries of a model file, and back."""

from typing import Any

import numpy as np

from unbend.index.precomputed.neighbors import as_arrays, has_neighbors
from unbend.runtime.archive import Archive

_KEYWORDS = "metric_kwds", "metric_params"  # dicts that may hold arrays


def parameter_entries(parameters: dict[str, Any]) -> dict[str, Any]:
    entries = {f"parameters.{name}": value for name, value in parameters.items()}
    if not isinstance(parameters.get("random_state"), int | np.integer):
        entries["parameters.random_state"] = None  # a generator has moved on since the fit
    if not isinstance(start := parameters.get("init", ""), str):
        entries["parameters.init"] = np.asarray(start, np.float64)
    if (pins := parameters.get("pins")) is not None:
        entries["parameters.pins"] = np.asarray(pins, np.float64)
    if np.ndim(strength := parameters.get("pin_strength", 0)):
        entries["parameters.pin_strength"] = np.asarray(strength, np.float64)
    for key in filter(parameters.get, _KEYWORDS):
        entries[f"parameters.{key}"] = list(parameters[key])
        for name, value in parameters[key].items():
            entries[f"{key}.{name}"] = np.asarray(value, float) if np.ndim(value) else value
    if "callback" in parameters:
        epochs = np.asarray(parameters["callback_epochs"]).tolist()
        entries |= {"parameters.callback": None, "parameters.callback_epochs": epochs}
    if "precomputed_knn" in parameters:
        entries["parameters.precomputed_knn"] = None
        if has_neighbors(parameters["precomputed_knn"]):
            entries["knn.indices"], entries["knn.distances"] = as_arrays(
                parameters["precomputed_knn"]
            )
    return entries


def parameters_from(archive: Archive) -> dict[str, Any]:
    parameters = archive.group("parameters")
    # A fitted model still reads these two.
    if archive.value("parameters.n_jobs", int | None) == 0:
        raise archive.damaged("parameters.n_jobs is 0")
    if parameters.get("preprocessor") is not None:
        archive.value("parameters.preprocessor", dict)
        archive.value("prepare", str)
    for key in _KEYWORDS:
        if isinstance(names := parameters.get(key), list):
            parameters[key] = {name: archive.value(f"{key}.{name}", object) for name in names}
    if "precomputed_knn" in parameters and "knn.indices" in archive:
        parts = "knn.indices", "knn.distances"
        parameters["precomputed_knn"] = tuple(archive.value(part, np.ndarray) for part in parts)
    return parameters
