"""The key to a figure's colours: a list at the side, labels on the map, or a colour bar."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from unbend.plot.colors import MISSING, Coloring
from unbend.plot.labels import Spacer
from unbend.plot.names import Name, distances_among, largest_codes, lines_of, place_names
from unbend.runtime.arrays import Array

# The caller's words are never formulas.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
_PER_COLUMN, _MOST_NAMED = 25, 50  # what fits beside, or on, a figure of ordinary size
_LONGEST_LABEL = 32  # a longer one would squeeze the map
_MOST_ON_MAP = 150  # with more categories, the largest would name too little of the map
_LABEL_ROOM = 0.03  # as a share of the map's side: labels any closer run into each other
_MOSTLY = 0.8  # the share of labels that need that room before "auto" puts them on the map


def _one_line(text: str) -> str:
    text = text.replace("\n", " ").replace("\r", " ").replace("\t", " ")
    return text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}…"


def _have_room(names: list[Name], xy: Array) -> bool:
    gaps = np.sort(distances_among(np.array([(name.x, name.y) for name in names])), axis=1)[:, 1]
    return bool(np.mean(gaps > _LABEL_ROOM * np.ptp(xy, axis=0).max()) >= _MOSTLY)


def _write_on_map(ax: Axes, names: list[Name], labels: list[str]) -> None:
    style: dict[str, Any] = {
        "size": "xx-small" if len(names) > _PER_COLUMN else None,
        "weight": "bold",
        "ha": "center",
        "va": "center",
        "textcoords": "offset points",
        "arrowprops": {"arrowstyle": "-", "linewidth": 0.6, "shrinkA": 0, "shrinkB": 0},
        "path_effects": [withStroke(linewidth=2.5, foreground="white")],
        "in_layout": False,
    }
    texts = ["\n".join(lines_of(labels[name.code - 1])) for name in names]
    written = [
        ax.annotate(text, (name.x, name.y), (0, 0), **style, **VERBATIM)
        for text, name in zip(texts, names, strict=True)
    ]
    ax.add_artist(Spacer(written))


def _list(ax: Axes, entries: list[tuple[str, str]], title: str | None, **placing: Any) -> None:
    dots = [Line2D([], [], ls="", marker="o", ms=7, mew=0, color=color) for _, color in entries]
    long = len(entries) > _PER_COLUMN * 2 // 3
    # The labels go in afterwards, since matplotlib drops those that start with an underscore.
    legend = ax.legend(
        dots,
        ["label"] * len(dots),
        ncols=1 if len(entries) <= _PER_COLUMN else 2,
        title=title,
        alignment="left",
        frameon=False,
        fontsize="small" if long else None,
        labelspacing=0.3 if long else 0.5,
        handletextpad=0.1,
        columnspacing=0.8,
        **placing,
    )
    legend.get_title().set(weight="bold", **VERBATIM)
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **VERBATIM)


def _color_bar(ax: Axes, coloring: Coloring, title: str | None) -> None:
    n_bands = len(coloring.labels) - 1
    below, above = coloring.clipped
    bar = ax.figure.colorbar(
        ScalarMappable(Normalize(0, n_bands), ListedColormap(coloring.palette)),
        ax=ax,
        extend=("neither", "min", "max", "both")[below + 2 * above],
        shrink=0.6,
        aspect=25,
        pad=0.02,
    )
    bar.set_ticks(range(n_bands + 1), labels=coloring.labels)
    bar.set_label(title or "", **VERBATIM)
    bar.ax.set_frame_on(False)


def add_legend(
    ax: Axes, xy: Array, codes: Array, coloring: Coloring, where: str, title: str | None
) -> None:
    """Explain the colours of the drawn rows, whose places and codes come shuffled."""
    below = [] if codes.all() else [("missing", MISSING)]
    if coloring.is_scale:
        _color_bar(ax, coloring, title)
    else:
        count = np.count_nonzero(np.bincount(codes)[1:])
        others = [(f"and {count - _MOST_NAMED:,} more", "none")] if count > _MOST_NAMED else []
        is_crowded = where == "auto" and _PER_COLUMN < count <= _MOST_ON_MAP
        names = place_names(xy, codes, _MOST_NAMED) if where == "on map" or is_crowded else []
        if names and (where == "on map" or _have_room(names, xy)):
            _write_on_map(ax, names, coloring.labels)
            below = [("Only the largest are named.", "none")] * bool(others) + below
        else:
            palette, listed = coloring.palette, np.sort(largest_codes(codes, _MOST_NAMED)) - 1
            entries = [(_one_line(coloring.labels[i]), palette[i % len(palette)]) for i in listed]
            beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
            return _list(ax, entries + others + below, title, **beside)
    if below:
        _list(ax, below, None, loc="upper right", bbox_to_anchor=(1, 0), borderaxespad=0)
