"""The smallest eigenpairs of a graph's normalised Laplacian.

Subspace iteration with a Chebyshev filter (Zhou and Saad 2007). Sixteen vectors cost little more
than one, as each edge is one vector operation, and the spare ones widen the gap that sets the rate.
"""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from unbend.linalg.pca import fix_signs
from unbend.runtime.jit import Array, kernel
from unbend.runtime.lanes import WIDTH, depth_of, full, multiply_add
from unbend.runtime.lanes_memory import aligned, load, store
from unbend.runtime.threads import Workers

_DENSE_ROWS = 300  # up to here LAPACK is faster
_LEAST_SPARE = 6  # vectors beyond those wanted
_MOST_GROWTH = 1e5  # of one vector against another in a round; more would lose the weaker's digits
_FIRST_DEGREE = 12
# A filter of higher degree means a long, thin graph, which is cheap to factorise.
_MOST_DEGREE = 1000
_SHIFT = 1e-12  # makes the Laplacian invertible
_ROUNDING = 1e-13  # a residual this small is as good as float64 gives
_MOST_ROUNDS = 200
_BLOCK_EDGES = 200_000
_ONE = depth_of(1)


class ConvergenceError(RuntimeError):
    """The eigen-solver ran out of rounds."""


@kernel
def _step(
    lo: int,
    hi: int,
    matrix: tuple[Array, Array, Array],
    factors: tuple[float, float, float],
    now: Array,
    other: Array,
) -> None:
    """`other = factors[0] * matrix @ now + factors[1] * now + factors[2] * other`."""
    starts, targets, values = matrix
    for row in range(lo, hi):
        for column in range(0, now.shape[1], WIDTH):
            total = full(0.0, _ONE)
            for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                total = multiply_add(load(now, (targets[edge], column), _ONE), values[edge], total)
            own = load(now, (row, column), _ONE) * factors[1]
            own = multiply_add(load(other, (row, column), _ONE), factors[2], own)
            store(other, (row, column), multiply_add(total, factors[0], own))


class _Subspace:
    """Orthonormal vectors that close in on the lowest eigenvectors, without the trivial one."""

    def __init__(self, adjacency: sp.csr_array, trivial: Array, start: Array, workers: Workers):
        self._matrix = (
            adjacency.indptr.astype(np.int64),
            adjacency.indices.astype(np.uint32),
            adjacency.data,
        )
        self._trivial, self._workers = trivial, workers
        self._block = max(1, _BLOCK_EDGES * len(trivial) // adjacency.nnz)
        self.vectors, self._other = (aligned(start.shape, np.float64) for _ in range(2))
        self.vectors[:] = start

    def _apply(self, *factors: float) -> None:
        arrays = self._matrix, tuple(map(float, factors)), self.vectors, self._other
        self._workers.run(_step, len(self._trivial), self._block, *arrays)

    def damp_above(self, cutoff: float, degree: int) -> None:
        """Apply the polynomial that is 1 at eigenvalue 0 and smallest from `cutoff` to 2."""
        half, shift = 1 - cutoff / 2, cutoff / 2
        at_zero = (1 + shift) / half
        ratio = 0.0
        for step in range(degree):
            previous, ratio = ratio, 1 / (2 * at_zero - ratio) if step else 1 / at_zero
            gain = (2 if step else 1) * ratio / half
            self._apply(gain, gain * shift, -previous * ratio)
            self.vectors, self._other = self._other, self.vectors

    def solve(self) -> tuple[Array, Array]:
        """Turn the vectors into Ritz vectors. Return their eigenvalues and residuals."""
        vectors, images = self.vectors, self._other
        vectors -= np.outer(self._trivial, self._trivial @ vectors)
        sizes, axes = np.linalg.eigh(vectors.T @ vectors)
        if sizes[0] > _ROUNDING * sizes[-1]:
            vectors[:] = np.matmul(vectors, axes / np.sqrt(sizes), out=images)
        else:
            vectors[:] = np.linalg.qr(np.column_stack([self._trivial, vectors]))[0][:, 1:]
        self._apply(-1, 1, 0)
        values, rotation = scipy.linalg.eigh(vectors.T @ images, vectors.T @ vectors)
        vectors[:] = vectors @ rotation
        misses = images @ rotation - vectors * values
        return values, np.sqrt(np.einsum("ij,ij->j", misses, misses))


def laplacian_eigenpairs(
    weights: sp.csr_array, count: int, tolerance: float, rng: np.random.Generator, workers: Workers
) -> tuple[Array, Array]:
    """Return the `count` eigenpairs of `I - D^-1/2 W D^-1/2` that follow the trivial one.

    Every row needs an edge. `tolerance` bounds the error of each vector, which has unit length.
    Raises `ConvergenceError` if it is not reached.
    """
    adjacency = sp.csr_array(weights, dtype=np.float64, copy=True)
    roots = np.sqrt(adjacency.sum(axis=1))
    adjacency.data /= np.repeat(roots, np.diff(adjacency.indptr)) * roots[adjacency.indices]
    n, trivial = len(roots), roots / np.linalg.norm(roots)
    width = -(-(count + _LEAST_SPARE) // WIDTH) * WIDTH
    if n <= max(_DENSE_ROWS, 4 * width):
        # The last term moves the trivial pair to the far end.
        laplacian = np.eye(n) - adjacency.toarray() + 3 * np.outer(trivial, trivial)
        values, vectors = np.linalg.eigh(laplacian)
        return values[:count].clip(0), fix_signs(vectors[:, :count])

    subspace = _Subspace(adjacency, trivial, rng.random((n, width)) - 0.5, workers)
    subspace.damp_above(0.1, _FIRST_DEGREE)
    factors = None
    for _ in range(_MOST_ROUNDS):
        values, residuals = subspace.solve()
        allowed = np.maximum(tolerance * (values[-1] - values[:count]), _ROUNDING)
        if (residuals[:count] <= allowed).all():
            return values[:count].clip(0), fix_signs(subspace.vectors[:, :count])
        cutoff = np.clip(values[-1], _ROUNDING, 1.5)
        rates = np.arccosh(1 + 2 * (cutoff - np.append(0, values[:count])).clip(0) / (2 - cutoff))
        needed = np.log(4 * np.maximum(residuals[:count] / allowed, 1)) / rates[1:].clip(_ROUNDING)
        degree = int(min(needed.max(), np.log(_MOST_GROWTH) / rates[0])) + 1
        if degree <= _MOST_DEGREE:
            subspace.damp_above(cutoff, degree)
        else:
            factors = factors or splu(
                ((1 + _SHIFT) * sp.eye_array(n) - adjacency).tocsc(),
                permc_spec="MMD_AT_PLUS_A",
                diag_pivot_thresh=0,
                options={"SymmetricMode": True},
            )
            subspace.vectors[:] = factors.solve(subspace.vectors)
    raise ConvergenceError(
        f"The eigen-solver did not converge in {_MOST_ROUNDS} rounds: its largest residual is "
        f"{residuals[:count].max():.1e}. More neighbours make the problem easier."
    )
