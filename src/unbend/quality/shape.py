"""Two faults of a map's shape that the mean scores do not show."""

from typing import Any

import numpy as np

from unbend.data.checks import as_map
from unbend.linalg.union_find import pieces_of
from unbend.quality.inputs import classes_of
from unbend.quality.ranks import map_neighbors

_NEIGHBORS = 15
_BULK = 0.99


def torn(embedding: Any, labels: Any) -> float:
    """Return the largest share of a class that the map draws as a second cluster.

    It means a fault only for classes that are one cluster in the data. Two rows of a class are in
    one cluster if either is among the other's 15 nearest in the map, or a chain of such rows is.

    Parameters
    ----------
    embedding : array-like of shape (n_rows, n_components)
    labels : array-like of shape (n_rows,)
        `None`, NaN and -1 mark rows without a class.

    Examples
    --------
    >>> import unbend
    >>> unbend.quality.torn([[x] for x in [*range(60), *range(500, 520)]], ["a"] * 80)
    0.25
    """
    points = as_map(embedding, "embedding")
    classes, k = classes_of(labels, n := len(points)), min(_NEIGHBORS, len(points) - 1)
    if not k:
        return 0.0
    near = np.ascontiguousarray(map_neighbors(points, np.arange(n), k), np.int32)
    alike = classes[near] == classes[:, None]
    pieces = pieces_of(np.arange(n + 1) * k, near.ravel(), alike.ravel())
    _, firsts, sizes = np.unique(pieces, return_index=True, return_counts=True)
    order = np.lexsort((-sizes, classes[firsts]))
    owners, sizes = classes[firsts][order], sizes[order]
    later = np.flatnonzero((np.diff(owners) == 0) & (owners[1:] >= 0)) + 1  # all but each largest
    return float((sizes[later] / np.bincount(classes + 1)[owners[later] + 1]).max(initial=0))


def sprawl(embedding: Any) -> float:
    """Return how far out the furthest row lies, in radii that hold 99% of the rows.

    A compact map scores about 1.1. Above 2, a few rows shrink the rest to a blob in any picture.

    Parameters
    ----------
    embedding : array-like of shape (n_rows, n_components)
    """
    points = as_map(embedding, "embedding")
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    radius, furthest = np.quantile(distances, [_BULK, 1])
    return float(furthest / radius) if radius else np.inf if furthest else 1.0
