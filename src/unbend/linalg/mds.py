"""Multidimensional scaling with weights."""

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist

from unbend.linalg.pca import fix_signs
from unbend.runtime.jit import Array

_FLAT = 1e-12  # an eigenvalue below this share of the largest is rounding, not a direction


def weighted_mds(distances: Array, weights: Array, n_components: int) -> Array:
    """Place points to match `distances`, point `i` counting `weights[i]` times.

    Axes that the distances do not fill are zero.
    """
    n, shares = len(distances), weights / weights.sum()
    squared, roots = distances**2, np.sqrt(shares)
    means = squared @ shares
    gram = -0.5 * (squared - means - means[:, None] + shares @ means) * np.outer(roots, roots)
    count = min(n_components, n)
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=(n - count, n - 1), driver="evx")
    values = np.where(values > _FLAT * abs(values[-1]), values, 0)
    positions = np.zeros((n, n_components))
    positions[:, :count] = (vectors * np.sqrt(values) / roots[:, None])[:, ::-1]
    return fix_signs(positions)


def stress(distances: Array, pair_weights: Array, positions: Array) -> float:
    """Return the share of the squared distances that the positions miss, at their best scale."""
    shown = cdist(positions, positions)
    weighted = pair_weights * distances
    size = np.vdot(weighted, distances) * np.vdot(pair_weights * shown, shown)
    return max(0.0, 1 - np.vdot(weighted, shown) ** 2 / size) if size else 0.0


def reduce_stress(distances: Array, pair_weights: Array, positions: Array, steps: int) -> Array:
    """Take steps of SMACOF (de Leeuw 1977). Every pair needs a weight above 0."""
    pair_weights = pair_weights / pair_weights.mean()
    solve = np.linalg.inv(np.diag(pair_weights.sum(axis=1)) - pair_weights + 1)
    weighted = pair_weights * distances
    for _ in range(steps):
        shown = cdist(positions, positions)
        shown[shown <= _FLAT * shown.max()] = np.inf
        pull = weighted / shown
        positions = solve @ (pull.sum(axis=1)[:, None] * positions - pull @ positions)
    return positions
