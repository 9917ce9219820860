"""`unbend plot`: from a map to a picture or a page."""

import argparse
import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import unbend
from unbend.cli.files import check_outputs, options_of, speaker
from unbend.io.columns import column_named
from unbend.io.joining import annotations
from unbend.io.maps import read_map
from unbend.io.numbers import NumberReader, as_numpy, filled, is_text
from unbend.io.rows import Columns, Rows
from unbend.runtime.arrays import Array

PICTURES = ".png", ".svg", ".pdf", ".html"
CLUSTER_COLUMNS = CLUSTER, CLUSTER_NAME, STABILITY = "cluster", "cluster_name", "cluster_stability"
_NOTES = {
    "reliability": "How far a row's place can be trusted. At 1, its neighbours in the data are its "
    "neighbours on the map. At 0, the place is no better than a random one.",
    STABILITY: "How well a row's cluster comes back when the rows are resampled. Above "
    "0.8 it is a real group, and below 0.6 its borders are arbitrary.",
}
_ISO_DATE = r"^\d{4}-\d\d-\d\d([ T][\d:.]+)?$"
# Ids such as 007 or +4917, and words such as True, read better as they are.
_AMOUNT = r"^-?(0([.,]\d*)?|[1-9][\d.,]{0,20})([eE][-+]?\d+)?$"


def _with_gaps(column: Any) -> Array:
    """Keep whole numbers whole, since few of them are taken for categories."""
    if not pa.types.is_integer(column.type):
        return as_numpy(column)
    return np.ma.MaskedArray(as_numpy(column.fill_null(0)), as_numpy(column.is_null()))


def values_of(name: str, column: Any) -> tuple[Array, Array | None]:
    """Return the values that colour a column, and its cells if those do not spell them."""
    if not is_text(column):
        if pa.types.is_primitive(column.type):
            return _with_gaps(column), None
        texts = np.array([None if c is None else str(c) for c in column.to_pylist()], object)
        return (as_numpy(column), texts) if pa.types.is_decimal(column.type) else (texts, None)
    if pc.all(pc.match_substring_regex(filled(column), _ISO_DATE)).as_py():
        with contextlib.suppress(pa.ArrowInvalid):  # such as a 13th month
            return as_numpy(filled(column).cast(pa.timestamp("us"))), as_numpy(column)
    if not pc.all(pc.match_substring_regex(filled(column), _AMOUNT)).as_py():
        return as_numpy(column), None
    try:
        numbers = NumberReader(None).read(Rows({name: column}, range(len(column))), [name])[name]
    except ValueError:  # its decimal mark is unclear, which does not matter for a label
        return as_numpy(column), None
    if len(numbers.words) or np.nanmax(np.abs(numbers.values)) > 2**53:
        return as_numpy(column), None
    whole = not (numbers.values % 1 > 0).any()
    values = pa.array(numbers.values, pa.int64() if whole else None, from_pandas=True)
    as_typed = values.cast(column.type).fill_null("").equals(column.fill_null(""))
    return _with_gaps(values), None if as_typed else as_numpy(column)


def is_page(path: str) -> bool:
    return path.lower().endswith(".html")


def write_page(path: str, points: Array, columns: Columns, **options: Any) -> None:
    both = {name: values_of(name, column) for name, column in columns.items()}
    values = {name: values for name, (values, _) in both.items()}
    texts = {name: texts for name, (_, texts) in both.items() if texts is not None}
    notes = {name: note for name, note in _NOTES.items() if name in columns}
    unbend.plot.html(
        points,
        path,
        values,
        texts=texts,
        notes=notes,
        categorical={CLUSTER} & set(columns),
        **options,
    )


def draw_figure(
    path: str, points: Array, columns: Columns, color: str | None, title: str | None
) -> None:
    colours = None if color is None else values_of(color, columns[color])[0]
    unbend.plot.save(
        points, path, colours, categorical=color == CLUSTER or None, color_name=color, title=title
    )


def run(arguments: argparse.Namespace) -> None:
    check_outputs([(arguments.output, PICTURES)], [arguments.map, arguments.annotations])
    say = speaker(arguments)
    points, rows, _ = read_map(arguments.map, options_of(arguments, say))
    rows = replace(rows, columns=annotations(arguments.annotations, rows, say) | rows.columns)
    coloured = dict([column_named(arguments.color, rows)] if arguments.color else [])
    columns, color = coloured | rows.columns, next(iter(coloured), None)
    names = CLUSTER_NAME if CLUSTER_NAME in columns else None
    if is_page(path := arguments.output):
        write_page(path, points, columns, color=color or names, title=arguments.title, names=names)
    else:
        draw_figure(path, points, columns, color, arguments.title)
    say(f"Wrote {arguments.output}.")
