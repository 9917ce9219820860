"""Checks on the caller's table, shared by the estimators and the public functions."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_array, validate_data

from unbend.neighbors.search import NN_METHODS, Distinct, Lists, search
from unbend.neighbors.space import METRICS
from unbend.neighbors.supplied import supplied_lists
from unbend.runtime.jit import Array
from unbend.runtime.threads import Workers
from unbend.runtime.warn import warn


def at_least(least: int, most: int | None = None) -> Any:
    return Interval(Integral, least, most, closed="left" if most is None else "both")


SEARCH_CONSTRAINTS: dict[str, list[Any]] = {
    "metric": [StrOptions(set(METRICS))],
    "nn_method": [StrOptions(set(NN_METHODS))],
    "random_state": ["random_state", np.random.Generator],
    "n_jobs": [Integral, None],
}


def as_matrix(X: Any, estimator: Any = None, reset: bool = True) -> Array:
    """Return `X` as a 2-D numeric array, without a copy if it is one. Values are checked later."""
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    if estimator is None:
        X = check_array(X, ensure_all_finite=False, input_name="X")
    else:
        X = validate_data(estimator, X, reset=reset, ensure_all_finite=False)
    if X.dtype.kind in "Mm":
        raise ValueError(f"X holds dates or durations ({X.dtype}). Convert them to numbers.")
    return X.astype(float) if X.dtype == object else X


def as_map(points: Any, n_rows: int, n_components: int, name: str = "init") -> Array:
    """Check coordinates that the caller gives for the rows of `X`."""
    points = check_array(points, dtype=np.float64, input_name=name)
    if points.shape != (n_rows, n_components):
        raise ValueError(
            f"{name} has shape {points.shape}, but X has {n_rows} rows and n_components is "
            f"{n_components}."
        )
    return points


def find_lists(
    data: Distinct,
    n_others: int,
    nn_method: str,
    supplied: Any,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Distinct, Lists]:
    """Search for the neighbours or take the supplied ones, and warn if there are too few rows."""
    n_rows, n_distinct = len(data.places), len(data.index.rows)
    if n_distinct == 1 < n_rows:
        warn(f"All {n_rows} rows of X are equal, so the map is a single point.")
    elif n_distinct <= n_others:
        warn(f"X has only {n_distinct} distinct row(s), so n_neighbors is lowered to fit.")
    if supplied is None or (isinstance(supplied, tuple) and all(s is None for s in supplied)):
        return search(data, n_others, nn_method, rng, workers)
    return data, supplied_lists(supplied, data, n_others)
