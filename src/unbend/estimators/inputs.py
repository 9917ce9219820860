"""Checks on the caller's table, shared by the estimators and the public functions."""

from collections import Counter
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_array, validate_data

from unbend.neighbors.metrics import ALIASES, METRICS
from unbend.neighbors.search import NN_METHODS, Distinct
from unbend.preprocessing.transformers import Preprocessor
from unbend.runtime.jit import Array
from unbend.runtime.warn import warn

LARGEST_COORDINATE = 1e30  # of a map, well inside float32
MOST_COMPONENTS = 256  # kernels are unrolled over the components, so compile time grows with them


def at_least(least: int, most: int | None = None) -> Any:
    return Interval(Integral, least, most, closed="left" if most is None else "both")


SEARCH_CONSTRAINTS: dict[str, list[Any]] = {
    "metric": [StrOptions({*METRICS, *ALIASES}), callable],
    "metric_kwds": [dict, None],
    "nn_method": [StrOptions(set(NN_METHODS))],
    "random_state": ["random_state", np.random.Generator],
    "n_jobs": [Integral, None],
}
EMBEDDER_CONSTRAINTS = {
    **SEARCH_CONSTRAINTS,
    "n_neighbors": [at_least(1)],
    "n_components": [at_least(1, MOST_COMPONENTS)],
    "preprocessor": [Preprocessor, None],
    "verbose": ["verbose"],
}


def _check_column_order(X: Any, fitted: Array | None) -> None:
    """scikit-learn refuses reordered columns too, but does not name them."""
    names = list(getattr(X, "columns", ()))
    if fitted is not None and names != list(fitted) and Counter(names) == Counter(fitted):
        column = next(i for i, name in enumerate(names) if name != fitted[i])
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"Column {column} is {names[column]!r}, but was {fitted[column]!r}. "
            "Pass X[list(model.feature_names_in_)]."
        )


def as_matrix(X: Any, estimator: Any = None, reset: bool = True) -> Any:
    """Return `X` as a numeric array, or as a tidy copy if it is sparse. The door checks values."""
    kinds = [str(dtype).lower() for dtype in X.dtypes] if hasattr(X, "columns") else []
    for column, kind in enumerate(kinds):
        if kind.startswith(("date", "time", "duration")):
            raise ValueError(f"Column {X.columns[column]!r} holds {kind}. Convert it to numbers.")
    if "object" in kinds and hasattr(X, "isna"):
        X = X.mask(X.isna(), np.nan)  # pandas' own NA does not convert to a float
    if sp.issparse(X):
        X = X.tocsr()
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    if estimator is None:
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    else:
        if not reset:
            _check_column_order(X, getattr(estimator, "feature_names_in_", None))
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    if sp.issparse(X):
        X = sp.csr_array(X.copy())
        X.sum_duplicates()
    if X.dtype.kind in "Mm":
        raise ValueError(f"X holds dates or durations ({X.dtype}). Convert them to numbers.")
    return X.astype(float) if X.dtype == object else X


def as_map(points: Any, name: str, shape: tuple[int, int] | None = None) -> Array:
    """Check coordinates that the caller gives for the rows of `X`."""
    points = check_array(points, dtype=np.float64, input_name=name)
    if shape is not None and points.shape != shape:
        raise ValueError(
            f"{name} has shape {points.shape}, but X has {shape[0]} rows and n_components is "
            f"{shape[1]}."
        )
    if np.abs(points).max() > LARGEST_COORDINATE:
        raise ValueError(f"{name} has coordinates beyond {LARGEST_COORDINATE:g}. Scale it down.")
    return points


def is_supplied(knn: Any) -> bool:
    """umap-learn's way to give no neighbours is a tuple of `None`."""
    return not (knn is None or (isinstance(knn, tuple | list) and all(x is None for x in knn)))


def warn_if_few(data: Distinct, n_others: int) -> None:
    if len(data) == 1 < len(data.places):
        warn(f"All {len(data.places)} rows of X are equal, so the map is a single point.")
    elif len(data) <= n_others:
        warn(f"X has only {len(data)} distinct row(s), so n_neighbors is lowered to fit.")
