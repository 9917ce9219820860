"""scikit-learn's checks on the rows that an estimator is given."""

from collections import Counter
from typing import Any

import scipy.sparse as sp
from sklearn.utils.validation import validate_data

from unbend.data.checks import as_matrix, with_plain_gaps
from unbend.data.device_rows import is_tensor
from unbend.runtime.arrays import Array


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


def validated(X: Any, estimator: Any, reset: bool) -> Any:
    """With `reset`, the estimator takes the number and the names of the columns."""
    if is_tensor(X, device := getattr(estimator, "device", "cpu")):
        X = as_matrix(X, device=device)
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    if not reset:
        _check_column_order(X, getattr(estimator, "feature_names_in_", None))
    X = X.tocsr() if sp.issparse(X) else with_plain_gaps(X)
    return as_matrix(
        validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    )
