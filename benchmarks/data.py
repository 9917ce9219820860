"""The data sets, read from folders that the caller names."""

import csv
import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import PCA


@dataclass(frozen=True)
class DataSet:
    X: Any
    labels: np.ndarray | None = None
    metric: str = "euclidean"
    n_components: int = 2
    supervised: bool = False
    densmap: bool = False
    whole: bool = False  # whether each class is one cluster in the data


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
    "mnist-50": ("mnist50", "euclidean", 2),
}
NAMES = [*_FILES, "fashion-50", "fashion-mnist"]
# Name: the set that it varies, and how.
_VARIATIONS = {
    "fashion-50-manhattan": ("fashion-50", {"metric": "manhattan"}),
    "fashion-50-densmap": ("fashion-50", {"densmap": True}),
    "fashion-mnist-supervised": ("fashion-mnist", {"supervised": True}),
}
OTHER_NAMES = ["tf-idf", "fingerprints", *_VARIATIONS]
_PCA_ROWS = 50_000


def debian_packages(folder: Path) -> list[dict[str, str]]:
    with gzip.open(folder / "debian_packages.tsv.gz", "rt", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _fashion(folder: Path, kind: str, header: int) -> np.ndarray:
    parts = (
        gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes())
        for part in ("train", "t10k")
    )
    return np.concatenate([np.frombuffer(part, np.uint8, offset=header) for part in parts])


def load(name: str, folder: Path, fashion_folder: Path) -> DataSet:
    """Return a data set as float32, which is the fastest input for every tool."""
    if name in _VARIATIONS:
        return replace(load(_VARIATIONS[name][0], folder, fashion_folder), **_VARIATIONS[name][1])
    if name == "million":
        return shifted_fashion(fashion_folder, 1_000_000)
    if name == "tf-idf":
        sections = np.array([package["label"] for package in debian_packages(folder)])
        X = sp.csr_matrix(sp.load_npz(folder / "debian_packages_tfidf.npz"), dtype=np.float32)
        return DataSet(X, sections, "cosine")
    if name == "fingerprints":
        return DataSet(
            sp.csr_matrix(sp.load_npz(folder / "wehi_morgan.npz"), dtype=np.float32),
            None,
            "jaccard",
        )
    if name in _FILES:
        file, metric, n_components = _FILES[name]
        arrays = np.load(folder / f"{file}.npz")
        X, labels = np.ascontiguousarray(arrays["X"], np.float32), arrays.get("y")
        return DataSet(X, labels, metric, n_components, whole=file == "mnist50")
    X = _fashion(fashion_folder, "images-idx3", 16).reshape(-1, 784).astype(np.float32)
    if name == "fashion-50":
        X = np.ascontiguousarray(PCA(50, svd_solver="covariance_eigh").fit_transform(X))
    return DataSet(X, _fashion(fashion_folder, "labels-idx1", 8))


def shifted_fashion(fashion_folder: Path, n: int, columns: int = 50, reach: int = 6) -> DataSet:
    """Draw distinct pairs of an image and a shift of up to `reach` pixels, through a PCA."""
    images, rng = load("fashion-mnist", Path(), fashion_folder), np.random.default_rng(0)
    pictures, side = images.X.reshape(-1, 28, 28), 2 * reach + 1
    framed = np.pad(pictures, ((0, 0), (reach, reach), (reach, reach)))
    windows = np.lib.stride_tricks.sliding_window_view(framed, (28, 28), axis=(1, 2))

    def draw(count: int) -> tuple[np.ndarray, ...]:
        shape = len(pictures), side, side
        return np.unravel_index(rng.choice(np.prod(shape), count, replace=False), shape)

    pca = PCA(columns, svd_solver="covariance_eigh").fit(windows[draw(_PCA_ROWS)].reshape(-1, 784))
    picks, X = draw(n), np.empty((n, columns), np.float32)
    for lo in range(0, n, _PCA_ROWS):
        some = windows[tuple(axis[lo : lo + _PCA_ROWS] for axis in picks)]
        X[lo : lo + _PCA_ROWS] = pca.transform(some.reshape(-1, 784))
    return DataSet(X, images.labels[picks[0]])


def spliced_texts(folder: Path, n: int) -> DataSet:
    """Join two descriptions of one Debian section, and keep each word with a chance of 0.7."""
    texts, rng = load("tf-idf", folder, Path()), np.random.default_rng(0)
    order = np.argsort(texts.labels, kind="stable")
    _, starts, sections, sizes = np.unique(texts.labels[order], True, True, True)
    first = rng.integers(len(order), size=n)
    second = starts[sections[first]] + rng.integers(sizes[sections[first]])
    X = texts.X[order[first]] + texts.X[order[second]]
    X.data *= rng.random(X.nnz) < 0.7
    X.eliminate_zeros()
    return DataSet(X, texts.labels[order[first]], "cosine")


@dataclass(frozen=True)
class Setup:
    """What the command line asked for."""

    folder: Path
    fashion_folder: Path
    sets: list[str]
    tools: list[str]
    seeds: int

    def load(self, name: str) -> DataSet:
        return load(name, self.folder, self.fashion_folder)
