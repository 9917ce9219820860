"""Small, rough linear algebra that gives the same bits on every processor.

BLAS adds in an order that depends on the processor. So it is given whole numbers, of so few bits
that every sum is exact. They keep about six digits of the largest entry.
"""

import math
from collections.abc import Callable

import numpy as np

from unbend.runtime.arrays import Array

_EXACT_BITS = 53  # of a float64
_SPARE, _PRODUCTS, _FEWEST_ITERATIONS = 1, 80, 6  # of orthogonal iteration; enough for a start
_ROUNDING = 1e-6  # of the largest eigenvalue


def _whole(values: Array, terms: int) -> tuple[Array, float]:
    """Return whole numbers, of which so many products have an exact sum, and their unit."""
    bits = (_EXACT_BITS - terms.bit_length()) // 2
    unit = math.ldexp(1.0, max(math.frexp(np.abs(values).max(initial=0))[1] - bits, -1000))
    return np.rint(np.divide(values, unit, dtype=float)), unit


def multiplier(right: Array) -> Callable[[Array], Array]:
    """Return the function `left @ right`."""
    right, right_unit = _whole(right, len(right))

    def times(left: Array) -> Array:
        left, unit = _whole(left, len(right))
        return (left @ right + 0.0) * (unit * right_unit)  # a sum's zero may have either sign

    return times


def pair_distances(points: Array) -> Array:
    points, unit = _whole(points, 4 * points.shape[1])
    products = points @ points.T
    return np.sqrt(products.diagonal() + products.diagonal()[:, None] - 2 * products) * unit


def orthonormal(vectors: Array) -> Array:
    """Make each row a unit vector at right angles to those before it, or else 0."""
    vectors, scratch = np.array(vectors, order="C"), np.empty(vectors.shape, vectors.dtype)
    least = (16 * np.finfo(vectors.dtype).eps) ** 2 * np.square(vectors).sum(axis=1)
    for at, vector in enumerate(vectors):
        squared = np.square(vector).sum()
        vector *= 1 / np.sqrt(squared) if squared > least[at] else 0
        rest, parts = vectors[at + 1 :], scratch[at + 1 :]
        overlaps = np.multiply(rest, vector, out=parts).sum(axis=1, keepdims=True)
        rest -= np.multiply(overlaps, vector, out=parts)
    return vectors


def rough_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """Return about the `count` largest eigenvalues of a symmetric matrix, and their vectors."""
    width = min(count + _SPARE + count // 2, len(matrix))  # negative eigenvalues take room too
    times, vectors = multiplier(matrix), np.random.default_rng(0).random((width, len(matrix))) - 0.5
    for _ in range(max(_FEWEST_ITERATIONS, _PRODUCTS // width)):
        vectors = orthonormal(times(vectors))
    values = (times(vectors) * vectors).sum(axis=1)
    order = np.argsort(values, kind="stable")[-count:]
    return np.where(values > _ROUNDING * values.max(), values, 0)[order], vectors[order].T
