"""`unbend plot`: from a map to a picture or a page."""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

import unbend
from unbend.cli.files import check_outputs, options_of, speaker
from unbend.io.columns import column_named
from unbend.io.joining import annotations
from unbend.io.maps import read_map
from unbend.io.numbers import NumberReader, as_numpy, filled, is_text
from unbend.io.rows import Columns, Rows
from unbend.runtime.jit import Array

PICTURES = ".png", ".svg", ".pdf", ".html"


def values_of(name: str, column: Any) -> Array:
    """Return numbers where a column holds nothing else, and otherwise text or `None`."""
    if not is_text(column):
        plain = pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)
        return (
            as_numpy(column)
            if plain
            else np.array([c and str(c) for c in column.to_pylist()], object)
        )
    cells = filled(column)
    texts = as_numpy(cells)
    # Spelled-out words such as True, and ids such as 007, read better as they are.
    if not pa.compute.all(
        pa.compute.match_substring_regex(
            cells, r"^[-+]?(0([.,]\d*)?|[1-9][\d.,]{0,20})(e[-+]?\d+)?$"
        )
    ).as_py():
        return texts
    try:
        numbers = NumberReader(None).read(Rows({name: column}, range(len(column))), [name])[name]
    except ValueError:  # its decimal mark is unclear, which does not matter for a label
        return texts
    return (
        texts if len(numbers.words) or np.nanmax(np.abs(numbers.values)) > 2**53 else numbers.values
    )


def draw(path: str, points: Array, columns: Columns, color: str | None, title: str | None) -> None:
    if path.lower().endswith(".html"):
        values = {name: values_of(name, column) for name, column in columns.items()}
        unbend.plot.html(points, path, values, color=color, title=title)
    else:
        colours = None if color is None else values_of(color, columns[color])
        unbend.plot.save(points, path, colours, color_name=color, title=title)


def run(arguments: argparse.Namespace) -> None:
    check_outputs([(arguments.output, PICTURES)], [arguments.map, arguments.annotations])
    say = speaker(arguments)
    points, rows, _ = read_map(arguments.map, options_of(arguments, say))
    rows = replace(rows, columns=annotations(arguments.annotations, rows, say) | rows.columns)
    coloured = dict([column_named(arguments.color, rows)] if arguments.color else [])
    draw(
        arguments.output,
        points,
        coloured | rows.columns,
        next(iter(coloured), None),
        arguments.title,
    )
    say(f"Wrote {arguments.output}.")
