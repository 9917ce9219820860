"""How far rows lie from the training rows, on a scale that those rows set."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unbend.neighbors.search import Distinct, Lists
from unbend.runtime.jit import Array

# Few neighbours, so that a small cluster is not novel; more than one, so that the score is steady.
_NEAREST = 3
_ORDINARY = 0.99  # the share of training rows that score at most 1 when left out
_SAMPLE = 1000

Query = Callable[[Distinct, Any, int], tuple[Array, Array]]


def _remoteness(lengths: Array) -> Array:
    return lengths[:, :_NEAREST].astype(float).cumsum(axis=1)[:, -1]


def _nearest_lengths(data: Distinct, queries: Any, k: int, query: Query) -> Array:
    return data.space.lengths(query(data, queries, min(k, len(data)))[1])


def novelty_unit(data: Distinct, lists: Lists | None, query: Query) -> float:
    """Return the remoteness that scores 1. `lists` spare a search if they came from one."""
    if len(data) == 1:
        return 0.0
    if lists is not None and lists.lengths.shape[1] >= _NEAREST:
        lengths = lists.lengths
    else:
        sample = data.index.rows[np.arange(0, len(data), -(-len(data) // _SAMPLE))]
        lengths = _nearest_lengths(data, sample, _NEAREST + 1, query)[:, 1:]
    remoteness = _remoteness(lengths)
    listed = remoteness[np.isfinite(remoteness)]  # a given graph may leave a row without neighbours
    return float(np.quantile(listed, _ORDINARY)) if len(listed) else 0.0


def novelty(data: Distinct, unit: float, queries: Any, query: Query) -> Array:
    remoteness = _remoteness(_nearest_lengths(data, queries, _NEAREST, query))
    return remoteness / unit if unit else np.where(remoteness > 0, np.inf, 0.0)
