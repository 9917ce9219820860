"""Takes a disconnected graph apart, and sets the maps of its components side by side."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from unbend.runtime.arrays import Array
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


def arrangement(
    points: Array, components: Array, rows: Array | None, rng: np.random.Generator, resize: bool
) -> tuple[Array, Array]:
    """Return an offset and a factor for each component, which set them side by side.

    They stand in about the order of the leading axes of their means. With `resize`, each takes
    room by its number of rows.
    """
    sizes = np.bincount(components)
    factors = np.ones(len(sizes))
    if len(sizes) == 1:
        return np.zeros((1, points.shape[1])), factors
    members = sp.csr_array((np.ones(len(points), np.float32), (components, np.arange(len(points)))))
    means, radii = members @ points / sizes[:, None], np.zeros(len(sizes))
    np.maximum.at(radii, components, np.abs(points - means[components]).max(axis=1))
    radii[radii == 0] = radii.max() or 1
    if resize:
        factors = np.sqrt(sizes / sizes.max()) * radii[sizes.argmax()] / radii
    guides = means if rows is None else members @ rows / sizes[:, None]
    guides = pca_positions(guides, points.shape[1], rng)
    centres = _pack(guides, 2 * _PITCH * radii * factors)
    return centres - sizes @ centres / len(points) - means * factors[:, None], factors
