"""Takes a table's features from a column of vectors: lists of numbers, or their text."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unbend.io.numbers import VECTOR, as_numpy, filled, is_text, looks_numeric
from unbend.io.rows import AXIS, Options, Rows, chosen_part
from unbend.preprocessing.arrow import holds_numbers

_SHOWING = 50  # cells that show what a column holds
_SURELY_FEATURES = 16  # a shorter vector, such as a position, must outnumber the other numbers


def _is_list(kind: Any) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type")


def _lists(column: Any) -> Any:
    if not is_text(column):
        return column
    cells = pc.ascii_trim(pc.replace_substring(filled(column), ",", " "), "[] \n")
    return pc.ascii_split_whitespace(cells)


def _flat(lists: Any) -> tuple[Any, Any]:
    """Return all values, and each row's count of them. Lists may be nested, as images are."""
    lengths, values = as_numpy(pc.list_value_length(lists).fill_null(0)), lists.flatten()
    if _is_list(values.type):
        values, inner = _flat(values)
        lengths = np.bincount(np.repeat(np.arange(len(lists)), lengths), inner, len(lists))
    return values, lengths.astype(int)


def _shape(column: Any) -> tuple[int, bool]:
    """Return the length of a column's vectors, or 0, and whether they hold fractions."""
    if is_text(column):
        some = filled(column[: _SHOWING**2]).drop_null()[:_SHOWING]
        if not pc.any(pc.match_substring_regex(some, f"(?i)^{VECTOR}$")).as_py():
            return 0, False
        fractions = pc.any(pc.match_substring(some, ".")).as_py()
    elif _is_list(column.type):
        values = _flat(some := column[: _SHOWING**2].drop_null()[:_SHOWING])[0]
        if not (len(values) and holds_numbers(values)):
            return 0, False
        fractions = not pa.types.is_integer(values.type)
    else:
        return 0, False
    lengths = _flat(_lists(some))[1]
    # Whole numbers in lists of many lengths are tokens or tags.
    return int(lengths.max()) * bool(fractions or np.ptp(lengths) == 0), fractions


def _chosen(rows: Rows, options: Options) -> str | None:
    if options.part == rows.source.part:  # it named the sheet
        options = replace(options, part=None)
    if not (options.part or options.vectors) or (not options.part and f"{AXIS}1" in rows.columns):
        return None
    lists = {n: c for n, c in rows.columns.items() if not holds_numbers(c)}
    firsts = {name: str(column[0]) for name, column in lists.items() if is_text(column)}
    numbers = [name for name, cell in firsts.items() if looks_numeric(cell) and "[" not in cell]
    shapes = {name: _shape(column) for name, column in lists.items() if name not in numbers}
    least = min(len(rows.columns) - len(shapes) + 1, _SURELY_FEATURES)
    offered = [name for name, (length, _) in shapes.items() if length]
    likely = [name for name in offered if shapes[name][0] >= max(least, 2)]
    likely = [name for name in likely if shapes[name][1]] or likely
    if options.part or likely or (options.model and options.model.source.part in offered):
        return chosen_part("column of vectors", offered, likely, options)
    return None


def _with_matrix(rows: Rows, name: str, width: int) -> Rows:
    columns = dict(rows.columns)
    values, lengths = _flat(_lists(columns.pop(name)))
    if len(odd := np.flatnonzero((lengths != width) & (lengths > 0))):
        raise ValueError(
            f"The vector at {rows.where(odd[0], name)} has {lengths[odd[0]]} values, but others "
            f"have {width}."
        )
    try:
        is_plain = pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
        matrix = as_numpy(values if is_plain else values.cast(pa.float64())).reshape(-1, width)
    except pa.ArrowInvalid as error:
        raise ValueError(f"A vector in column {name!r} is not all numbers. {error}.") from error
    if not lengths.all():  # a row without a vector has only gaps
        matrix, known = np.full((len(rows), width), np.nan, np.result_type(matrix, "f4")), matrix
        matrix[lengths > 0] = known
    source = replace(rows.source, columns=list(rows.columns), part=name)
    return replace(rows, columns=columns, matrix=matrix, source=source)


def with_vectors(blocks: Iterator[Rows], options: Options) -> Iterator[Rows]:
    for first in filter(len, blocks):
        if (name := _chosen(first, options)) is None:
            yield from chain([first], blocks)
            return
        options.say(f"Took the features from the vectors in {name!r}. --columns maps others.")
        width = _shape(first.columns[name])[0]
        for rows in chain([first], blocks):
            yield _with_matrix(rows, name, width)
