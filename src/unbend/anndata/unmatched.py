"""Finds the cells of a query whose type the reference lacks.

One cell is too noisy to tell. But where a type is missing, all cells of a neighbourhood lie off
their nearest reference cells in the same direction, while noise averages out. Unlike a count of
query cells among the neighbours, that does not depend on how common a type is in the query.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.graph.edges import weighted_sums
from unbend.linalg.pca import principal_axes, project
from unbend.methods.standalone import nearest_neighbors
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers, start_workers
from unbend.stages.pca_novelty import dense_sample

_NEIGHBORS = 15
_COMPONENTS, _ITERATIONS = 30, 4
_THINNING = 3  # reference cells for each query cell that forms groups; denser groups share matches
# A group is unmatched at twice the offset of the query's better quarter, which a batch effect
# raises, within these limits. They are in radii of a neighbourhood; noise leaves about 0.15.
_USUAL, _MULTIPLE, _CUTS = 0.25, 2.0, (0.35, 0.6)
_ONE_CELL = 1.3  # the offset that noise alone can give one cell; a mean of several gets less


def _projected(values: Any, axes: Array, workers: Workers) -> Array:
    """Not by BLAS, so that equal cells stay equal."""
    if sp.issparse(values):
        return values @ axes
    return project(np.ascontiguousarray(values, np.float32), axes.astype(np.float32), workers)


def jointly_reduced(known: Any, new: Any) -> tuple[Array, Array]:
    """Return both sets of cells on their joint principal axes.

    The reference's own axes lack what sets a new type apart, and favour the reference's noise.
    """
    rng = np.random.default_rng(0)
    sample = np.vstack([dense_sample(values, 0.5) for values in (known, new)])
    with start_workers(1) as workers:  # which holds BLAS at one thread
        axes, shares = principal_axes(sample, _COMPONENTS, _ITERATIONS, rng)
        if len(shares) == _COMPONENTS < sample.shape[1] / 2 and shares[-1] < shares[0]:
            noise = max(shares[-1], 0) / shares.clip(
                np.finfo(np.float32).tiny
            )  # the last axis is noise
            axes = axes * np.sqrt((1 - noise).clip(0))
        return _projected(known, axes, workers), _projected(new, axes, workers)


def _mean_over(indices: Array, values: Array) -> Array:
    return weighted_sums(indices, np.full(indices.shape, 1 / indices.shape[1]), values)


def mismatch(known: Array, new: Array, n_jobs: int | None) -> Array:
    """Score each query cell by its neighbourhood. Above 1 means that the reference has no match."""
    # Repeats share their noise, so it would not average out.
    known, (new, places) = np.unique(known, axis=0), np.unique(new, return_inverse=True, axis=0)
    size = max(len(known) // _THINNING, _NEIGHBORS)
    pool = new[np.sort(np.random.default_rng(0).permutation(len(new))[:size])]
    theirs, ours = (
        nearest_neighbors(cells, min(_NEIGHBORS, len(cells)), n_jobs=n_jobs)
        for cells in (known, pool)
    )
    matches = theirs.query(pool, n_jobs=n_jobs).indices
    groups = ours.query(new, n_jobs=n_jobs).indices

    def averaged(values: Array) -> Array:
        return _mean_over(groups, _mean_over(ours.indices, values))

    offsets = np.linalg.norm(averaged(pool - _mean_over(matches, known)), axis=1)
    radii = averaged(_mean_over(matches, theirs.distances.mean(axis=1)))
    if len(pool) >= _NEIGHBORS:  # a new type may lie beside a diffuse one
        own = averaged(ours.distances.mean(axis=1))
        radii = np.minimum(radii, np.maximum(own, radii / 2))
    offsets = np.divide(offsets, radii, out=np.zeros(len(new)), where=radii > 0)
    cut = np.clip(_MULTIPLE * np.quantile(offsets, _USUAL), *_CUTS)
    return offsets[places.ravel()] / max(cut, _ONE_CELL / len(pool) ** 0.5)
