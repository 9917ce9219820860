"""Estimates the memory of a fit, beyond the input and the program itself."""

from typing import Any, NamedTuple

import scipy.sparse as sp

from unbend.data.metrics import BINARY
from unbend.runtime.memory import check_fits

MOST_ROWS = 2_000_000_000  # row numbers have 32 bits; offsets into edges have 64
# Bytes for a dense value (float32 and its sketch), and for a sparse one (it is copied and indexed).
_DENSE_VALUE, _SPARSE_VALUE = 5, 48
_PROJECTION = 512  # bytes for the dense stand-in of a sparse or binary row


class Footprint(NamedTuple):
    """The peak bytes for each row, as traced on a graph in which half of the edges are mutual."""

    per_neighbor: int
    per_component: int
    fixed: int

    def per_row(self, n_neighbors: int, n_components: int) -> int:
        return self.per_neighbor * n_neighbors + self.per_component * n_components + self.fixed


SEARCH = Footprint(44, 0, 40)


def stored_bytes(X: Any, metric: Any) -> int:
    n, columns = map(int, X.shape)
    if metric == "precomputed":
        return 0
    if sp.issparse(X):
        return _SPARSE_VALUE * int(X.nnz) + _PROJECTION * n
    return n * (columns // 8 + _PROJECTION if metric in BINARY else _DENSE_VALUE * columns)


def check_size(shape: tuple[int, int], stored: int, per_row: int) -> None:
    n, columns = map(int, shape)
    if n > MOST_ROWS:
        raise ValueError(f"X has {n:,} rows, but the limit is {MOST_ROWS:,}. Fit a sample of them.")
    advice = (
        "Keep fewer columns, as by PCA, or let unbend.dask.fit hold them"
        if stored > n * per_row
        else "Lower n_neighbors or n_components"
    )
    check_fits(
        stored + n * per_row,
        f"Fitting {n:,} x {columns:,}",
        f"{advice}; or fit a sample, and transform the rest.",
    )
