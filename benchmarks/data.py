"""The data sets, read from folders that the caller names."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA


@dataclass(frozen=True)
class DataSet:
    X: np.ndarray
    labels: np.ndarray | None = None
    metric: str = "euclidean"
    n_components: int = 2


# Name: the file in the data folder, the metric and the components of the map.
_FILES = {
    "coil20": ("coil20", "euclidean", 2),
    "isolet": ("isolet", "euclidean", 2),
    "paul15": ("paul15", "euclidean", 2),
    "mammoth10k": ("mammoth10k", "euclidean", 2),
    "flowsom": ("flowsom_flow", "euclidean", 2),
    "thymus": ("thymus_cytof", "euclidean", 2),
    "mammoth50k": ("mammoth50k", "euclidean", 2),
    "sentences": ("debian_packages_minilm", "cosine", 2),
    "sentences-5d": ("debian_packages_minilm", "cosine", 5),
}
NAMES = [*_FILES, "fashion-50", "fashion-mnist"]


def _fashion(folder: Path, kind: str, header: int) -> np.ndarray:
    parts = (
        gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes())
        for part in ("train", "t10k")
    )
    return np.concatenate([np.frombuffer(part, np.uint8, offset=header) for part in parts])


def load(name: str, folder: Path, fashion_folder: Path) -> DataSet:
    """Return a data set as float32, which is the fastest input for every tool."""
    if name in _FILES:
        file, metric, n_components = _FILES[name]
        arrays = np.load(folder / f"{file}.npz")
        X, labels = np.ascontiguousarray(arrays["X"], np.float32), arrays.get("y")
        return DataSet(X, labels, metric, n_components)
    X = _fashion(fashion_folder, "images-idx3", 16).reshape(-1, 784).astype(np.float32)
    if name == "fashion-50":
        X = np.ascontiguousarray(PCA(50, svd_solver="covariance_eigh").fit_transform(X))
    return DataSet(X, _fashion(fashion_folder, "labels-idx1", 8))
