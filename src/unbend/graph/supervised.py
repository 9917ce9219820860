"""Labels weaken the edges between unlike rows."""

from numbers import Real
from typing import Any

import numpy as np

from unbend.graph.edges import Graph
from unbend.index.rows import IndexedRows
from unbend.runtime.arrays import Array, read_only

NORMS = {"l1": 1, "manhattan": 1, "l2": 2, "euclidean": 2}
# An edge's weight is multiplied by exp(-penalty). These are umap-learn's penalties.
_UNKNOWN, _UNLIKE = 1.0, 2.5
_LARGEST_PENALTY = 50.0  # leaves a trace, so that a row with only unlike neighbours keeps them
_PAIRS = 10_000


def _one_per_row(y: Any, n: int) -> Array:
    y = np.where(y.mask, np.array(None), y.data) if np.ma.is_masked(y) else np.asarray(y)
    if y.ndim not in (1, 2) or len(y) != n:
        raise ValueError(f"y has shape {y.shape}, but X has {n} rows.")
    return y.reshape(n, -1)


def unlabelled(label: Any) -> bool:
    return label is None or str(label) in ("-1", "-1.0", "nan", "<NA>")


def coded_classes(y: Any, n: int) -> tuple[Array, list[Any]]:
    """Return each row's place among the classes, or -1 for no label, and those classes."""
    y = _one_per_row(y, n)
    if y.shape[1] != 1:
        raise ValueError("Classes need one column of y. For numbers, set target_metric='l2'.")
    numbers: dict[Any, int] = {}
    labels, codes = (
        (y[:, 0], np.arange(len(y)))
        if y.dtype == object
        else np.unique(y[:, 0], return_inverse=True)
    )
    if any(isinstance(label, Real) and not unlabelled(label) and label % 1 for label in labels):
        raise ValueError("y has fractions, so it holds no classes. Set target_metric='l2'.")
    known = [-1 if unlabelled(x) else numbers.setdefault(x, len(numbers)) for x in labels]
    return np.array(known)[codes], list(numbers)


def numbers_in(y: Any, n: int) -> Array:
    """Return a row of numbers for each row, with NaN for those that are unknown."""
    if (y := _one_per_row(y, n)).dtype.kind in "US":
        raise ValueError("y holds text, so it needs target_metric='categorical'.")
    return np.where(np.isfinite(values := y.astype(float)), values, np.nan)


def classes_of(codes: Array, data: IndexedRows) -> Array:
    """Return the classes of the distinct rows. -1 is no label, or equal rows that disagree."""
    low, high = np.full(len(data), codes.max() + 1), np.full(len(data), -1)
    np.minimum.at(low, data.places[codes >= 0], codes[codes >= 0])
    np.maximum.at(high, data.places, codes)
    return np.where(low == high, high, -1)


def _far(weight: float) -> float:
    return min(_UNLIKE / (1 - weight), _LARGEST_PENALTY) if weight < 1 else _LARGEST_PENALTY


def _reweigh(graph: Graph, penalties: Array) -> Graph:
    """Apply the penalties, then give each row back one edge of full weight."""
    counts, penalties = np.diff(graph.starts), penalties.astype(np.float32, copy=False)
    weights = graph.weights * np.exp(-penalties, dtype=float).astype(np.float32)
    strongest = np.full(len(graph), np.finfo(np.float32).tiny, np.float32)
    if weights.size:
        found = np.maximum.reduceat(weights, graph.starts[:-1][counts > 0])
        strongest[counts > 0] = np.maximum(found, strongest[0])
    out, back = weights / np.repeat(strongest, counts), weights / strongest[graph.targets]
    # Longer edges keep the cells of the landmark start within one class.
    lengths = graph.lengths * (1 + penalties)
    return Graph(graph.starts, graph.targets, *map(read_only, (out + back - out * back, lengths)))


def by_classes(graph: Graph, classes: Array, weight: float) -> Graph:
    classes = classes.astype(np.int32)
    own, theirs = np.repeat(classes, np.diff(graph.starts)), classes[graph.targets]
    penalties = (own != theirs) * np.float32(_far(weight))
    penalties[(own < 0) | (theirs < 0)] = _UNKNOWN
    return _reweigh(graph, penalties)


def by_values(
    graph: Graph, y: Array, data: IndexedRows, norm: int, weight: float, rng: np.random.Generator
) -> Graph:
    """Two rows count as of unlike class when their values differ as much as a random pair's do."""
    values = y[data.firsts]

    def gaps(first: Array, second: Array) -> Array:
        return np.linalg.norm(values[first] - values[second], norm, axis=1)

    pairs = gaps(*rng.integers(len(values), size=(2, _PAIRS)))
    usual = np.median(pairs[pairs > 0]) if (pairs > 0).any() else 1.0
    shares = gaps(np.repeat(np.arange(len(graph)), np.diff(graph.starts)), graph.targets) / usual
    return _reweigh(graph, np.nan_to_num(np.minimum(shares, 1) * _far(weight), nan=_UNKNOWN))


def gathered(points: Array, classes: Array, weight: float) -> Array:
    """Draw labelled rows towards the mean of their class, so that the classes start apart."""
    labelled = classes >= 0
    members = classes[labelled]
    sizes = np.maximum(np.bincount(members), 1)
    means = np.column_stack([np.bincount(members, axis) / sizes for axis in points[labelled].T])
    points = points.copy()
    points[labelled] += (means[members] - points[labelled]) * np.float32(
        1 - np.exp(-_far(weight) / _UNLIKE)
    )
    return points
