"""Cell centres for the approximate index."""

import numpy as np
import scipy.sparse as sp

from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.measures import DISCRETE, Measure
from unbend.neighbors.sketch import coordinates
from unbend.runtime.jit import Array
from unbend.runtime.threads import Workers

# The cells only route a search, so rough ones do: more of either gains under 1% of recall.
_SAMPLE_PER_CENTRE = 20
_ITERATIONS = 3


def nearest_centres(rows: Array, centres: Array, measure: Measure, workers: Workers) -> Array:
    return ExactIndex(centres, measure).query(rows, 1, workers)[0][:, 0]


def kmeans(
    rows: Array, count: int, measure: Measure, rng: np.random.Generator, workers: Workers
) -> Array:
    """Return `count` centres of rows or sketches, by Lloyd's iterations on a sample."""
    size = min(len(rows), _SAMPLE_PER_CENTRE * count)
    sample = rows[rng.choice(len(rows), size, replace=False)]
    if isinstance(measure, DISCRETE):
        return sample[:count].copy()
    centres, values = sample[:count].copy(), coordinates(sample).astype(np.float32, copy=False)
    for _ in range(_ITERATIONS):
        labels = nearest_centres(sample, centres, measure, workers)
        members = sp.csc_array(
            (np.ones(size, np.float32), labels, np.arange(size + 1)), shape=(count, size)
        )
        sizes = np.bincount(labels, minlength=count)
        means = (members @ values)[sizes > 0] / sizes[sizes > 0, None]
        coordinates(centres)[sizes > 0] = means if rows.dtype == np.float32 else np.rint(means)
    return centres
