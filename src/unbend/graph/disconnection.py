"""Which neighbours are too far for an edge, in a fit and for new rows alike."""

import numpy as np

from unbend.data.metrics import BOUNDS
from unbend.data.space import Space
from unbend.index.rows import NeighborLists

_ROUNDING = 1e-6
_RIGHT_ANGLE = 1e-5  # float32 leaves a cosine distance of 1 within this, over many columns


def connected(lists: NeighborLists, space: Space, limit: float | None) -> NeighborLists:
    """Turn neighbours at `limit` or beyond into gaps.

    Without a limit, those go that have nothing in common with their row. Only ties chose them.
    """
    name, default = space.metric.name, limit is None
    if limit is None:
        limit = 1.0 if (space.kind, name) == ("sparse", "cosine") else BOUNDS.get(name, np.inf)
    if limit == np.inf:
        return lists
    distances = space.distances(lists.lengths)
    cut = distances >= limit * (1 - _ROUNDING)
    if default and name == "cosine":
        cut |= np.logical_or.accumulate(np.abs(distances - 1) < _RIGHT_ANGLE, axis=1)
    return NeighborLists(np.where(cut, -1, lists.indices), np.where(cut, np.inf, lists.lengths))
