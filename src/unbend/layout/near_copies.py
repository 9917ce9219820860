"""Gives near copies their own places, close around that of their group."""

import numpy as np

from unbend.graph.near_copies import NearCopies
from unbend.index.rows import IndexedRows
from unbend.linalg.pca import leading_axes, project
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers

_SAMPLE, _ITERATIONS = 2000, 4  # for the axes along which the copies are spread
_SPACING = 0.25  # clusters fill little of a map, so rows lie at this share of an even spacing


def with_copies(
    points: Array, copies: NearCopies, data: IndexedRows, rng: np.random.Generator, workers: Workers
) -> Array:
    """Return a point for each row, given one for each group. A group's size follows its width."""
    (n, n_components), whole = points.shape, points[copies.groups]
    members = np.flatnonzero(copies.firsts[copies.groups] != np.arange(len(whole)))
    groups = copies.groups[members]
    own, first = (data.projection(some) for some in (members, copies.firsts[groups]))
    differences = own - first  # type: ignore[operator]
    sample = differences[:: len(members) // _SAMPLE + 1]
    axes = next(leading_axes(sample, n_components, _ITERATIONS, rng, workers))[0]
    offsets = project(differences, axes, workers).astype(float)
    sizes = np.sqrt(
        np.bincount(groups, (offsets**2).sum(axis=1))[groups] / np.bincount(groups)[groups]
    )
    spacing = _SPACING * np.sqrt(points.var(axis=0).sum()) / n ** (1 / min(n_components, 2))
    whole[members] += (
        offsets * (spacing * copies.widths[groups] / np.where(sizes, sizes, 1))[:, None]
    )
    return whole
