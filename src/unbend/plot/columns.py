"""A column from a list, NumPy, pandas or polars, brought into one form."""

import datetime
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from unbend.runtime.arrays import Array

_LARGEST_EXACT_FLOAT = 2**53


class Column(NamedTuple):
    """The values that are present, and the rows that they belong to."""

    values: Array  # bools, integers, floats, datetime64, or objects that are all `str`
    present: Array  # for every row, whether it has a value
    declared: Sequence[str] | None  # the categories of a categorical type, in its order

    @property
    def is_number(self) -> bool:
        return self.values.dtype.kind in "iuf"

    @property
    def is_date(self) -> bool:
        return self.values.dtype.kind == "M"

    def spread(self, values: Array) -> Array:
        """Put one item for each present value into its row. The other rows get 0."""
        full = np.zeros(len(self.present), values.dtype)
        full[self.present] = values
        return full


def as_text(values: Array) -> list[str]:
    """Spell values exactly. Dates share the coarsest unit that loses nothing."""
    if values.dtype.kind == "M":
        for unit in "D", "s", "ms", "us":
            if ((coarse := values.astype(f"datetime64[{unit}]")) == values).all():
                return coarse.astype(str).tolist()
    return [str(value) for value in values]


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value
    if isinstance(value, Real | Decimal | datetime.date | np.datetime64):
        return bool(value != value)  # NaN and NaT
    return value is None or type(value).__name__ == "NAType"


def _in_utc(moment: Any) -> Any:
    """NumPy's dates have no time zone."""
    if getattr(moment, "tzinfo", None) is None:
        return moment
    return moment.astimezone(datetime.UTC).replace(tzinfo=None)


def _narrow(objects: Array) -> Array:
    """Give Python objects the array type that they all fit, or else turn them into text."""
    types = set(map(type, objects))

    def all_are(*kinds: type) -> bool:
        return all(issubclass(found, kinds) for found in types)

    if all_are(bool, np.bool_):
        return objects.astype(bool)
    if all_are(Integral):
        if max(abs(int(value)) for value in objects) <= np.iinfo(np.int64).max:
            return objects.astype(np.int64)
    elif all_are(Real, Decimal):
        return objects.astype(np.float64)
    elif all_are(datetime.date, np.datetime64):
        return np.array([_in_utc(value) for value in objects], "datetime64[us]")
    texts = (v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in objects)
    return np.fromiter(texts, object, len(objects))


def _without_nulls(given: Any) -> tuple[Array, Array]:
    """Drop what the container marks as missing first, or its integers would become floats."""
    series = nw.from_native(given, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return np.asarray(series.drop_nulls().to_native()), ~series.is_null().to_numpy()
    if hasattr(given, "dropna"):  # pandas' arrays and indexes, which are no series
        return np.asarray(given.dropna()), ~np.asarray(given.isna())
    if isinstance(given, np.ma.MaskedArray):
        return given.compressed(), ~np.ma.getmaskarray(given)
    return np.asarray(given), np.ones(len(given), bool)


def _declared_order(dtype: Any) -> list[str] | None:
    if str(dtype).startswith(("category", "Enum")):  # of pandas, and of polars
        return [str(category) for category in dtype.categories]
    return None


def read_column(given: Any, n_rows: int, name: str) -> Column:
    """Check and convert a column. `name` is what an error calls it."""
    if not hasattr(given, "shape"):
        given = np.array(given, object)  # left to itself, NumPy turns NaN among texts into "nan"
    if tuple(given.shape) != (n_rows,):
        raise ValueError(
            f"{name} must have one value for each of the {n_rows:,} rows of the embedding, "
            f"but has shape {given.shape}."
        )
    values, present = _without_nulls(given)
    if values.ndim != 1 or values.dtype.kind in "cV":
        raise ValueError(f"{name} must hold real numbers, text, bools or dates.")
    if values.dtype.kind in "biufMm":
        kept = ~np.isnan(values)
    else:
        values = values.astype(object)
        kept = ~np.fromiter(map(_is_missing, values), bool, len(values))
    present[present.copy()] = kept
    values = values[kept]
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    elif values.dtype.kind == "O":
        values = _narrow(values)
    # Integers with gaps arrive as floats, because NaN is one.
    exact = values.dtype.kind == "f" and (abs(values.astype(float)) < _LARGEST_EXACT_FLOAT).all()
    if exact and not present.all() and (values == values.round()).all():
        values = values.astype(np.int64)
    return Column(values, present, _declared_order(given.dtype))


def joined(columns: Sequence[Column]) -> Column:
    """Return several columns as one. If their kinds differ, all values count as text."""
    parts = [column.values for column in columns if len(column.values)] or [columns[0].values]
    if len({"f" if part.dtype.kind in "iu" else part.dtype.kind for part in parts}) > 1:
        parts = [np.array(as_text(part), object) for part in parts]
    declared = [name for column in columns for name in column.declared or ()]
    is_declared = all(column.declared is not None for column in columns)
    present = np.concatenate([column.present for column in columns])
    return Column(
        np.concatenate(parts), present, list(dict.fromkeys(declared)) if is_declared else None
    )
