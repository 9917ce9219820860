"""The samples behind the scores, and the errors that they leave."""

from typing import NamedTuple

import numpy as np

from unbend.runtime.arrays import Array

N_QUERIES = 2000  # rows: errors of 0.01 or less
TRIPLETS_PER_QUERY = 25  # a triplet costs two distances, where a row costs one for every other row


class Score(NamedTuple):
    """A score from 0 to 1. Higher is better.

    Attributes
    ----------
    value : float
    error : float
        The standard error that sampling leaves; 0 if every row was used.
    """

    value: float
    error: float


def some_rows(n: int, most: int, rng: np.random.Generator) -> Array:
    return rng.choice(n, min(n, most), replace=False)


def estimate(values: Array, population: float) -> Score:
    """Return the mean of a sample drawn without replacement."""
    unseen = 1 - len(values) / population
    error = np.sqrt(unseen * values.var(ddof=1) / len(values)) if unseen else 0
    return Score(float(values.mean()), float(error))
