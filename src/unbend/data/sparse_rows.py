"""Sparse rows as they are stored, and sparse matrices in a model file."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.space import LARGEST
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array
from unbend.runtime.seeds import mix

Compressed = tuple[Array, Array, Array]


def compressed(matrix: Any) -> Compressed:
    return (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.uint32),
        matrix.data.astype(np.float32),
    )


@dataclass(frozen=True)
class SparseRows:
    """A canonical float32 CSR array that counts and selects its rows as a dense array does."""

    matrix: sp.csr_array

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: Any) -> "SparseRows":
        return SparseRows(self.matrix[rows])

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def hashes(self) -> Array:
        entries = mix(self.matrix.data.view(np.uint32), self.matrix.indices + 1)
        return np.diff(np.append(np.uint64(0), entries.cumsum())[self.matrix.indptr])


def matrix_entries(name: str, matrix: Any) -> dict[str, Any]:
    return {
        f"{name}.starts": matrix.indptr.astype(np.int64),
        f"{name}.targets": matrix.indices.astype(np.int32, copy=False),
        f"{name}.weights": matrix.data.astype(np.float32, copy=False),
    }


def matrix_from(archive: Archive, name: str, columns: int) -> sp.csr_array:
    targets = archive.array(f"{name}.targets", np.int32, (None,), 0, columns - 1)
    weights = archive.array(f"{name}.weights", np.float32, targets.shape, -LARGEST, LARGEST)
    n = max(archive.value(f"{name}.starts", np.ndarray).size - 1, 1)
    starts = archive.starts(f"{name}.starts", n, len(targets))
    return sp.csr_array((weights, targets, starts), (n, columns))
