"""The features that set a group of rows apart from the rest."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from unbend.data.checks import as_matrix
from unbend.data.metrics import check_finite
from unbend.data.space import BLOCK_VALUES
from unbend.quality.sampling import some_rows
from unbend.runtime.arrays import Array
from unbend.runtime.rules import NONE, checked, whole

_MOST_ROWS = 10_000  # on each side: the standard error of an AUC is then at most 0.005


class Marker(NamedTuple):
    """How one feature differs between a group and the rest.

    Attributes
    ----------
    name : str
    column : int
    auc : float
        The chance that a row of the group has a larger value than a row of the rest; ties count
        half. 0.5 is no difference, and 0 and 1 are a clean split.
    direction : {"higher", "lower", "same"}
        The group against the rest.
    mean_inside, mean_outside : float
    nonzero_inside, nonzero_outside : float
        The shares of rows with a value other than 0.
    """

    name: str
    column: int
    auc: float
    direction: str
    mean_inside: float
    mean_outside: float
    nonzero_inside: float
    nonzero_outside: float

    def __repr__(self) -> str:
        return (
            f"<{self.name}: {self.direction}, AUC {self.auc:.3f}, "
            f"mean {self.mean_inside:.4g} vs {self.mean_outside:.4g}, "
            f"non-zero {self.nonzero_inside:.0%} vs {self.nonzero_outside:.0%}>"
        )


def _mask(group: Any, n: int) -> Array:
    chosen = np.asarray(group)
    if chosen.dtype == bool:
        if chosen.shape != (n,):
            raise ValueError(f"X has {n} rows, but the mask has shape {chosen.shape}.")
        mask = chosen
    else:
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
            raise ValueError("group must be a boolean mask or a list of row numbers.")
        if chosen.size and not 0 <= chosen.min() <= chosen.max() < n:
            raise ValueError(f"group has row numbers outside 0 to {n - 1}.")
        if len(chosen) == n > 2 and chosen.max() <= 1:
            raise ValueError("group looks like a mask of zeros and ones. Give it as booleans.")
        mask = np.zeros(n, bool)
        mask[chosen.astype(np.int64)] = True
    if mask.all() or not mask.any():
        raise ValueError(f"group must hold some rows but not all; it has {mask.sum()} of {n}.")
    return mask


def _compare(block: sp.csc_array, n_inside: int) -> Array:
    """Return five rows of statistics for columns whose first `n_inside` rows are the group.

    Only the values other than 0 are sorted. The zeros are counted, so sparse data stays sparse.
    """
    (n, width), values = block.shape, block.data
    columns, n_outside = np.repeat(np.arange(width), np.diff(block.indptr)), n - n_inside
    inside = block.indices < n_inside

    def sums(rows: Array, weights: Array | None = None) -> Array:
        return np.bincount(columns[rows], None if weights is None else weights[rows], width)

    # One key orders by column and then by value, so one sort serves all the columns.
    distinct, levels = np.unique(values, return_inverse=True)
    keys = columns * len(distinct) + levels
    ours, theirs = np.sort(keys[inside]), np.sort(keys[~inside])
    held, others = sums(inside), sums(~inside)
    beaten = (np.searchsorted(theirs, ours) + np.searchsorted(theirs, ours, "right")) / 2
    wins = np.bincount(columns[inside], beaten, width) - held * (others.cumsum() - others)
    zeros, other_zeros = n_inside - held, n_outside - others
    wins = wins + sums(inside & (values > 0)) * other_zeros
    wins += zeros * (sums(~inside & (values < 0)) + other_zeros / 2)
    return np.array(
        [
            wins / (n_inside * n_outside),
            sums(inside, values) / n_inside,
            sums(~inside, values) / n_outside,
            held / n_inside,
            others / n_outside,
        ]
    )


@checked(top=whole(1) | NONE)
def markers(X: Any, group: Any, *, feature_names: Any = None, top: int | None = 10) -> list[Marker]:
    """Find the features that best tell a group of rows from the rest.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
    group : boolean mask of shape (n_rows,), or row numbers
        A side with more than 10,000 rows is represented by a fixed sample of that many.
    feature_names : sequence of length n_features, optional
        By default a frame's columns, or else "x0", "x1" and so on.
    top : int or None, default=10
        How many features to return; `None` means all.

    Returns
    -------
    list of Marker
        Those with an AUC furthest from 0.5 come first, whether higher or lower in the group.

    Examples
    --------
    >>> import unbend
    >>> X = [[1, 5], [2, 7], [1, 0], [2, 1]]
    >>> unbend.quality.markers(X, [0, 1], feature_names=["legs", "size"], top=1)
    [<size: higher, AUC 1.000, mean 6 vs 0.5, non-zero 100% vs 50%>]
    """
    names = getattr(X, "columns", None) if feature_names is None else feature_names
    X, rng = as_matrix(X), np.random.default_rng(0)
    (n, width), sparse = X.shape, sp.issparse(X)
    names = [f"x{column}" for column in range(width)] if names is None else list(names)
    if len(names) != width:
        raise ValueError(f"X has {width} columns, but feature_names has {len(names)}.")
    step = n if sparse else max(1, BLOCK_VALUES // width)
    for lo in range(0, n, step):
        check_finite(X[lo : lo + step], lo)
    mask = _mask(group, n)
    inside, outside = (
        np.sort(side[some_rows(len(side), _MOST_ROWS, rng)])
        for side in (np.flatnonzero(mask), np.flatnonzero(~mask))
    )
    rows = np.concatenate([inside, outside])
    if sparse:
        X = X[rows].tocsc()
        X.eliminate_zeros()
    step, parts = max(1, BLOCK_VALUES * width // max(X.nnz if sparse else len(rows) * width, 1)), []
    for lo in range(0, width, step):
        block = X[:, lo : lo + step] if sparse else X[rows, lo : lo + step]
        parts.append(_compare(sp.csc_array(block.astype(float)), len(inside)))
    aucs, *others = np.hstack(parts)
    directions = np.select([aucs > 0.5, aucs < 0.5], ["higher", "lower"], "same")
    return [
        Marker(
            str(names[column]),
            int(column),
            float(aucs[column]),
            str(directions[column]),
            *(float(statistic[column]) for statistic in others),
        )
        for column in np.argsort(-np.abs(aucs - 0.5), kind="stable")[:top]
    ]
