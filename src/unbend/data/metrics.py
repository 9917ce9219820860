"""The metrics. Each is a change of coordinates, a measure on those, and a way back to distances."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import scipy.sparse as sp

from unbend.data import measures
from unbend.data.codes import code_table, encoded
from unbend.runtime.arrays import Array

_SQUARED = "sqeuclidean", "cosine", "correlation"  # these are themselves squared distances
DIRECTIONAL = "cosine", "correlation", "hellinger"  # their rows lie on the unit sphere
EUCLIDEAN = "euclidean", "sqeuclidean", "seuclidean", "mahalanobis", "haversine", *DIRECTIONAL
_NORMS = "manhattan", "chebyshev", "minkowski"
BINARY = "jaccard", "dice"
METRICS = *EUCLIDEAN, *_NORMS, "canberra", "braycurtis", "hamming", *BINARY, "precomputed"
ALIASES = {
    **dict.fromkeys(("l1", "cityblock", "taxicab"), "manhattan"),
    **dict.fromkeys(("linf", "linfty", "linfinity"), "chebyshev"),
    "l2": "euclidean",
    "standardised_euclidean": "seuclidean",
}
# The distance at which two rows have nothing in common.
BOUNDS = {"jaccard": 1.0, "dice": 1.0, "hellinger": 1.0, "cosine": 2.0, "correlation": 2.0}

_KEYWORDS = {"minkowski": {"p", "w"}, "seuclidean": {"V"}, "mahalanobis": {"VI"}}
_FLAT = 1e-12  # of the largest variance: a direction with less is rounding
POWERS = 0.5, 10  # beyond these, float32 cannot hold the powers of ordinary differences


def check_finite(block: Any, first_row: int = 0) -> None:
    """Name the first value of a dense or sparse block that is not finite."""
    if np.isfinite(block.data if sp.issparse(block) else block).all():
        return
    entries = sp.coo_array(block.astype(float))
    bad = np.flatnonzero(~np.isfinite(entries.data))
    first = bad[np.lexsort((entries.col[bad], entries.row[bad]))[0]]
    kind, row = "NaN" if np.isnan(entries.data[first]) else "infinity", entries.row[first]
    raise ValueError(
        f"X contains {kind} at row {first_row + row}, column {entries.col[first]}. "
        "Drop or fill in such values."
    )


def _vector(values: Any, columns: int, name: str) -> Array:
    values = np.asarray(values, float)
    if values.shape != (columns,) or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"metric_kwds[{name!r}] must hold {columns} finite numbers of at least 0.")
    return values


def _whitening(X: Any, inverse: Any) -> Array:
    """Return `M` such that `M @ M.T` is the inverse covariance. Units are taken out first."""
    columns = X.shape[1]
    if inverse is None:
        check_finite(X)
        rows = (X.toarray() if sp.issparse(X) else X).astype(float)
        rows -= rows.mean(axis=0)
        units = _standardising(rows, None)
        rows *= units
        inverse = np.linalg.pinv(rows.T @ rows / max(len(rows) - 1, 1), _FLAT, hermitian=True)
    else:
        inverse = np.asarray(inverse, float)
        if inverse.shape != (columns, columns) or not np.isfinite(inverse).all():
            raise ValueError(f"metric_kwds['VI'] must be a finite {columns} x {columns} matrix.")
        units = np.sqrt(np.abs(inverse.diagonal()))
        inverse = inverse / np.where(np.outer(units, units) > 0, np.outer(units, units), 1)
    values, vectors = np.linalg.eigh((inverse + inverse.T) / 2)
    if values[0] < -1e-8 * abs(values[-1]):
        raise ValueError("metric_kwds['VI'] has a negative eigenvalue, so it gives no distance.")
    return units[:, None] * vectors * np.sqrt(values.clip(0))


def _standardising(X: Any, variances: Any) -> Array:
    if variances is None:
        from sklearn.preprocessing import StandardScaler  # large, and a Dask worker never needs it

        n = X.shape[0]
        variances = StandardScaler(with_mean=False).fit(X).var_ * n / max(n - 1, 1)
    roots = np.sqrt(_vector(variances, X.shape[1], "V"))
    return np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)


def _unit_sphere(radians: Array) -> Array:
    latitude, longitude = radians.astype(float).T.copy()
    if len(beyond := latitude[np.isfinite(latitude) & (np.abs(latitude) > np.pi / 2 + 1e-6)]):
        raise ValueError(
            f"haversine needs radians, latitude first, but X has latitude {beyond[0]:g}."
        )
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def roots_of(values: Array) -> Array:
    if (values < 0).any():
        raise ValueError("hellinger compares counts or shares, but X has a negative value.")
    return np.sqrt(values, dtype=float)


def _directions(block: Array, centred: bool) -> Array:
    """Scale rows to unit length. An extra column gives all-zero rows a direction of their own."""
    unit = np.zeros((len(block), block.shape[1] + 1))
    values = unit[:, :-1]
    values[:] = block
    if block.dtype == np.float64:  # only these can overflow or vanish when squared
        values *= np.ldexp(1.0, -np.frexp(np.abs(block).max(axis=1))[1].clip(-1000))[:, None]
    if centred:
        values -= values[:, :1].copy()  # so that a constant row becomes exactly 0
        values -= unit.sum(axis=1, keepdims=True) / block.shape[1]
    unit[:, -1] = ~values.any(axis=1)
    unit *= 1 / np.sqrt(np.square(unit).sum(axis=1, keepdims=True))
    return unit


def _compiled(function: Callable[..., float], keywords: dict[str, Any]) -> measures.Custom:
    try:
        bound = inspect.signature(getattr(function, "py_func", function)).bind(
            None, None, **keywords
        )
        bound.apply_defaults()
        compiled: Any = function if numba.extending.is_jitted(function) else numba.njit(function)
        row = numba.float32[::1]
        if not compiled.signatures:
            compiled.compile((row, row, *map(numba.typeof, bound.args[2:])))
    except Exception as error:  # Numba's failures to compile have no common base
        raise ValueError(
            "metric must be a name, or a function that Numba can compile and that takes two rows "
            "and the metric_kwds."
        ) from error
    return measures.Custom(compiled, bound.args[2:])


@dataclass(frozen=True)
class Metric:
    name: str  # one of `METRICS`, or "custom"
    p: float = 2.0
    weights: Array | None = None  # a factor for each column, or for mahalanobis a matrix
    custom: measures.Custom | None = None
    codes: Array | None = None  # under hamming, the values that float32 cannot be trusted with

    @classmethod
    def of(
        cls, metric: str | Callable[..., float], keywords: dict[str, Any] | None, X: Any
    ) -> "Metric":
        keywords = keywords or {}
        if callable(metric):
            return cls("custom", custom=_compiled(metric, keywords))
        name = ALIASES.get(metric, metric)
        if unknown := set(keywords) - _KEYWORDS.get(name, set()):
            takes = " and ".join(sorted(_KEYWORDS.get(name, {"nothing"})))
            raise ValueError(f"metric_kwds has {sorted(unknown)}, but {name} takes {takes}.")
        if name == "haversine" and X.shape[1] != 2:
            raise ValueError(f"haversine needs 2 columns, but X has {X.shape[1]}.")
        if name == "seuclidean":
            return cls(name, weights=_standardising(X, keywords.get("V")))
        if name == "mahalanobis":
            return cls(name, weights=_whitening(X, keywords.get("VI")))
        if name == "hamming":
            return cls(name, codes=code_table(X.data if sp.issparse(X) else X))
        if name != "minkowski":
            return cls(name)
        p, w = float(keywords.get("p", 2)), keywords.get("w")
        if not (POWERS[0] <= p <= POWERS[1] or p == np.inf):
            raise ValueError(f"metric_kwds['p'] must be from {POWERS[0]} to {POWERS[1]}, or inf.")
        weights = None if w is None else _vector(w, X.shape[1], "w")
        weights = None if weights is None else (weights > 0) * weights ** (1 / p)
        name = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(p, name)
        return cls(name, p if name == "minkowski" else 2.0, weights)

    @property
    def scalable(self) -> bool:
        """Whether the coordinates may be shifted, and scaled by a known factor."""
        return self.name in (*EUCLIDEAN, *_NORMS)

    @property
    def plain(self) -> bool:
        """Whether the coordinates are the caller's own numbers."""
        return self.weights is None and self.name not in (*DIRECTIONAL, "haversine")

    def width(self, n_features: int) -> int:
        """Return the number of dense coordinates."""
        return n_features + (self.name in (*DIRECTIONAL, "haversine"))

    def coordinates(self, block: Any) -> Array:
        """Return dense float coordinates. A row's do not depend on the rest of the block."""
        block = block.toarray() if sp.issparse(block) else block
        block = block if self.codes is None else encoded(block, self.codes)
        fits_float32 = np.can_cast(block.dtype, np.float32)
        block = np.ascontiguousarray(block, np.float32 if fits_float32 else np.float64)
        with np.errstate(invalid="ignore", over="ignore"):  # what is not finite is reported later
            if self.name in DIRECTIONAL:
                block = roots_of(block) if self.name == "hellinger" else block
                return _directions(block, centred=self.name == "correlation")
            if self.name == "haversine":
                return _unit_sphere(block)
            if self.weights is None:
                return block
            # A sparse product adds in one order; BLAS picks its order by the size of the block.
            return (
                block * self.weights
                if self.weights.ndim == 1
                else sp.csr_array(block) @ self.weights
            )

    def measure(self, n_features: int) -> measures.Measure:
        """Return the measure on coordinates that are floats."""
        return {
            "manhattan": measures.Absolutes(),
            "chebyshev": measures.Largest(),
            "minkowski": measures.powers(self.p),
            "canberra": measures.Canberra(),
            "braycurtis": measures.BrayCurtis(),
            "hamming": measures.Unequal(float(n_features)),
            "jaccard": measures.Overlap(),
            "dice": measures.Overlap(),
            "custom": self.custom,
        }.get(self.name, measures.SQUARES)

    def lengths(self, measured: Array, scale: float) -> Array:
        """Turn a measure's values into the metric's distances, times a constant."""
        if self.name == "haversine":
            return 2 * np.arcsin(np.minimum(np.sqrt(measured) / np.float32(2 * scale), 1))
        if self.name == "minkowski":
            return measured ** np.float32(1 / self.p)
        if self.name == "dice":
            return measured / (2 - measured)
        return (
            np.sqrt(measured) if self.name in EUCLIDEAN and self.name not in _SQUARED else measured
        )

    def distances(self, lengths: Array, scale: float) -> Array:
        """Remove that constant, in float64."""
        distances = lengths.astype(np.float64) / (1 if self.name == "haversine" else scale)
        distances /= scale if self.name in _SQUARED else 1
        return distances / {"cosine": 2, "correlation": 2, "hellinger": 2**0.5}.get(self.name, 1)
