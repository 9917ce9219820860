"""Columns of categories: their levels, the code of each cell, and the vector of each code."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from unbend.runtime.arrays import Array
from unbend.runtime.seeds import mix
from unbend.runtime.text import GAP_WORDS, folded, listed
from unbend.runtime.warn import warn

Levels = dict[int, list[str]]  # of the columns that hold categories, by position
UNSEEN = -1  # the code of a category that training did not have. A gap is NaN.
MOST_INDICATORS = 64  # further levels share this many columns, so that memory does not grow


def as_labels(column: Any) -> Any:
    """Spell an Arrow column so that 3, 3.0 and " 3" are one label. Empty cells become null."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_floating(column.type):  # Arrow would spell a long id with an exponent
        values = column.to_numpy(zero_copy_only=False)
        whole = pa.array(np.where(np.abs(values) < 2**53, values, 0).astype(np.int64))
        spelled = pc.if_else(pc.equal(whole, column), whole.cast("string"), column.cast("string"))
        column = pc.if_else(pc.is_nan(column), None, spelled)
    cells = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    cells = pc.replace_substring_regex(cells, r"^(-?\d+)[.,]0$", r"\1")
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _levels(labels: list[str], counts: Array, name: str) -> list[str]:
    """Return the commonest spelling of each category."""
    spellings = defaultdict(list)
    for _, label in sorted(zip(-counts, labels, strict=True)):
        if label.lower() not in GAP_WORDS:
            spellings[folded(label)].append(label)
    if merged := [" = ".join(alike) for alike in spellings.values() if len(alike) > 1]:
        warn(f"Column {name!r} has several spellings of one category: {listed(merged)}.")
    levels = [alike[0] for alike in spellings.values()]
    among_countries = levels and all(re.fullmatch("[A-Z]{2}", level) for level in levels)
    return sorted(levels + ["NA"] * bool(among_countries and "NA" in labels))


def coded(column: Any, name: str, levels: list[str] | None = None) -> tuple[Array, list[str]]:
    """Return each cell's place among the levels, and those. By default they are the column's."""
    cells = as_labels(column).dictionary_encode()
    labels = cells.dictionary.to_pylist()
    if levels is None:
        levels = _levels(labels, np.bincount(cells.indices.drop_null().to_numpy()), name)
    places = {folded(level): place for place, level in enumerate(levels)}
    absent = (np.nan if label.lower() in GAP_WORDS else UNSEEN for label in labels)
    codes = list(map(places.get, map(folded, labels), absent))
    if unseen := [label for label, code in zip(labels, codes, strict=True) if code == UNSEEN]:
        warn(
            f"Column {name!r} has categories that the model has not seen: {listed(unseen)}. "
            "They count as equally unlike all of the known ones."
        )
    return np.array([*codes, np.nan])[cells.indices.fill_null(-1).to_numpy()], levels


def level_vectors(n_levels: int) -> Array:
    """Return a row of length 1 for each level, so that any two lie about the root of 2 apart.

    That is also the root mean square difference between two values of a standardised number.
    """
    if n_levels <= MOST_INDICATORS:
        return np.eye(n_levels)
    words = mix(np.uint64(0), np.arange(n_levels))
    bits = (words[:, None] >> np.arange(MOST_INDICATORS, dtype=np.uint64)) & np.uint64(1)
    return np.where(bits, 1, -1) / np.sqrt(MOST_INDICATORS)
