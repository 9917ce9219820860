"""A map as a matplotlib figure."""

import math
import os
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from unbend.plot.colors import MISSING, PLAIN, choose_colors
from unbend.plot.columns import joined, read_column
from unbend.plot.dots import Points, read_points
from unbend.plot.legends import VERBATIM, add_legend
from unbend.runtime.arrays import Array
from unbend.runtime.drafts import replacing

Legend = Literal["auto", "side", "on map", "none"]
_FIGURE: dict[str, Any] = {"figsize": (8, 6), "layout": "constrained"}
_FORMATS = ("png", "svg", "pdf")
_MOST_PANELS, _PANEL = 5, 3.5  # in a row; inches on a side
_DPI = 200  # sharp in print and on dense screens
_POINTS_PER_INCH = 72
_MOST_VECTOR_DOTS = 10_000  # more make an SVG or PDF slow to open, so they become one image
_SMALLEST_ROUND_DOT = 1.2  # in points; a smaller one looks the same square, which draws faster


def _draw(
    ax: Axes, points: Points, coloring: Any, first: int, size: float | None, title: str | None
) -> Array:
    """The points' colours begin at `first`. Return the rows that were drawn, in order."""
    rows, colors = points.order, to_rgba_array(PLAIN)
    if coloring is not None:
        rows = rows[np.argsort(coloring.codes[first + rows] > 0, kind="stable")]
        codes = coloring.codes[first + rows]
        colors = to_rgba_array(coloring.palette)[(codes - 1) % len(coloring.palette)]
        colors[codes == 0] = to_rgba_array(MISSING)
    if size is None:
        side = math.sqrt(ax.bbox.width * ax.bbox.height) / ax.figure.dpi * _POINTS_PER_INCH
        size = (points.dot_width * side) ** 2
    xy = points.xy[rows]
    ax.scatter(
        xy[:, 0],
        xy[:, 1],
        s=size,
        facecolors=colors,
        marker="o" if size >= _SMALLEST_ROUND_DOT**2 else "s",
        linewidths=0,
        snap=False,
        rasterized=len(rows) > _MOST_VECTOR_DOTS,
    )
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.03)
    ax.set_axis_off()
    if title is not None:
        ax.set_title(title, **VERBATIM)
    return rows


def scatter(
    embedding: Any,
    color: Any = None,
    *,
    ax: Axes | None = None,
    legend: Legend = "auto",
    title: str | None = None,
    color_name: str | None = None,
    size: float | None = None,
    categorical: bool | None = None,
    palette: Any = None,
) -> Axes:
    """Draw a map with matplotlib.

    Parameters
    ----------
    embedding : array-like of shape (n_rows, n_components)
        The first two columns are drawn. Rows with NaN there are left out.
    color : array-like of shape (n_rows,), optional
        Numbers, text, bools or dates. Rows with None, NaN or "" are grey and lie underneath.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new pyplot figure.
    legend : {"auto", "side", "on map", "none"}
        Where categories are named. "auto" is the side, unless there are 26 to 150 of them and
        their labels have room on the map. A scale gets a colour bar, unless this is "none".
    title : str, optional
        Shown above the map.
    color_name : str, optional
        The legend's heading. The default is the name of `color`, if it is a series.
    size : float, optional
        A dot's diameter in points, squared, like matplotlib's `s`. The default suits the number
        of rows and the size of `ax`.
    categorical : bool, optional
        Whether `color` holds categories. By default text, bools, categorical types, constants
        and integers with at most 30 distinct values do.
    palette : str, colour map, list of colours or mapping, optional
        A matplotlib colour map or its name, colours to use in turn or to blend along a scale, or
        a mapping from categories to colours, such as `unbend.plot.palette` makes.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = scatter([[0, 0], [1, 2]], ["cat", "dog"], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['cat', 'dog']
    """
    if legend not in get_args(Legend):
        raise ValueError(f"legend must be one of {get_args(Legend)}, but is {legend!r}.")
    if size is not None and not (isinstance(size, Real) and 0 < size < math.inf):
        raise ValueError(f"size must be a positive number, but is {size!r}.")
    points = read_points(embedding)
    coloring = (
        None
        if color is None
        else choose_colors(read_column(color, len(points.xy), "color"), categorical, palette)
    )
    if ax is None:
        from matplotlib import pyplot  # only here: it picks a backend and keeps its figures

        ax = pyplot.figure(**_FIGURE).subplots()
    rows = _draw(ax, points, coloring, 0, size, title)
    if coloring is not None and legend != "none":
        name = getattr(color, "name", None) if color_name is None else color_name
        add_legend(
            ax,
            points.xy[rows],
            coloring.codes[rows],
            coloring,
            legend,
            None if name is None else str(name),
        )
    return ax


def slices(
    embeddings: Sequence[Any],
    colors: Sequence[Any] | None = None,
    *,
    titles: Sequence[Any] | None = None,
    color_name: str | None = None,
    categorical: bool | None = None,
    palette: Any = None,
) -> Figure:
    """Draw aligned maps side by side, with the same axes and the same colours.

    Parameters
    ----------
    embeddings : list of array-likes
        Such as the `embeddings_` of an `AlignedUMAP`.
    colors : list of array-likes, optional
        For each map, what `scatter` takes as `color`.
    titles : list of str, optional
        By default the maps are numbered from 0.
    color_name, categorical, palette
        As in `scatter`.

    Returns
    -------
    matplotlib.figure.Figure
        A new pyplot figure. Its `savefig` writes it to a file.
    """
    from matplotlib import pyplot

    maps, coloring = [read_points(one) for one in embeddings], None
    titles = range(len(maps)) if titles is None else titles
    if not maps or len(titles) != len(maps) or (colors is not None and len(colors) != len(maps)):
        raise ValueError("Give at least one map, and as many colors and titles as maps, or none.")
    if colors is not None:
        columns = [
            read_column(c, len(m.xy), f"colors[{i}]")
            for i, (c, m) in enumerate(zip(colors, maps, strict=True))
        ]
        coloring = choose_colors(joined(columns), categorical, palette)
    n_rows = math.ceil(len(maps) / _MOST_PANELS)
    n_columns = math.ceil(len(maps) / n_rows)
    figure = pyplot.figure(figsize=(_PANEL * n_columns + 1, _PANEL * n_rows), layout="constrained")
    xy, first = np.concatenate([one.xy for one in maps]), 0
    for at, (points, title) in enumerate(zip(maps, titles, strict=True), 1):
        shared = figure.axes[0] if figure.axes else None
        ax = figure.add_subplot(n_rows, n_columns, at, sharex=shared, sharey=shared)
        _draw(ax, points, coloring, first, None, str(title))
        ax.set_aspect("equal", adjustable="box")
        first += len(points.xy)
    if coloring is not None:
        add_legend(figure.axes[n_columns - 1], xy, coloring.codes, coloring, "side", color_name)
    return figure


def save(embedding: Any, path: str | os.PathLike[str], color: Any = None, **options: Any) -> None:
    """Draw a map into a file, without pyplot or a display.

    Parameters
    ----------
    embedding, color
        As in `scatter`.
    path : str or path
        A .png, .svg or .pdf file. It is replaced only once the picture is complete.
    **options
        The keywords of `scatter`, other than `ax`.
    """
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise ValueError(f"The picture must be a .png, .svg or .pdf file, but is {path}.")
    with replacing(path) as file:
        figure = Figure(**_FIGURE)
        scatter(embedding, color, ax=figure.subplots(), **options)
        # Left to savefig, the layout would cost a second pass over the dots.
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        figure.savefig(file, format=kind, dpi=_DPI)
