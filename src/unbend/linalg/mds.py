"""Multidimensional scaling with weights."""

import numpy as np
import scipy.linalg

from unbend.linalg.pca import fix_signs
from unbend.linalg.portable import multiplier, pair_distances, rough_eigenpairs
from unbend.runtime.arrays import Array

_FLAT = 1e-12  # an eigenvalue below this share of the largest is rounding, not a direction
_TOUCHING = 1e-4  # of the longest distance; a nearer pair has no direction that rounding would keep


def _eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    last = len(matrix) - 1
    return scipy.linalg.eigh(matrix, subset_by_index=(last - count + 1, last), driver="evx")


def weighted_mds(distances: Array, weights: Array, n_components: int, rough: bool = False) -> Array:
    """Place points to match `distances`, point `i` counting `weights[i]` times.

    Axes that the distances do not fill are zero. A `rough` result is the same on every processor.
    """
    n, shares = len(distances), weights / weights.sum()
    squared, roots = distances**2, np.sqrt(shares)
    means = (squared * shares).sum(axis=1)
    gram = (
        -0.5 * (squared - means - means[:, None] + (shares * means).sum()) * np.outer(roots, roots)
    )
    values, vectors = (rough_eigenpairs if rough else _eigenpairs)(
        gram, count := min(n_components, n)
    )
    values = np.where(values > _FLAT * abs(values[-1]), values, 0)
    positions = np.zeros((n, n_components))
    positions[:, :count] = (vectors * np.sqrt(values) / roots[:, None])[:, ::-1]
    return fix_signs(positions)


def stress(distances: Array, pair_weights: Array, positions: Array) -> float:
    """Return the share of the squared distances that the positions miss, at their best scale."""
    shown, weighted = pair_distances(positions), pair_weights * distances
    size = (weighted * distances).sum() * (pair_weights * shown**2).sum()
    overlap = (weighted * shown).sum()
    return max(0.0, 1 - overlap * overlap / size) if size else 0.0


def reduce_stress(distances: Array, pair_weights: Array, positions: Array, steps: int) -> Array:
    """Move each point to the weighted mean of where all points would have it.

    That is SMACOF (de Leeuw 1977) if the weights are products of the points' own, and near it else.
    """
    shares = pair_weights / pair_weights.sum(axis=1, keepdims=True)
    weighted, means = shares * distances, multiplier(shares.T)
    for _ in range(steps):
        shown = pair_distances(positions)
        shown[shown <= _TOUCHING * shown.max()] = np.inf
        pull = weighted / shown
        outward = pull.sum(axis=1, keepdims=True) * positions - multiplier(positions)(pull)
        positions = means(positions.T).T + outward
    return positions
