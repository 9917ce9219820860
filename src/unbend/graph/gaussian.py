"""Self-tuning Gaussian weights (Zelnik-Manor and Perona 2004)."""

import numpy as np

from unbend.graph.edges import Graph, either_way
from unbend.index.rows import NeighborLists
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers

_LEAST_SIGMA = 1e-18  # a distance can underflow to 0 even between distinct rows


def sigmas_of(lengths: Array, bandwidth_neighbor: int) -> Array:
    """Return each row's distance to that neighbour, or to its last if it has fewer."""
    if not lengths.shape[1]:
        return np.ones(len(lengths), np.float32)
    chosen = np.where(lengths < np.inf, lengths, 0)[:, :bandwidth_neighbor].max(axis=1)
    return np.maximum(chosen, np.float32(_LEAST_SIGMA))


def exponents(lengths: Array, own_sigmas: Array, their_sigmas: Array) -> Array:
    """A weight is `exp(-exponent)`. Both directions of an edge get the same bits."""
    with np.errstate(over="ignore"):
        return (lengths / own_sigmas) * (lengths / their_sigmas)


def gaussian_graph(lists: NeighborLists, sigmas: Array, workers: Workers) -> Graph:
    weights = np.exp(-exponents(lists.lengths, sigmas[:, None], sigmas[lists.indices]))
    return either_way(lists, weights, workers)
