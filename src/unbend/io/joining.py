"""Lines up a second table with the rows of a first."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unbend.io.numbers import is_text
from unbend.io.read import naming, read
from unbend.io.rows import Columns, Options, Rows, silence

_MOSTLY = 0.9  # of the cells agree where two files hold the same column; a spreadsheet alters a few


def _texts(rows: Rows) -> Columns:
    kinds = {n: c for n, c in rows.columns.items() if is_text(c) or pa.types.is_integer(c.type)}
    # An apostrophe is what keeps a cell from being a formula.
    return {name: pc.utf8_trim(c.cast(pa.large_string()), " '") for name, c in kinds.items()}


def disagreeing(first: Rows, second: Rows) -> list[str]:
    """Return the columns that two tables of one length both have, but in different orders."""
    ours, theirs = _texts(first), _texts(second)
    shares = {n: pc.mean(pc.equal(ours[n], theirs[n])).as_py() for n in ours if n in theirs}
    return [name for name, share in shares.items() if share is not None and share < _MOSTLY]


def _is_key(column: Any) -> bool:
    return len(pc.unique(column)) == len(column)


def _lined_up(extra: Rows, rows: Rows, say: Callable[[str], None]) -> Columns:
    ours, theirs = _texts(rows), _texts(extra)
    shared = [(name, name) for name in theirs if name in ours]
    in_order = len(extra) == len(rows) and not disagreeing(rows, extra)
    firsts = list(zip(ours, theirs, strict=False))[: len(extra.columns) > 1][:1]
    for own, key in [] if shared and in_order else shared or firsts:
        places = pc.index_in(ours[own], theirs[key])
        if _is_key(theirs[key]) and (found := len(places) - places.null_count):
            say(f"Joined the annotations by {own}: {found:,} of {len(rows):,} rows match.")
            return {name: c.take(places) for name, c in extra.columns.items() if name != key}
    if shared and not in_order:
        raise ValueError(
            f"Its rows are not the input's, and {shared[0][0]!r} does not tell them apart."
        )
    if not in_order:
        raise ValueError(
            f"It shares no column with the input, and has {len(extra):,} rows, not {len(rows):,}."
        )
    say("Joined the annotations by position.")
    return extra.columns


def annotations(path: str | None, rows: Rows, say: Callable[[str], None]) -> Columns:
    """Return the columns of a second table, for these rows."""
    if path is None:
        return {}
    extra = read(path, Options(say=silence))
    with naming(path):
        if not extra.columns:
            if not isinstance(extra.matrix, np.ndarray) or extra.matrix.shape[1] != 1:
                raise ValueError("Annotations must be a table, or an array of one value a row.")
            extra = Rows({Path(path).stem: pa.array(extra.matrix[:, 0])}, extra.numbers)
        return _lined_up(extra, rows, say)
