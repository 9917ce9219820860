"""Parameters and sparse attributes as the entries of a model file, and back."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.estimators.inputs import is_supplied
from unbend.neighbors.supplied import as_arrays
from unbend.runtime.archive import Archive


def parameter_entries(parameters: dict[str, Any]) -> dict[str, Any]:
    entries = {f"parameters.{name}": value for name, value in parameters.items()}
    if not isinstance(parameters["random_state"], int | np.integer):
        entries["parameters.random_state"] = None  # a generator has moved on since the fit
    if not isinstance(start := parameters.get("init", ""), str):
        entries["parameters.init"] = np.asarray(start, np.float64)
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
    if "precomputed_knn" in parameters and "knn.indices" in archive:
        parts = "knn.indices", "knn.distances"
        parameters["precomputed_knn"] = tuple(archive.value(part, np.ndarray) for part in parts)
    return parameters


def graph_entries(matrix: sp.csr_matrix) -> dict[str, Any]:
    """Store the upper half of a symmetric matrix with an empty diagonal."""
    upper = sp.triu(matrix, 1, format="csr")
    return {
        "graph.starts": upper.indptr.astype(np.int64),
        "graph.targets": upper.indices.astype(np.int32),
        "graph.weights": upper.data.astype(np.float32),
    }


def graph_from(archive: Archive, n: int) -> sp.csr_matrix:
    targets = archive.array("graph.targets", np.int32, (None,), 0, n - 1)
    weights = archive.array("graph.weights", np.float32, targets.shape, 0, np.inf)
    upper = sp.csr_matrix(
        (weights, targets, archive.starts("graph.starts", n, len(targets))), (n, n)
    )
    return upper + upper.T
