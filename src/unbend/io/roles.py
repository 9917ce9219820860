"""Decides which columns of a table are features, and why each of the others is not."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unbend.io.numbers import Numbers, is_text
from unbend.io.rows import Rows
from unbend.preprocessing.categories import as_labels
from unbend.runtime.arrays import Array

CATEGORIES, LABEL = "categories", "label"
# Reasons that leave out numbers, and so are warnings.
GUESSES = "id", "year or date", LABEL, "mostly empty", "numbers mixed with text", "no value repeats"
_ID_NAMES = {"id", "idx", "index", "key", "uid", "zip", "zipcode", "postcode", "phone", "barcode"}
_DATE_NAMES = {"date", "datetime", "timestamp"}
_LABEL_NAMES = {"label", "labels", "class", "target", "cluster", "category", "batch"}
_SERIAL_NAMES = {"no", "nr", "num", "number", "code"}  # ids, if their values do not repeat
_TIME_NAMES = {"time", "ts", "at", "created", "updated", "epoch", "unix", "column", *_DATE_NAMES}
_JOINED_ID = r"(u|p|s|(u?subj|user|cust|pat|sample|item|order|row|rec|emp|stud|prod|case|obj)\w*)id"
_MONTH = r"^ *((0[1-9]|1[0-2])[./](19|20)\d\d|(19|20)\d\d[./](0[1-9]|1[0-2])) *$|^ *$"
_MOST_CLASSES = 20
_MOST_LEVELS, _ROWS_PER_LEVEL = 2000, 3  # of a column of categories
_RECENT_YEARS, _ANY_YEARS = (1900, 2040), (1000, 2200)
_LEAST_COUNTED, _COUNTING = 5, 0.9  # rows, and the share of their steps that are +1
# So many distinct whole numbers in so short a range are no accident: rows, and range per row.
_LEAST_SERIAL, _SERIAL_RANGE = 30, 3
_EPOCH_SECONDS = 9.4e8, 2.2e9  # the years 2000 to 2040
_STRAY_SHARE, _STRAY_KINDS = 0.05, 3  # more words than both of these make a column of codes
_LEAST_FILLED = 0.5  # a column with fewer values would be mostly filled in
_SAMPLE, _NEAR_TOP = 1000, 30  # rows


def _words_in(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()) or [""]


def _is_dated(words: list[str]) -> bool:
    return bool({words[0], words[-1]} & _DATE_NAMES) and "to" not in words  # "sales to date"


def _numbers_rows(values: Array) -> bool:
    n = len(values)
    counts = n >= _LEAST_COUNTED and np.mean(np.diff(values[:_SAMPLE]) == 1) >= _COUNTING
    if counts and (values[0] <= 1 or n >= _LEAST_SERIAL):
        return True
    dense = n >= _LEAST_SERIAL and n - 1 <= np.ptp(values) <= _SERIAL_RANGE * n
    return bool(dense and len(np.unique(values)) == n)


def _is_id(name: str, column: Any, values: Array) -> bool:
    words = _words_in(name)
    if words[-1] in _ID_NAMES - {"index"} or words in (["index"], ["row"]) or words[0] == "id":
        return True
    if words[-1] in _SERIAL_NAMES or re.fullmatch(_JOINED_ID, words[-1]):
        return len(np.unique(values)) == len(values)
    leading_zero = r"^ *0\d+ *$"
    return is_text(column) and bool(
        pc.any(pc.match_substring_regex(column[:_SAMPLE], leading_zero)).as_py()
    )


def _are_dates(words: list[str], values: Array) -> bool:
    """Years, dates written as 20240131, Unix times, or a spreadsheet's serial dates."""
    low, high = values.min(), values.max()
    if _RECENT_YEARS[0] * 1e4 <= low and high <= _RECENT_YEARS[1] * 1e4:
        return bool(((values % 100 <= 31) & (values // 100 % 100 <= 12)).all())
    spans: list[Any] = [_ANY_YEARS if "year" in words else _RECENT_YEARS]
    if _TIME_NAMES & set(words):
        spans += [_EPOCH_SECONDS, np.multiply(_EPOCH_SECONDS, 1000)]
    return any(first <= low and high <= last for first, last in spans)


def _kind_of_integers(name: str, column: Any, values: Array, is_label: bool) -> str | None:
    if _numbers_rows(values) or name.startswith(("Unnamed: ", "__index_level_")):
        return "row numbers"
    if _is_id(name, column, values):
        return "id"
    if _are_dates(words := _words_in(name), values):
        return "year or date"
    codes = is_label and values.min() >= -1 and values.max() <= _MOST_CLASSES
    return LABEL if codes or words[-1] in _LABEL_NAMES else None


def check_numbers(rows: Rows, name: str, numbers: Numbers | None) -> Array:
    """Return a feature's values, or name its first cell that is neither a number nor missing."""
    if numbers is None:
        raise ValueError(f"Column {name!r} holds {rows.columns[name].type}, not numbers.")
    bad = numbers.words if len(numbers.words) else np.flatnonzero(np.isinf(numbers.values))
    if len(bad):
        cell = str(rows.columns[name][bad[0]].as_py())
        more = f", nor are {len(bad) - 1:,} more of its cells" if len(bad) > 1 else ""
        top = bad[0] < _NEAR_TOP and not rows.source.has_header
        hint = " If the table starts there, give --header or --skip-rows." * bool(top)
        raise ValueError(
            f"{cell[:60]!r} at {rows.where(bad[0], name)} is not a finite number{more}. Mend or "
            f"empty it, leave the column out with --carry {name!r}, or give --categories.{hint}"
        )
    return numbers.values


def has_few_values(column: Any) -> bool:
    """Whether a column holds classes, and no names or free text."""
    labels = as_labels(column).drop_null()
    return 0 < len(labels.unique()) <= min(len(labels) / _ROWS_PER_LEVEL, _MOST_LEVELS)


def reason_to_carry(rows: Rows, name: str, numbers: Numbers | None, is_label: bool) -> str | None:
    """Return why a column is not a feature, or `None` if it is one."""
    column = rows.columns[name]
    if name in rows.index:
        return "index"
    if numbers is None:
        return "date" if pa.types.is_temporal(column.type) else "not numbers"
    values, words = numbers.values[np.isfinite(numbers.values)], numbers.words
    if len(words):
        if len(words) > len(values) or _words_in(name)[-1] in _ID_NAMES:
            is_dates = re.search(r"\d[-./]\d+[-./]\d", str(column[words[0]]))
            return CATEGORIES if not is_dates and has_few_values(column) else "text"
        few = len(words) <= _STRAY_SHARE * len(values)
        if is_label or (not few and len(pc.unique(column.take(words))) > _STRAY_KINDS):
            return "numbers mixed with text"
    if len(values) < _LEAST_FILLED * len(rows) and not len(words):
        return "mostly empty" if len(values) else "empty"
    are_months = (
        is_text(column) and pc.all(pc.match_substring_regex(column[:_SAMPLE], _MONTH)).as_py()
    )
    if (are_months and len(values) >= _LEAST_COUNTED) or (
        _is_dated(_words_in(name)) and values.min() > _ANY_YEARS[1]
    ):
        return "year or date"
    if (values[:_SAMPLE] % 1).any() or (values % 1).any():
        return None
    return _kind_of_integers(name, column, values, is_label)
