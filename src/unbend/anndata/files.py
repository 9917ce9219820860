"""Opens an h5ad file so that only what is used gets read, and adds elements to one."""

import functools
import io
import shutil
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import scipy.sparse as sp
from anndata.io import read_elem, sparse_dataset, write_elem

from unbend.anndata.genes import described, loadings_of, pca_settings, stored_axes
from unbend.anndata.keys import loadings_key
from unbend.preprocessing.loadings import Genes, Loadings


def _read(element: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of old encodings, which are harmless
        return read_elem(element)


class StoredRows:
    """A matrix of compressed rows on disk."""

    def __init__(self, group: Any) -> None:
        self._rows = sparse_dataset(group)
        self.shape, self.nnz = self._rows.shape, len(group["data"])

    def __getitem__(self, rows: Any) -> sp.csr_array:
        matrix = sp.csr_array(self._rows[rows])
        matrix.check_format(full_check=True)
        return matrix


def _matrix(element: Any) -> Any:
    """Leave a matrix on disk if its rows can be read from there."""
    if isinstance(element, h5py.Dataset):
        return element
    if element.attrs.get("encoding-type") == "csr_matrix":
        return StoredRows(element)
    values = _read(element)
    return sp.csr_array(values) if sp.issparse(values) else np.asarray(values)


def _is_numbered(group: Any) -> bool:
    """From anndata 0.14 on, a mapping may number its children, and list their names as "keys"."""
    return group.attrs.get("encoding-version") == "0.2.0"


def _children(group: Any) -> dict[str, Any]:
    if _is_numbered(group):
        return {str(name): group[f"item_{at}"] for at, name in enumerate(_read(group["keys"]))}
    return dict(group)


def _put(group: Any, name: str, element: Any) -> None:
    if not _is_numbered(group):
        has_slash = any("/" in column for column in getattr(element, "columns", ()))
        return write_elem(group, name, element, compat="0.14" if has_slash else "0.13")
    names = list(dict.fromkeys([*_children(group), name]))
    write_elem(group, f"item_{names.index(name)}", element)
    write_elem(group, "keys", np.array(names, object))


class _Group(Mapping[str, Any]):
    def __init__(self, group: Any, read: Any) -> None:
        self._group, self._read = group, functools.cache(lambda name: read(group[name]))

    def __getitem__(self, name: str) -> Any:
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._group

    def __iter__(self) -> Iterator[str]:
        return iter(self._group)

    def __len__(self) -> int:
        return len(self._group)


def write_cells(path: Path, X: Any, cells: Any, genes: list[str]) -> None:
    """Write a new file of just a matrix, with the names that there are."""
    adata = anndata.AnnData(sp.csr_matrix(X) if sp.issparse(X) else np.array(X))
    adata.var_names = genes or adata.var_names
    adata.obs_names = adata.obs_names if cells is None else list(map(str, cells))
    adata.write_h5ad(path)


class H5ad:
    """It has the attributes of an AnnData object, and `matrices` for "X", "raw" and the rest."""

    def __init__(self, path: Path, mode: str = "r") -> None:
        self.file = h5py.File(path, mode)
        self._original: Path | io.BytesIO = path
        if not {"obs", "var"} <= set(self.file):
            raise ValueError("It is an HDF5 file, but neither AnnData's nor Cell Ranger's.")
        if isinstance(self.file["obs"], h5py.Dataset):  # from before anndata 0.7
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._original = io.BytesIO()
                self.file = h5py.File(self._original, "w")
                write_elem(self.file, "/", anndata.read_h5ad(path))
                self.file.flush()
        self.obsm, self.varm, self.layers = (
            _Group(self._elements(name), _matrix) for name in ("obsm", "varm", "layers")
        )
        self.uns = _Group(self._elements("uns"), _read)
        paths = {"X": "X", "raw": "raw/X"}
        elements = {key: self.file[path] for key, path in paths.items() if path in self.file}
        self.matrices = _Group(
            elements | self._elements("obsm") | self._elements("layers"), _matrix
        )

    def _elements(self, part: str) -> dict[str, Any]:
        return _children(self.file[part]) if part in self.file else {}

    @property
    def X(self) -> Any:
        return self.matrices.get("X")

    @functools.cached_property
    def obs(self) -> Any:
        return _read(self.file["obs"])

    @functools.cached_property
    def var(self) -> Any:
        return _read(self.file["var"])

    def var_of(self, part: str) -> Any:
        return _read(self.file["raw/var"]) if part == "raw" else self.var

    def genes(self, part: str) -> Genes:
        return described(self.matrices[part], self.var_of(part))

    def loadings(self, key: str) -> Loadings:
        return loadings_of(self, key)

    def layer_of(self, key: str) -> str:
        """Return the matrix that `obsm[key]` was made from."""
        return pca_settings(self, key).get("layer") or "X"

    def has_axes(self, key: str, loadings: Loadings) -> bool:
        """Whether `obsm[key]` comes from the very PCA of these loadings."""
        is_stored = loadings_key(key) in self.varm
        return is_stored and np.array_equal(stored_axes(self, key)[1], loadings.axes)

    def copy_to(self, path: Path) -> None:
        if isinstance(self._original, Path):
            shutil.copyfile(self._original, path)
        else:
            path.write_bytes(self._original.getvalue())

    def add(self, elements: dict[str, Any]) -> None:
        """Write elements under paths such as "obsm/X_umap"."""
        for path, element in elements.items():
            part, _, name = path.rpartition("/")
            if part and part not in self.file:
                write_elem(self.file, part, {})
            _put(self.file[part or "/"], name, element)
