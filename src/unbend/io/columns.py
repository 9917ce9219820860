"""Finds the columns that the user names, among a file's columns or its features."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pyarrow as pa

from unbend.data.sample import dense
from unbend.io.rows import Rows
from unbend.runtime.text import listed


def loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "", name).casefold()


def alike(name: str, names: Collection[str]) -> list[str]:
    return [name] if name in names else [one for one in names if loosely(one) == loosely(name)]


def find_column(name: str, names: Collection[str]) -> str:
    """Match a name exactly, or else apart from case, spaces and underscores."""
    if len(found := alike(name, names)) != 1:
        offered = listed(found or names, 30) or "not named"
        raise ValueError(f"There is no column {name!r}. The columns are: {offered}.")
    return found[0]


def expanded(requests: Iterable[str], names: Collection[str]) -> set[str]:
    """Return the columns that lists with commas and wildcards name."""
    found = set()
    for request in requests:
        for pattern in [request] if alike(request, names) else request.split(","):
            wild = [] if pattern in names else [n for n in names if fnmatchcase(n, pattern.strip())]
            found.update(wild or [find_column(pattern, names)])
    return found


def column_named(name: str, *places: Rows) -> tuple[str, Any]:
    columns = {key: value for rows in places for key, value in rows.columns.items()}
    features = [key for rows in places if rows.matrix is not None for key in rows.names or ()]
    try:
        found = find_column(name, [*columns, *(key for key in features if key not in columns)])
    except ValueError:
        if (genes := next((rows.genes for rows in places if rows.genes), None)) is None:
            raise
        return column_named(name, replace(genes(), columns=columns))
    if found in columns:
        return found, columns[found]
    rows = next(rows for rows in places if found in (rows.names or ()))
    at = (rows.names or []).index(found)
    values = dense(rows.matrix[:, [at]]).ravel().astype(float)
    if at in rows.levels:
        return found, pa.array(rows.levels[at]).take(pa.array(values, "int32", ~(values >= 0)))
    whole = np.array_equal(values, values.clip(-(2**53), 2**53).round(), equal_nan=True)
    return found, pa.array(values, pa.int64() if whole else None, from_pandas=True)
