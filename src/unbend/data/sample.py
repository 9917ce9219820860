"""The rows from which a preparation is learnt."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.runtime.arrays import Array

_USUAL_ROWS = 20_000  # enough for medians, variable genes and principal axes


def sampled(matrix: Any, size: int = _USUAL_ROWS) -> Any:
    """Return the same random rows on every call, in their order. The matrix may lie on disk."""
    if (n := matrix.shape[0]) <= size:
        return matrix[:]
    return matrix[np.sort(np.random.default_rng(0).choice(n, size, replace=False))]


def dense(values: Any) -> Array:
    return values.toarray() if sp.issparse(values) else np.asarray(values)
