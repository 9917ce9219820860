"""Where a map's rows are drawn, in what order and how large."""

from typing import Any, NamedTuple

import numpy as np

from unbend.runtime.arrays import Array

# A map of one column is spread over a band, this tall for its length, so that crowding shows.
_BAND = 0.15
# Dots shrink more slowly than their share of the area, so that crowded maps still look solid.
DOT_LAW = _WIDEST_DOT, _DOT_AT_1000_ROWS, _SHRINKING = 0.014, 0.0095, 0.3


class Points(NamedTuple):
    """A checked map."""

    xy: Array  # a place for every row of the input
    order: Array  # the rows that have one, shuffled so that no class hides another
    n_axes: int  # how many columns of `xy` are the caller's

    @property
    def dot_width(self) -> float:
        """A dot's diameter, as a share of the picture's side."""
        return min(_WIDEST_DOT, _DOT_AT_1000_ROWS * (1000 / len(self.order)) ** _SHRINKING)


def read_points(embedding: Any) -> Points:
    table = np.asarray(embedding)
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError(
            f"The embedding must be a table with one row per point, but has shape {table.shape}."
        )
    if table.dtype.kind not in "biufO":
        raise ValueError(f"The embedding must hold real numbers, but holds {table.dtype}.")
    try:
        xy = table.reshape(len(table), -1)[:, :2].astype("f4" if table.dtype == "f4" else "f8")
    except (TypeError, ValueError) as error:
        raise ValueError(f"The embedding must hold real numbers: {error}.") from error
    if np.isinf(xy).any():
        raise ValueError(f"Row {np.argwhere(np.isinf(xy))[0, 0]} of the embedding is infinite.")
    placed = np.flatnonzero(~np.isnan(xy).any(axis=1))
    if not len(placed):
        raise ValueError("There is nothing to draw: every row of the embedding holds NaN.")
    random = np.random.default_rng(0)
    n_axes = xy.shape[1]
    if n_axes == 1:
        xy = np.column_stack([xy, _BAND * np.ptp(xy[placed]) * random.random(len(xy), xy.dtype)])
    return Points(xy, random.permutation(placed), n_axes)
