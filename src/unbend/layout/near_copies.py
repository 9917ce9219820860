"""Gives near copies their own places, close around that of their group."""

from typing import Any

import numpy as np

from unbend.graph.near_copies import NearCopies
from unbend.index.rows import IndexedRows
from unbend.runtime.jit import Array
from unbend.start.pca import pca_positions

_SPACING = 0.25  # clusters fill little of a map, so rows lie at this share of an even spacing


def with_copies(
    points: Array, copies: NearCopies, data: IndexedRows, rng: np.random.Generator
) -> Array:
    """Return a point for each row, given one for each group. A group's size follows its width."""
    rows: Any = data.index.rows
    (n, n_components), whole = points.shape, points[copies.groups]
    members = np.flatnonzero(copies.firsts[copies.groups] != np.arange(len(whole)))
    groups = copies.groups[members]
    own, first = (data.space.projection(rows[some]) for some in (members, copies.firsts[groups]))
    offsets = pca_positions(own - first, n_components, rng)  # type: ignore[operator]
    sizes = np.sqrt(
        np.bincount(groups, (offsets**2).sum(axis=1))[groups] / np.bincount(groups)[groups]
    )
    spacing = _SPACING * np.linalg.norm(points.std(axis=0)) / n ** (1 / min(n_components, 2))
    whole[members] += (
        offsets * (spacing * copies.widths[groups] / np.where(sizes, sizes, 1))[:, None]
    )
    return whole
