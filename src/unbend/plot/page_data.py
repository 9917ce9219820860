"""What a page knows of a map, in the form that `template/data.js` reads."""

import base64
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from unbend.plot.colors import MISSING, PLAIN, SHADES_PER_BAND, categories, choose_colors
from unbend.plot.columns import Column, read_column
from unbend.plot.dots import DOT_LAW, Points, read_points
from unbend.plot.names import lines_of, place_names
from unbend.runtime.arrays import Array
from unbend.runtime.text import FORMULA, PLAIN_NUMBER

_OWN_NAMES = ("row", "map_1", "map_2")  # the first columns of an exported selection
_MOST_NAMES = 2000  # on one level
_NEIGHBOR_BUDGET, _FEWEST_NEIGHBORS = 3_000_000, 3  # in all, which is 16 MB; for each row
_MOST_LEFT_OUT = 200  # names that are listed


def _pack(values: Array) -> dict[str, str]:
    """Spell an array as the bytes of the smallest JavaScript typed array that holds it."""
    if values.dtype.kind == "f":
        dtype = np.dtype("f4" if values.itemsize <= 4 else "f8")
    else:
        least, most = int(values.min(initial=0)), int(values.max(initial=0))
        dtype = np.min_scalar_type(most if least >= 0 else min(least, -most - 1))
    little_endian = values.astype(dtype.newbyteorder("<"))
    return {"dtype": dtype.name, "base64": base64.b64encode(little_endian.tobytes()).decode()}


def _describe(
    column: Column, categorical: bool | None, spelling: Column | None, palette: Any
) -> dict[str, Any]:
    coloring = choose_colors(column, categorical, palette)
    entry = coloring._asdict() | {"codes": _pack(coloring.codes), "is_number": column.is_number}
    # A category's label is its value, but a shade only approximates one.
    if spelling is not None or (coloring.is_scale and column.is_date):
        texts = categories(column if spelling is None else spelling)
        entry |= {"values": _pack(texts.codes), "texts": texts.labels}
    elif coloring.is_scale:
        entry |= {"values": _pack(column.spread(column.values))}
    return entry


def _by_name(columns: Any, argument: str) -> dict[str, Any]:
    if columns is None:
        return {}
    if isinstance(columns, Mapping):
        pairs = [(str(name), values) for name, values in columns.items()]
    elif nw.dependencies.is_into_dataframe(columns):
        frame = nw.from_native(columns, eager_only=True)
        pairs = [(str(series.name), series.to_native()) for series in frame.iter_columns()]
    else:
        raise ValueError(
            f"{argument} must be a data frame or a mapping from the names of columns, "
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


def _level(points: Points, given: Any) -> dict[str, Any]:
    groups = categories(read_column(given, len(points.xy), "Each level of names"))
    placed = place_names(points.xy[points.order], groups.codes[points.order], _MOST_NAMES)
    codes = np.zeros(len(groups.labels) + 1, int)
    codes[[name.code for name in placed]] = np.arange(1, len(placed) + 1)
    names = [name._asdict() | {"lines": lines_of(groups.labels[name.code - 1])} for name in placed]
    return {"codes": _pack(codes[groups.codes]), "names": names}


def _levels(points: Points, names: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
    if names is None:
        return []
    is_nested = isinstance(names, list | tuple) and all(np.ndim(level) for level in names[:1])
    levels = [given[names]] if isinstance(names, str) else names if is_nested else [names]
    return [level for level in (_level(points, level) for level in levels) if level["names"]]


def _neighbors(given: Any, n: int) -> dict[str, Any]:
    if given is None:
        return {"n_neighbors": 0}
    rows = np.asarray(given)
    if rows.ndim != 2 or len(rows) != n or rows.dtype.kind not in "iu" or (rows >= n).any():
        raise ValueError(
            f"neighbors must list row numbers below {n:,} for each of the {n:,} rows, "
            "as the indices of unbend.nearest_neighbors do."
        )
    most = max(_NEIGHBOR_BUDGET // n, _FEWEST_NEIGHBORS)
    rows = rows[:, : most + 1].astype(np.int32).clip(-1)
    rows[rows == np.arange(n)[:, None]] = -1
    rows = np.take_along_axis(rows, np.argsort(rows < 0, axis=1, kind="stable"), 1)[:, :most]
    return {"n_neighbors": rows.shape[1], "neighbors": _pack(rows)}


def page_data(
    embedding: Any,
    columns: Any,
    *,
    color: str | None = None,
    title: str | None = None,
    categorical: Collection[str] = (),
    texts: Any = None,
    names: Any = None,
    neighbors: Any = None,
    palette: Mapping[str, Any] | None = None,
    notes: Mapping[str, str] | None = None,
    left_out: Sequence[str] = (),
) -> dict[str, Any]:
    """The arguments are those of `html`."""
    points, given = read_points(embedding), _by_name(columns, "columns")
    spellings, palette = _by_name(texts, "texts"), _by_name(palette, "palette")
    notes, n = _by_name(notes, "notes"), len(points.xy)
    forced = [categorical] if isinstance(categorical, str) else list(map(str, categorical))
    chosen = [*([] if color is None else [str(color)]), *[names] * isinstance(names, str)]
    for name in [*forced, *spellings, *palette, *notes, *chosen]:
        if name not in given:
            raise ValueError(f"There is no column named {name!r}. The columns are {list(given)}.")
    described = []
    for name, values in given.items():
        column, spelling = read_column(values, n, f"The column {name!r}"), None
        if name in spellings:
            spelling = read_column(spellings[name], n, f"The texts of {name!r}")
        entry = _describe(column, name in forced or None, spelling, palette.get(name))
        described.append({"name": name, "note": str(notes.get(name, ""))} | entry)
    return _neighbors(neighbors, n) | {
        "title": "Map" if title is None else str(title),
        "xy": [_pack(axis) for axis in points.xy.T],
        "n_axes": points.n_axes,
        "dot_law": DOT_LAW,
        "columns": described,
        "levels": _levels(points, names, given),
        "left_out": {"names": list(map(str, left_out[:_MOST_LEFT_OUT])), "count": len(left_out)},
        "header": _header(given, points.n_axes),
        "first_color": 0 if color is None else list(given).index(str(color)),
        "formula": FORMULA,
        "plain_number": PLAIN_NUMBER,
        "plain_color": PLAIN,
        "missing_color": MISSING,
        "shades_per_band": SHADES_PER_BAND,
    }
