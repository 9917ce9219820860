"""The key to a figure's colours: a list at the side, labels on the map, or a colour bar."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from unbend.plot.colors import MISSING, Coloring
from unbend.runtime.arrays import Array

# The caller's words are never formulas.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
_PER_COLUMN, _MOST_NAMED = 25, 50  # what fits beside, or on, a figure of ordinary size
_LONGEST_LABEL = 32  # a longer one would squeeze the map
_SAMPLE = 400  # enough rows to find where a category is densest
_LABEL_ROOM = 0.03  # as a share of the map's side: labels any closer run into each other
_MOSTLY = 0.8  # the share of labels that need that room before "auto" puts them on the map


def _named(coloring: Coloring, codes: Array) -> tuple[dict[int, str], int]:
    """The labels of the largest categories by code, and how many others are drawn."""
    counts = np.bincount(codes)[1:]
    drawn = np.count_nonzero(counts)
    largest = np.sort(np.argsort(-counts, kind="stable")[: min(drawn, _MOST_NAMED)])
    names = {}
    for index in largest.tolist():
        text = coloring.labels[index].replace("\n", " ").replace("\r", " ").replace("\t", " ")
        names[index + 1] = text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}…"
    return names, int(drawn) - len(names)


def _distances(xy: Array) -> Array:
    return np.linalg.norm(xy[:, None] - xy, axis=2)


def _heart(xy: Array) -> Array:
    """The middle of the densest third. A category in two pieces has its median in neither."""
    sample = xy[:_SAMPLE]
    distances = _distances(sample)
    radii = np.sort(distances, axis=1)[:, len(sample) // 3]
    densest = radii.argmin()
    return np.median(sample[distances[densest] <= radii[densest]], axis=0)


def _have_room(places: Array, xy: Array) -> bool:
    gaps = np.sort(_distances(places), axis=1)[:, 1]
    return bool(np.mean(gaps > _LABEL_ROOM * np.ptp(xy, axis=0).max()) >= _MOSTLY)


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
    missing = [] if codes.all() else [("missing", MISSING)]
    names, n_others = ({}, 0) if coloring.is_scale else _named(coloring, codes)
    crowded = len(names) > _PER_COLUMN
    if coloring.is_scale:
        _color_bar(ax, coloring, title)
    elif where == "on map" or (where == "auto" and crowded and not n_others):
        places = np.array([_heart(xy[codes == code]) for code in names])
        if where == "auto" and not _have_room(places, xy):
            return add_legend(ax, xy, codes, coloring, "side", title)
        style: dict[str, Any] = {"size": "small" if crowded else None, "weight": "bold"}
        halo = [withStroke(linewidth=2.5, foreground="white")]
        for (x, y), name in zip(places, names.values(), strict=True):
            ax.text(x, y, name, ha="center", va="center", path_effects=halo, **style, **VERBATIM)
    else:
        palette = coloring.palette
        entries = [(name, palette[(code - 1) % len(palette)]) for code, name in names.items()]
        others = [(f"and {n_others:,} more", "none")] if n_others else []
        beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        return _list(ax, entries + others + missing, title, **beside)
    if missing:
        _list(ax, missing, None, loc="upper right", bbox_to_anchor=(1, 0), borderaxespad=0)
