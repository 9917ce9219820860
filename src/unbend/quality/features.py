"""The features that set a group of rows apart from the rest."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from unbend.data.checks import as_matrix
from unbend.data.metrics import check_finite
from unbend.data.space import BLOCK_VALUES
from unbend.quality.groups import Groups
from unbend.quality.inputs import RULES
from unbend.runtime.arrays import Array
from unbend.runtime.rules import NONE, checked, one_of, whole
from unbend.runtime.threads import start_workers

_DIGITS = 9  # of an AUC; the rest is rounding, which must not give a tie a direction
_SORTED_AT_ONCE = 100_000  # values; so many stay in the cache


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


def _compare(block: sp.csc_array, sample: Groups) -> Array:
    """Return five statistics for each group and column, from one ranking of the sampled rows.

    Only the values other than 0 are sorted. The zeros are counted, so sparse data stays sparse.
    """
    width, values, sizes = block.shape[1], block.data, sample.sizes[:, None]
    columns, weights = (
        np.repeat(np.arange(width), np.diff(block.indptr)),
        sample.weights[block.indices],
    )
    cells = sample.groups[block.indices] * width + columns

    def sums(terms: Any) -> Array:
        return np.bincount(cells, weights * terms, len(sizes) * width).reshape(-1, width)

    # One key orders by column and then by value, so one sort serves all the columns.
    distinct, levels = np.unique(values, return_inverse=True)
    _, ties = np.unique(columns * len(distinct) + levels, return_inverse=True)
    tied, held = np.bincount(ties, weights), sums(1)
    nonzero = held.sum(axis=0)
    zeros, earlier = sizes.sum() - nonzero, nonzero.cumsum() - nonzero
    ranks = (tied.cumsum() - tied / 2)[ties] - earlier[columns] + (values > 0) * zeros[columns]
    rank_of_zero = np.bincount(columns, weights * (values < 0), width) + zeros / 2
    wins = sums(ranks) + (sizes - held) * rank_of_zero - sizes**2 / 2
    aucs = (wins / (sizes * (sizes.sum() - sizes))).round(_DIGITS).clip(0, 1)
    return np.array([aucs, *sample.means(sums(values)), *sample.means(held)])


def _best(statistics: Array, top: int | None, direction: str | None) -> Array:
    leads = statistics[0] - 0.5
    leads = {None: np.abs(leads), "higher": leads, "lower": -leads}[direction]
    return np.take_along_axis(statistics, np.argsort(-leads, kind="stable")[None, :, :top], 2)


def _markers(
    X: Any, sample: Groups, names: Any, top: int | None, direction: str | None, n_jobs: int | None
) -> list[list[Marker]]:
    (n, width), sparse, rows = X.shape, sp.issparse(X), sample.rows
    names = [f"x{column}" for column in range(width)] if names is None else list(names)
    if len(names) != width:
        raise ValueError(f"X has {width} columns, but feature_names has {len(names)}.")
    step = n if sparse else max(1, BLOCK_VALUES // width)
    for lo in range(0, n, step):
        check_finite(X[lo : lo + step], lo)
    if sparse:
        X = X[rows].tocsc()
        X.eliminate_zeros()
    per_column = max(X.nnz // width if sparse else len(rows), len(sample.sizes))
    parts = {}

    def task(lo: int, hi: int) -> None:
        block = X[:, lo:hi] if sparse else X[rows, lo:hi]
        statistics = _compare(sp.csc_array(block.astype(float)), sample)
        columns = np.broadcast_to(lo + np.arange(block.shape[1]), statistics[:1].shape)
        parts[lo] = _best(np.concatenate([statistics, columns]), top, direction)

    with start_workers(n_jobs) as workers:
        workers.run(task, width, max(1, _SORTED_AT_ONCE // per_column))

    def marker(auc: float, *rest: float) -> Marker:
        way = "higher" if auc > 0.5 else "lower" if auc < 0.5 else "same"
        return Marker(str(names[column := int(rest[-1])]), column, auc, way, *rest[:-1])

    found = (
        _best(np.concatenate([parts[lo] for lo in sorted(parts)], axis=2), top, direction)
        .transpose(1, 2, 0)
        .tolist()
    )
    return [[marker(*figures) for figures in group] for group in found]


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
    n = (X := as_matrix(X)).shape[0]
    return _markers(X, Groups.of(_mask(group, n).astype(int), n), names, top, None, -1)[1]


@checked(top=whole(1) | NONE, direction=one_of("higher", "lower") | NONE, n_jobs=RULES["n_jobs"])
def cluster_markers(
    X: Any,
    labels: Any,
    *,
    feature_names: Any = None,
    top: int | None = 10,
    direction: str | None = None,
    n_jobs: int | None = -1,
) -> dict[Any, list[Marker]]:
    """Find the markers of every cluster against the rest, in one pass over the features.

    Parameters
    ----------
    X, feature_names, top
        As in `markers`. Give genes as the logarithms of normalised counts.
    labels : array-like of shape (n_rows,)
        Rows labelled -1, NaN or `None` take no part. A large cluster is represented by a fixed
        sample of at least 1,000 rows.
    direction : {"higher", "lower"}, optional
        Rank the features by their lead in this direction. For genes, "higher" is usual.
    n_jobs : int, default=-1
        Threads to use; -1 means all cores. The result does not depend on it.

    Returns
    -------
    dict
        From each label to its list of `Marker`.
    """
    names = getattr(X, "columns", None) if feature_names is None else feature_names
    sample = Groups.of(labels, (X := as_matrix(X)).shape[0])
    return dict(zip(sample.labels, _markers(X, sample, names, top, direction, n_jobs), strict=True))
