"""Principal axes from a sample, and the projection of rows onto them."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy.linalg
import scipy.sparse.linalg

from unbend.linalg.portable import orthonormal
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import kernel
from unbend.runtime.lanes.distance import WIDE_REGISTERS
from unbend.runtime.lanes.memory import broadcast_column, load, store
from unbend.runtime.lanes.ops import multiply_add
from unbend.runtime.lanes.vector import ONE, WIDTH, depth_of, full
from unbend.runtime.seeds import noise
from unbend.runtime.threads import Workers, block_rows

_SPARE_AXES = 8  # beyond those wanted: they speed up the convergence of the last ones
_FEW_COLUMNS = 8  # for each axis wanted; up to here, all eigenvectors are quicker than some
_SHORT_BLOCKS = 32  # times shorter than usual, so that a sample too is spread over the threads
_LANCZOS_TOLERANCE = 1e-4
_ROWS_AT_ONCE = depth_of(12 if WIDE_REGISTERS else 6)  # as many running sums as the registers hold


def principal_axes(
    sample: Array, count: int, iterations: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return up to `count` leading axes as columns, and the share of the variance on each.

    Subspace iteration (Halko, Martinsson and Tropp 2011), which is exact for narrow input.
    """
    centred = sample - sample.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    width = min(count + _SPARE_AXES, *centred.shape)
    axes = rng.standard_normal((centred.shape[1], width), dtype=centred.dtype)
    for _ in range(iterations):
        spanned = centred.T @ (centred @ axes)
        axes = scipy.linalg.qr(spanned, mode="economic", check_finite=False)[0]
    scores = centred @ axes
    variances, rotation = np.linalg.eigh(scores.T @ scores)
    axes = fix_signs(axes @ rotation[:, ::-1][:, :count])
    return axes, variances[::-1][:count] / (np.vdot(centred, centred) or 1)


def exact_axes(centred: Array, count: int, workers: Workers) -> Array:
    """Return the `count` leading axes of centred rows as columns, from their Gram matrix."""
    halves = np.array_split(centred, 2)
    gram, second = workers.together(*(lambda part=part: part.T @ part for part in halves))
    gram += second
    if (n := len(gram)) <= _FEW_COLUMNS * count or len(centred) <= _FEW_COLUMNS * count:
        vectors = scipy.linalg.eigh(gram, subset_by_index=(n - count, n - 1))[1]
    else:
        first = np.random.default_rng(0).standard_normal(n, gram.dtype)
        # The symmetric product reads half of the matrix, and reading is what takes the time.
        times = functools.partial(scipy.linalg.get_blas_funcs("symv", [gram]), 1.0, gram.T)
        operator = scipy.sparse.linalg.LinearOperator(gram.shape, times, dtype=gram.dtype)
        vectors = scipy.sparse.linalg.eigsh(operator, count, v0=first, tol=_LANCZOS_TOLERANCE)[1]
    return fix_signs(vectors[:, ::-1])


def leading_signs(vectors: Array) -> Array:
    """Return the sign of the largest entry of each column."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return np.where(largest < 0, -1, 1).astype(vectors.dtype)


def fix_signs(vectors: Array) -> Array:
    """Flip each column so that its largest entry is positive."""
    return vectors * leading_signs(vectors)


@kernel
def _project(lo: int, hi: int, rows: Array, panels: Array, out: Array, tile: Array) -> None:
    for first in range(lo, hi, len(_ROWS_AT_ONCE)):
        for panel in range(len(panels)):
            sums = full(np.float32(0), _ROWS_AT_ONCE)
            for column in range(rows.shape[1]):
                values = broadcast_column(rows, first, column, _ROWS_AT_ONCE)
                sums = multiply_add(values, load(panels, (panel, column), ONE), sums)
            store(tile, 0, sums)
            for level in range(min(len(tile), hi - first)):
                store(out, (first + level, panel * WIDTH), load(tile, level, ONE))


def project(rows: Array, axes: Array, workers: Workers) -> Array:
    """Return `rows @ axes`.

    Not BLAS, where a row's bits depend on the size of its batch.
    """
    count = axes.shape[1]
    if count % WIDTH:  # the kernel takes whole panels
        axes = np.pad(axes, ((0, 0), (0, -count % WIDTH)))
    panels = aligned((axes.shape[1] // WIDTH, len(axes), WIDTH), np.float32)
    panels[:] = axes.reshape(len(axes), -1, WIDTH).transpose(1, 0, 2)
    out = aligned((len(rows), axes.shape[1]), np.float32)

    def task(lo: int, hi: int) -> None:
        _project(lo, hi, rows, panels, out, aligned((len(_ROWS_AT_ONCE), WIDTH), np.float32))

    workers.run(
        task, len(rows), block_rows(_SHORT_BLOCKS * axes.size, multiple=4 * len(_ROWS_AT_ONCE))
    )
    return out[:, :count]


def leading_axes(
    sample: Array, count: int, iterations: int, rng: np.random.Generator, workers: Workers
) -> Iterator[tuple[Array, float]]:
    """A rougher `principal_axes` for float32 rows, with the same bits on every processor.

    Yield ever more axes, `count` at a time, with their share of the variance. Spare ones are 0.
    """
    centred = sample - sample.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    whole, columns = float(np.square(centred).sum()) or 1, np.ascontiguousarray(centred.T)
    found, share = np.empty((len(columns), 0), np.float32), 0.0
    while True:
        scores, earlier = noise(rng, (len(sample), count)), np.ascontiguousarray(found.T)
        for _ in range(iterations):
            axes = project(columns, scores, workers)
            for _ in range(2 if len(earlier) else 0):  # once would leave the rounding of long axes
                axes -= project(found, project(earlier, axes, workers), workers)
            scores = project(centred, axes := orthonormal(axes.T).T, workers)
        found = np.ascontiguousarray(np.hstack([found, axes]))
        share = share + np.square(scores).sum() / whole
        yield found, float(share)
