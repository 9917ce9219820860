"""Takes a disconnected graph apart, and sets the maps of its components side by side."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from unbend.runtime.jit import Array
from unbend.start.pca import pca_positions

_PITCH = 1.25  # room for a component, in its diameters


def split(
    matrix: sp.csr_array, components: Array, least_rows: int
) -> Iterator[tuple[Array, sp.csr_array]]:
    """Yield the rows and the matrix of each component that has at least `least_rows` rows."""
    sizes, order = np.bincount(components), np.argsort(components, kind="stable")
    if len(sizes) == 1:
        yield order, matrix
        return
    ends, matrix = sizes.cumsum(), matrix[order][:, order]
    for component in np.flatnonzero(sizes >= least_rows):
        span = slice(ends[component] - sizes[component], ends[component])
        yield order[span], matrix[span, span]


def _pack(guides: Array, sides: Array) -> Array:
    """Return centres for squares that do not overlap, in columns that follow the guides."""
    centres = np.zeros_like(guides)
    across = np.argsort(guides[:, 0], kind="stable")
    if guides.shape[1] == 1:
        centres[across, 0] = sides[across].cumsum() - sides[across] / 2
        return centres
    filled = sides[across].cumsum() - sides[across] / 2
    height = np.sqrt((sides**2).sum())
    left = 0.0
    for column in np.split(across, np.flatnonzero(np.diff(filled // height)) + 1):
        column = column[np.argsort(guides[column, 1], kind="stable")]
        centres[column, 0] = left + sides[column].max() / 2
        centres[column, 1] = sides[column].cumsum() - (sides[column] + sides[column].sum()) / 2
        left += sides[column].max()
    return centres


def arrange(points: Array, components: Array, rows: Array, rng: np.random.Generator) -> Array:
    """Give each component room by its size, in about the order of its mean's leading axes."""
    sizes = np.bincount(components)
    if len(sizes) == 1:
        return points
    members = sp.csr_array((np.ones(len(rows), np.float32), (components, np.arange(len(rows)))))
    points = points - (members @ points / sizes[:, None])[components]
    extents = np.zeros(len(sizes))
    np.maximum.at(extents, components, np.abs(points).max(axis=1))
    radii = np.sqrt(sizes / sizes.max())
    guides = pca_positions(members @ rows / sizes[:, None], points.shape[1], rng)
    shrink = radii / np.where(extents > 0, extents, 1)
    return points * shrink[components, None] + _pack(guides, 2 * _PITCH * radii)[components]
