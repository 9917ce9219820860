"""Finds a named column among a file's columns or its features."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from unbend.io.features import find_column
from unbend.io.rows import Rows


def column_named(name: str, *places: Rows) -> tuple[str, Any]:
    """Find a column by its name, among the columns or else the features."""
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
    values = rows.matrix[:, [(rows.names or []).index(found)]]
    return found, pa.array(
        np.ravel(values.toarray() if hasattr(values, "toarray") else values).astype(float)
    )
