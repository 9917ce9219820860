"""A map as a matplotlib figure."""

import math
import os
from numbers import Real
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from unbend.plot.colors import MISSING, PLAIN, choose_colors
from unbend.plot.columns import read_column
from unbend.plot.legends import VERBATIM, add_legend
from unbend.plot.points import read_points
from unbend.runtime.drafts import replacing

Legend = Literal["auto", "side", "on map", "none"]
_FIGURE: dict[str, Any] = {"figsize": (8, 6), "layout": "constrained"}
_FORMATS = ("png", "svg", "pdf")
_DPI = 200  # sharp in print and on dense screens
_POINTS_PER_INCH = 72
_MOST_VECTOR_DOTS = 10_000  # more make an SVG or PDF slow to open, so they become one image
_SMALLEST_ROUND_DOT = 1.2  # in points; a smaller one looks the same square, which draws faster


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
        Where categories are named. "auto" is the side, unless there are 26 to 50 of them and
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
    rows, coloring, colors = points.order, None, to_rgba_array(PLAIN)
    if color is not None:
        coloring = choose_colors(read_column(color, len(points.xy), "color"), categorical)
        rows = rows[np.argsort(coloring.codes[rows] > 0, kind="stable")]
        codes = coloring.codes[rows]
        colors = to_rgba_array(coloring.palette)[(codes - 1) % len(coloring.palette)]
        colors[codes == 0] = to_rgba_array(MISSING)
    if ax is None:
        from matplotlib import pyplot  # only here: it picks a backend and keeps its figures

        ax = pyplot.figure(**_FIGURE).subplots()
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
    if coloring is not None and legend != "none":
        name = getattr(color, "name", None) if color_name is None else color_name
        add_legend(ax, xy, codes, coloring, legend, None if name is None else str(name))
    return ax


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
