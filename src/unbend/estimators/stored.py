"""Parameters and sparse attributes as the entries of a model file, and back."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.estimators.inputs import is_supplied
from unbend.graph.export import LoadedWeights, Weights
from unbend.neighbors.stored import matrix_entries, matrix_from
from unbend.neighbors.supplied import as_arrays
from unbend.preprocessing.transformers import CountsPCA, TableEncoder
from unbend.runtime.archive import Archive


def parameter_entries(parameters: dict[str, Any]) -> dict[str, Any]:
    entries = {f"parameters.{name}": value for name, value in parameters.items()}
    if not isinstance(parameters["random_state"], int | np.integer):
        entries["parameters.random_state"] = None  # a generator has moved on since the fit
    if not isinstance(start := parameters.get("init", ""), str):
        entries["parameters.init"] = np.asarray(start, np.float64)
    if keywords := parameters["metric_kwds"]:
        entries["parameters.metric_kwds"] = list(keywords)
        for name, value in keywords.items():
            entries[f"metric_kwds.{name}"] = np.asarray(value, float) if np.ndim(value) else value
    if (preprocessor := parameters["preprocessor"]) is not None:
        settings = {
            name: np.asarray(one, object).tolist()
            for name, one in preprocessor.get_params().items()
        }
        entries["parameters.preprocessor"] = settings
    if "precomputed_knn" in parameters:
        entries["parameters.precomputed_knn"] = None
        if is_supplied(parameters["precomputed_knn"]):
            entries["knn.indices"], entries["knn.distances"] = as_arrays(
                parameters["precomputed_knn"]
            )
    return entries


def parameters_from(archive: Archive, names: list[str]) -> dict[str, Any]:
    """Return the stored parameters. One that is newer than the file keeps its default."""
    stored = [name for name in names if f"parameters.{name}" in archive]
    parameters = {name: archive.value(f"parameters.{name}", object) for name in stored}
    archive.value("parameters.n_jobs", int | None)  # the only one that a fitted model still reads
    if isinstance(keywords := parameters.get("metric_kwds"), list):
        parameters["metric_kwds"] = {
            name: archive.value(f"metric_kwds.{name}", object) for name in keywords
        }
    if "precomputed_knn" in parameters and "knn.indices" in archive:
        parts = "knn.indices", "knn.distances"
        parameters["precomputed_knn"] = tuple(archive.value(part, np.ndarray) for part in parts)
    if parameters.get("preprocessor") is not None:
        kind = CountsPCA if archive.value("prepare", str) == "counts" else TableEncoder
        settings = archive.value("parameters.preprocessor", dict)
        parameters["preprocessor"] = kind(**{n: settings.get(n) for n in kind().get_params()})
    return parameters


def graph_entries(weights: Weights) -> dict[str, Any]:
    return matrix_entries("graph", weights.upper)


def graph_from(archive: Archive, n: int) -> Weights:
    upper = sp.csr_matrix(matrix_from(archive, "graph", n))
    if upper.shape[0] != n:
        raise archive.damaged("its graph does not have a row for each training row")
    return LoadedWeights(upper)
