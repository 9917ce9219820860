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


def disagreeing(first: Rows, second: Rows) -> list[str]:
    """Return the columns that two tables of one length both have, but in different orders."""

    def differ(ours: Any, theirs: Any) -> bool:
        moves = np.abs(as_numpy(_places(ours, theirs)) - np.arange(len(ours)))
        if _is_key(theirs) and (moves > 0).any():
            return True
        return pc.mean(pc.equal(ours, theirs).fill_null(True)).as_py() < _MOSTLY

    return [name for name, cells in _shared(first, second).items() if differ(*cells)]


def _key(rows: Rows, extra: Rows) -> tuple[list[str], Any] | None:
    """Return the annotations' columns that tell their rows apart, and the place of each row."""
    shared = _shared(rows, extra)
    keys: dict[tuple[str, ...], Any] = {
        (n,): pair for n, pair in shared.items() if _is_key(pair[1])
    }
    if not keys and len(shared) > 1:  # such as a subject and a visit
        tab, sides = pa.scalar("\t", pa.large_string()), zip(*shared.values(), strict=True)
        ours, theirs = (
            pc.binary_join_element_wise(*side, tab, null_handling="replace") for side in sides
        )
        keys = {tuple(shared): (ours, theirs)} if _is_key(theirs) else {}
    if not shared and rows.columns and len(extra.columns) > 1:
        own, other = next(iter(rows.columns)), next(iter(extra.columns))
        ours, theirs = _pair(rows, extra, own, other)
        # Numbers under two names can match by chance, as row numbers from 0 and from 1 do.
        is_sure = _are_words(theirs) or (_is_key(ours) and not _places(ours, theirs).null_count)
        if is_sure and _is_key(theirs) and _places(ours, theirs).null_count < len(rows):
            keys = {(other,): (ours, theirs)}
    places = {names: _places(*cells) for names, cells in keys.items()}

    def trust(names: tuple[str, ...]) -> tuple[bool, ...]:
        """Row numbers match in any two files, so every other key goes first."""
        matches = 2 * places[names].null_count < len(rows)
        moves = not np.array_equal(as_numpy(places[names]), np.arange(len(rows)))
        return matches, _are_words(keys[names][1]), _is_key(keys[names][0]), moves

    return (list(best := max(keys, key=trust)), places[best]) if keys else None


def _lined_up(extra: Rows, rows: Rows, say: Callable[[str], None]) -> Columns:
    if key := _key(rows, extra):
        (names, places), n = key, len(rows)
        if not (found := n - places.null_count):
            raise ValueError(f"None of its values of {listed(names)} is in the input.")
        (say if found == n else warn)(
            f"Joined the annotations by {listed(names)}: {found:,} of {n:,} rows match."
        )
        return {name: c.take(places) for name, c in extra.columns.items() if name not in names}
    shared = _shared(rows, extra)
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
