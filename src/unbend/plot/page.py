"""A map as one HTML file: the template, plotly.js and the data."""

import base64
import json
import os
from collections.abc import Collection, Mapping
from importlib.resources import files
from string import Template
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from unbend.plot.colors import MISSING, PLAIN, SHADES_PER_BAND, categories, choose_colors
from unbend.plot.columns import Column, read_column
from unbend.plot.dots import read_points
from unbend.runtime.arrays import Array
from unbend.runtime.drafts import replacing
from unbend.runtime.text import FORMULA, PLAIN_NUMBER

_OWN_NAMES = ("row", "map_1", "map_2")  # the first columns of an exported selection
_SCRIPTS = ("data.js", "csv.js", "legend.js", "lasso.js", "map.js")  # each uses those before it


def _pack(values: Array) -> dict[str, str]:
    """Spell an array as the bytes of the smallest JavaScript typed array that holds it."""
    if values.dtype.kind == "f":
        dtype = np.dtype("f4" if values.itemsize <= 4 else "f8")
    else:
        least, most = int(values.min()), int(values.max())
        dtype = np.min_scalar_type(most if least >= 0 else min(least, -most - 1))
    little_endian = values.astype(dtype.newbyteorder("<"))
    return {"dtype": dtype.name, "base64": base64.b64encode(little_endian.tobytes()).decode()}


def _describe(column: Column, categorical: bool | None, spelling: Column | None) -> dict[str, Any]:
    coloring = choose_colors(column, categorical)
    entry = coloring._asdict() | {"codes": _pack(coloring.codes), "is_number": column.is_number}
    # A category's label is its value, but a shade only approximates one.
    if spelling is not None or (coloring.is_scale and column.is_date):
        texts = categories(column if spelling is None else spelling)
        entry |= {"values": _pack(texts.codes), "texts": texts.labels}
    elif coloring.is_scale:
        entry |= {"values": _pack(column.spread(column.values))}
    return entry


def _by_name(columns: Any) -> dict[str, Any]:
    if columns is None:
        return {}
    if isinstance(columns, Mapping):
        pairs = [(str(name), values) for name, values in columns.items()]
    elif nw.dependencies.is_into_dataframe(columns):
        frame = nw.from_native(columns, eager_only=True)
        pairs = [(str(series.name), series.to_native()) for series in frame.iter_columns()]
    else:
        raise ValueError(
            "columns must be a data frame or a mapping of names to arrays, "
            f"but is a {type(columns).__name__}."
        )
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise ValueError(f"Several columns are named {max(names, key=names.count)!r}.")
    return dict(pairs)


def _header(names: Collection[str], n_axes: int) -> list[str]:
    """Name the exported columns. One of the caller's that clashes with ours gains underscores."""
    header = list(_OWN_NAMES[: 1 + n_axes])
    for name in names:
        if name in header:
            while name in header or name in names:
                name += "_"
        header.append(name)
    return header


def _fill_template(data: dict[str, Any]) -> str:
    from plotly.offline import get_plotlyjs  # only here: figures do without plotly

    def read(name: str) -> str:
        return (files("unbend.plot") / "template" / name).read_text(encoding="utf-8")

    return Template(read("page.html")).substitute(
        style=read("page.css"),
        plotly=get_plotlyjs(),
        # The caller's text travels only here, where without "<" it cannot end its element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script="\n".join(map(read, _SCRIPTS)),
    )


def html(
    embedding: Any,
    path: str | os.PathLike[str],
    columns: Any = None,
    *,
    color: str | None = None,
    title: str | None = None,
    categorical: Collection[str] = (),
    texts: Any = None,
) -> None:
    """Write a map as an interactive page: one file, which needs no network.

    The page zooms, shows a row's columns on hover, colours and filters by any column, and exports
    the rows inside a lasso as CSV.

    Parameters
    ----------
    embedding : array-like of shape (n_rows, n_components)
        The first two columns are drawn. Rows with NaN there are left out.
    path : str or path
        The file. It is replaced only once the page is complete.
    columns : mapping of str to array-like of shape (n_rows,), or data frame, optional
        Numbers, text, bools or dates. None, NaN and "" are missing values.
    color : str, optional
        The column that colours the map at first. The default is the first.
    title : str, optional
        The page's heading.
    categorical : collection of str
        Columns of numbers or dates that hold categories, beyond those that `scatter` recognises.
    texts : mapping of str to array-like of shape (n_rows,), optional
        How to show and export the cells of some `columns`, such as "1.10" for the number 1.1.
    """
    points = read_points(embedding)
    given, spellings = _by_name(columns), _by_name(texts)
    names = list(given)
    forced = [categorical] if isinstance(categorical, str) else list(map(str, categorical))
    for name in [*forced, *spellings, *([] if color is None else [str(color)])]:
        if name not in given:
            raise ValueError(f"There is no column named {name!r}. The columns are {names}.")
    with replacing(path) as file:
        described = []
        for name, values in given.items():
            column = read_column(values, len(points.xy), f"The column {name!r}")
            spelling = None
            if name in spellings:
                spelling = read_column(spellings[name], len(points.xy), f"The texts of {name!r}")
            described.append({"name": name} | _describe(column, name in forced or None, spelling))
        data = {
            "title": "Map" if title is None else str(title),
            "xy": [_pack(axis) for axis in points.xy.T],
            "n_axes": points.n_axes,
            "order": _pack(points.order),
            "dot_width": points.dot_width,
            "columns": described,
            "header": _header(names, points.n_axes),
            "first_color": 0 if color is None else names.index(str(color)),
            "formula": FORMULA,
            "plain_number": PLAIN_NUMBER,
            "plain_color": PLAIN,
            "missing_color": MISSING,
            "shades_per_band": SHADES_PER_BAND,
        }
        file.write(_fill_template(data).encode())
