"""Lines up a second table with the rows of a first."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unbend.io.columns import alike
from unbend.io.numbers import as_numpy
from unbend.io.read import naming, read
from unbend.io.rows import Columns, Options, Rows, silence
from unbend.preprocessing.categories import as_labels
from unbend.runtime.text import listed
from unbend.runtime.warn import warn

_MOSTLY = 0.9  # of the cells agree where two files hold the same column; a spreadsheet alters a few


def _pair(first: Rows, second: Rows, own: str, other: str) -> tuple[Any, Any]:
    return as_labels(first.columns[own]), as_labels(second.columns[other])


def _comparable(rows: Rows) -> list[str]:
    kinds = {name: column.type for name, column in rows.columns.items()}
    return [n for n, k in kinds.items() if not pa.types.is_nested(k) and "binary" not in str(k)]


def _shared(first: Rows, second: Rows) -> dict[str, tuple[Any, Any]]:
    """Return the cells of the columns that both have, under the second's names."""
    ours, theirs = _comparable(first), _comparable(second)
    return {n: _pair(first, second, own, n) for n in theirs for own in alike(n, ours)[:1]}


def _is_key(cells: Any) -> bool:
    return 0 < pc.count_distinct(cells).as_py() == len(cells) - cells.null_count


def _places(ours: Any, theirs: Any) -> Any:
    return pc.index_in(ours, theirs, skip_nulls=True)


def _are_words(cells: Any) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, r"[^-+\d.,]")).as_py())


def _count_rows(cells: Any) -> bool:
    counted = (pa.array(np.arange(first, first + len(cells))).cast(cells.type) for first in (0, 1))
    return any(map(cells.equals, counted))


def _moves(ours: Any, theirs: Any) -> bool:
    return bool((np.abs(as_numpy(_places(ours, theirs)) - np.arange(len(ours))) > 0).any())


def _differ(ours: Any, theirs: Any) -> bool:
    return pc.mean(pc.equal(ours, theirs).fill_null(True)).as_py() < _MOSTLY


def disagreeing(first: Rows, second: Rows) -> list[str]:
    """Return the columns that a table and its map both have, but in different orders."""
    return [
        name
        for name, pair in _shared(first, second).items()
        if f"input_{name}" not in second.columns  # then the map's own column took its name
        and (_differ(*pair) or (_is_key(pair[1]) and _moves(*pair)))
    ]


def _first_columns(rows: Rows, extra: Rows) -> dict[tuple[str, ...], Any]:
    """Return the two first columns as a key, if they hold the same names under two headings."""
    if not rows.columns or len(extra.columns) < 2:
        return {}
    own, other = next(iter(rows.columns)), next(iter(extra.columns))
    if own not in _comparable(rows) or other not in _comparable(extra):
        return {}
    ours, theirs = pair = _pair(rows, extra, own, other)
    if not _is_key(theirs) or (missing := _places(*pair).null_count) == len(rows):
        return {}
    # Numbers can match by chance, as row numbers from 0 and from 1 do.
    are_ids = _is_key(ours) and 2 * missing < len(rows) and not any(map(_count_rows, pair))
    return (
        {(other,): pair} if _are_words(theirs) or are_ids or (_is_key(ours) and not missing) else {}
    )


def _key(rows: Rows, extra: Rows) -> tuple[list[str], Any] | None:
    """Return the annotations' columns that tell their rows apart, and the place of each row."""
    shared = _shared(rows, extra)
    keys: dict[Any, Any] = {
        (name,): pair for name, pair in shared.items() if _is_key(pair[1])
    } | _first_columns(rows, extra)
    if len(parts := {name: pair for name, pair in shared.items() if not _is_key(pair[1])}) > 1:
        tab, sides = pa.scalar("\t", pa.large_string()), zip(*parts.values(), strict=True)
        pair = [pc.binary_join_element_wise(*side, tab, null_handling="replace") for side in sides]
        keys |= {tuple(parts): pair} if _is_key(pair[1]) else {}  # such as a subject and a visit

    def trust(names: tuple[str, ...]) -> tuple[bool, ...]:
        """Row numbers match in any two files, so every other key goes first."""
        ours, theirs = keys[names]
        matches, is_name = 2 * _places(ours, theirs).null_count < len(rows), not _count_rows(theirs)
        return (
            matches,
            is_name,
            len(names) == 1,
            _are_words(theirs),
            _is_key(ours),
            _moves(ours, theirs),
        )

    return (list(best := max(keys, key=trust)), _places(*keys[best])) if keys else None


def _lined_up(extra: Rows, rows: Rows, say: Callable[[str], None]) -> Columns:
    shared = _shared(rows, extra)
    if key := _key(rows, extra):
        (names, places), n = key, len(rows)
        if not (found := n - places.null_count):
            raise ValueError(f"None of its values of {listed(names)} is in the input.")
        (say if found == n else warn)(
            f"Joined the annotations by {listed(names)}: {found:,} of {n:,} rows match."
        )
        others = {name: pair for name, pair in shared.items() if not _count_rows(pair[1])}
        if odd := [
            name for name, (ours, theirs) in others.items() if _differ(ours, theirs.take(places))
        ]:
            warn(f"The annotations differ from the input in {listed(odd)}. The input's are kept.")
        return {name: c.take(places) for name, c in extra.columns.items() if name not in names}
    if differing := [name for name, (ours, theirs) in shared.items() if not ours.equals(theirs)]:
        raise ValueError(
            f"Its rows are not the input's, and {differing[0]!r} does not tell them apart."
        )
    if len(extra) != len(rows):
        raise ValueError(
            f"It shares no column with the input, and has {len(extra):,} rows, not {len(rows):,}."
        )
    say("Joined the annotations by position.")
    return extra.columns


def annotations(path: str | None, rows: Rows, say: Callable[[str], None]) -> Columns:
    """Return the columns of a second table, for these rows."""
    if path is None:
        return {}
    extra = read(path, Options(vectors=False, say=silence))
    with naming(path):
        if not extra.columns:
            if not isinstance(extra.matrix, np.ndarray) or extra.matrix.shape[1] != 1:
                raise ValueError("Annotations must be a table, or an array of one value a row.")
            extra = Rows({Path(path).stem: pa.array(extra.matrix[:, 0])}, extra.numbers)
        return _lined_up(extra, rows, say)
