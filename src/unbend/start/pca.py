"""The PCA start."""

import numpy as np

from unbend.linalg.pca import principal_axes
from unbend.runtime.arrays import Array

_SAMPLE, _ITERATIONS = 5000, 6
_FAR, _BULK = 3.0, 0.99  # a row is pulled in to this multiple of this quantile of the radii


def _pulled_in(rows: Array, centre: Array, limit: float) -> Array:
    radii = np.linalg.norm(rows - centre, axis=1, keepdims=True)
    return (rows - centre) * (limit / np.maximum(radii, limit))


def pca_positions(rows: Array, n_components: int, rng: np.random.Generator) -> Array:
    """Project on the leading axes, which an outlier cannot claim. Missing axes are zero."""
    sample = rows[rng.choice(len(rows), min(len(rows), _SAMPLE), replace=False)].astype(float)
    centre = np.median(sample, axis=0)
    radius = np.quantile(np.linalg.norm(sample - centre, axis=1), _BULK, method="lower")
    limit = _FAR * radius or 1.0
    axes, _ = principal_axes(_pulled_in(sample, centre, limit), n_components, _ITERATIONS, rng)
    points = np.zeros((len(rows), n_components))
    points[:, : axes.shape[1]] = _pulled_in(rows @ axes.astype(rows.dtype), centre @ axes, limit)
    return points
