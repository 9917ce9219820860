"""The smallest eigenpairs of a graph's normalised Laplacian.

Subspace iteration with a Chebyshev filter (Zhou and Saad 2007). Sixteen vectors cost little more
than one, as each edge is one vector operation, and the spare ones widen the gap that sets the rate.
The vectors start from those of a coarser graph, found in the same way.
"""

import functools
from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from unbend.linalg.aggregate import aggregate
from unbend.linalg.pca import fix_signs
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import kernel
from unbend.runtime.lanes.memory import load, store
from unbend.runtime.lanes.ops import multiply_add
from unbend.runtime.lanes.vector import ONE, WIDTH, full
from unbend.runtime.threads import Workers

_DENSE_ROWS = 300  # up to here LAPACK is faster
_LEAST_SPARE = 6  # vectors beyond those wanted
_MOST_GROWTH = 1e5  # of one vector against another in a round; more would lose the weaker's digits
_SMOOTHING = 0.1, 12  # the cutoff and degree of the first filter, which removes the start's steps
_ROUGH = 0.1  # the tolerance on coarser graphs
# A filter of higher degree means a long, thin graph, which is cheap to factorise.
_MOST_DEGREE = 1000
_SHIFT = 1e-12  # makes the Laplacian invertible
_ROUNDING = 1e-13  # a residual this small is as good as float64 gives
_TIED = 1e-3  # if all the eigenvalues lie this close, as in a clique, any of their vectors will do
_MOST_ROUNDS = 200
_NOISE = 0.01  # in the start, against a unit vector
_BLOCK_EDGES, _SUM_ROWS = 200_000, 4096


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
            edge, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
            total, second = full(0.0, ONE), full(0.0, ONE)  # two sums halve the wait for each
            while edge + np.uint64(1) < end:
                total = multiply_add(load(now, (targets[edge], column), ONE), values[edge], total)
                edge += np.uint64(1)
                second = multiply_add(load(now, (targets[edge], column), ONE), values[edge], second)
                edge += np.uint64(1)
            if edge < end:
                total = multiply_add(load(now, (targets[edge], column), ONE), values[edge], total)
            total += second
            own = load(now, (row, column), ONE) * factors[1]
            own = multiply_add(load(other, (row, column), ONE), factors[2], own)
            store(other, (row, column), multiply_add(total, factors[0], own))


class _Subspace:
    """Orthonormal vectors that close in on the lowest eigenvectors, without the trivial one."""

    def __init__(self, adjacency: sp.csr_array, trivial: Array, start: Array, workers: Workers):
        targets = adjacency.indices.astype(np.int32, copy=False).view(np.uint32)
        self._matrix = adjacency.indptr.astype(np.int64), targets, adjacency.data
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

    def _summed(self, term: Callable[[slice], Array]) -> Array:
        """Add up a term over fixed blocks of rows, in a fixed order."""
        n = len(self._trivial)
        jobs = (functools.partial(term, slice(lo, lo + _SUM_ROWS)) for lo in range(0, n, _SUM_ROWS))
        return np.sum(self._workers.together(*jobs), axis=0)

    def solve(self) -> tuple[Array, Array]:
        """Turn the vectors into Ritz vectors. Return their eigenvalues and residuals."""
        vectors, images, trivial = self.vectors, self._other, self._trivial
        overlap = self._summed(lambda at: trivial[at] @ vectors[at])

        def deflate(at: slice) -> Array:
            vectors[at] -= np.outer(trivial[at], overlap)
            return vectors[at].T @ vectors[at]

        def turn(at: slice, matrix: Array) -> Array:
            vectors[at] = vectors[at] @ matrix
            return vectors[at].T @ vectors[at]

        def misses(at: slice) -> Array:
            vectors[at] = vectors[at] @ rotation
            residuals = images[at] @ rotation - vectors[at] * values
            return np.einsum("ij,ij->j", residuals, residuals)

        sizes, axes = np.linalg.eigh(self._summed(deflate))
        if sizes[0] > _ROUNDING * sizes[-1]:
            gram = self._summed(functools.partial(turn, matrix=axes / np.sqrt(sizes)))
        else:
            vectors[:] = np.linalg.qr(np.column_stack([trivial, vectors]))[0][:, 1:]
            gram = np.eye(len(sizes))
        self._apply(-1, 1, 0)
        values, rotation = scipy.linalg.eigh(
            self._summed(lambda at: vectors[at].T @ images[at]), gram
        )
        return values, np.sqrt(self._summed(misses))


def _start(
    weights: sp.csr_array,
    roots: Array,
    count: int,
    width: int,
    rng: np.random.Generator,
    workers: Workers,
) -> Array:
    n = len(roots)
    starts, targets = weights.indptr.astype(np.int64), weights.indices.astype(np.int32, copy=False)
    groups, size = aggregate(starts, targets, weights.data)
    noise = rng.random((n, width)) - 0.5
    if not 2 * width < size < n // 2:
        return noise
    members = sp.csr_array((np.ones(n), groups, np.arange(n + 1, dtype=np.int32)), (n, size))
    coarse = members.T.tocsr() @ sp.csr_array(
        (weights.data, groups[weights.indices], weights.indptr), (n, size)
    )
    vectors = _lowest(coarse, count, width, _ROUGH, rng, workers)[1]
    vectors /= np.sqrt(coarse.sum(axis=1))[:, None]
    # The noise lets the filter find an eigenvector that the coarse graph cannot show.
    return vectors[groups] * roots[:, None] + noise * (_NOISE / n**0.5)


def _lowest(
    weights: sp.csr_array,
    count: int,
    width: int,
    tolerance: float,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Array, Array]:
    """Return `width` eigenpairs, of which the first `count` meet the tolerance."""
    roots = np.sqrt(weights.sum(axis=1))
    n, trivial = len(roots), roots / np.linalg.norm(roots)

    def normalised() -> sp.csr_array:
        values = weights.data / (np.repeat(roots, np.diff(weights.indptr)) * roots[weights.indices])
        return sp.csr_array((values, weights.indices, weights.indptr), (n, n))

    if n <= max(_DENSE_ROWS, 4 * width):
        # The last term moves the trivial pair to the far end.
        laplacian = np.eye(n) - normalised().toarray() + 3 * np.outer(trivial, trivial)
        return scipy.linalg.eigh(laplacian, subset_by_index=(0, min(width, n) - 1), driver="evx")
    start, adjacency = workers.together(
        lambda: _start(weights, roots, count, width, rng, workers), normalised
    )
    subspace, factors = _Subspace(adjacency, trivial, start, workers), None
    subspace.damp_above(*_SMOOTHING)
    for _ in range(_MOST_ROUNDS):
        values, residuals = subspace.solve()
        gaps = np.maximum(values[-1] - values[:count], _TIED * values[-1])
        allowed = np.maximum(tolerance * gaps, _ROUNDING)
        if (residuals[:count] <= allowed).all():
            return values, subspace.vectors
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


def laplacian_eigenpairs(
    weights: sp.csr_array, count: int, tolerance: float, rng: np.random.Generator, workers: Workers
) -> tuple[Array, Array]:
    """Return the `count` eigenpairs of `I - D^-1/2 W D^-1/2` that follow the trivial one.

    Every row needs an edge. `tolerance` bounds the error of each vector, which has unit length.
    Raises `ConvergenceError` if it is not reached.
    """
    weights = sp.csr_array(
        (weights.data.astype(float), weights.indices, weights.indptr), weights.shape
    )
    width = -(-(count + _LEAST_SPARE) // WIDTH) * WIDTH
    if weights.shape[0] <= _DENSE_ROWS:  # which needs no spare vectors
        width = max(count, 1)
    values, vectors = _lowest(weights, count, width, tolerance, rng, workers)
    return values[:count].clip(0), fix_signs(vectors[:, :count])
