"""Which colour each row gets, and what the legend says. Figures and pages both draw from this."""

import colorsys
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, to_hex
from matplotlib.ticker import MaxNLocator

from unbend.plot.columns import Column, as_text, read_column
from unbend.runtime.arrays import Array
from unbend.runtime.text import natural_key

PLAIN, MISSING = "#3b76c0", "#cfd2d6"
# No grey among them: it means a missing value.
_FIRST_COLORS = (
    *(PLAIN, "#f28e2b", "#3fa34d", "#d9414e", "#8e63c5", "#8c5a44", "#ea7fc3", "#1fb5c4"),
    *("#c2bd27", "#25397a", "#94c4f0", "#ffc482", "#9bd98b", "#8f1d3f", "#c9b0ea", "#146b5c"),
    *("#f7a1a0", "#b92fa6", "#6f7a1e", "#f5d33f"),
)
_N_COLORS = 60  # the eye tells no more apart, so further categories repeat them
_GOLDEN_TURN = (3 - 5**0.5) / 2  # steps round the hue circle that keep finding the widest gap
_LIGHTNESSES, _SATURATION = (0.36, 0.52, 0.68), 0.62
_FEW_INTEGERS = 30  # up to here they are more often clusters or years than amounts
_SORTED_LABELS = 10_000  # more texts than this are identifiers, whose order helps nobody
_QUALITATIVE = 20  # a colour map with at most this many colours is a list of distinct ones
_MOST_BANDS = 10
SHADES_PER_BAND = 24  # smooth to the eye, while every code still fits a byte
_TAIL_PERCENT = 1  # the share at either end that may be outliers
_OUTLIER_REACH = 0.5  # an end counts as one when this far out, in ranges of the other values


class Coloring(NamedTuple):
    """Row `i` has colour `palette[(codes[i] - 1) % len(palette)]`. Code 0 is a missing value.

    For categories, code `c` stands for `labels[c - 1]`. A scale is cut into bands of
    `SHADES_PER_BAND` codes, and `labels` are the bands' edges.
    """

    codes: Array
    palette: list[str]
    labels: list[str]
    is_scale: bool = False
    clipped: tuple[bool, bool] = (False, False)  # whether values lie below, or above, the scale


def _hexes(colors: Any) -> list[str]:
    try:
        hexes = [to_hex(color) for color in colors]
    except (TypeError, ValueError) as error:
        raise ValueError(f"palette must hold colours: {error}.") from error
    if not hexes:
        raise ValueError("palette must hold at least one colour.")
    return hexes


def _color_map(given: Any) -> Colormap:
    if isinstance(given, Mapping):
        raise ValueError(
            "A palette of categories cannot colour a scale: leave out categorical=False."
        )
    if isinstance(given, str) and given not in colormaps:
        raise ValueError(f"palette is {given!r}, which is not one of matplotlib's colour maps.")
    if isinstance(given, str | Colormap):
        return colormaps.get_cmap(given)
    hexes = _hexes(given)
    return LinearSegmentedColormap.from_list("", hexes * (1 + (len(hexes) == 1)))


def _category_palette(labels: list[str], given: Any) -> list[str]:
    if isinstance(given, Mapping):
        chosen = dict(zip(map(str, given), _hexes(given.values()), strict=True))
        usual = [c for c in _usual_colors(_N_COLORS) if c not in chosen.values()] or [PLAIN]
        spare = itertools.cycle(usual)
        return [chosen.get(label) or next(spare) for label in labels] or [PLAIN]
    if isinstance(given, str | Colormap):
        colors, count = _color_map(given), np.clip(len(labels), 1, _N_COLORS)
        is_list = colors.N <= _QUALITATIVE
        return _hexes(colors(np.arange(colors.N) if is_list else np.linspace(0, 1, count)))
    return _usual_colors(len(labels)) if given is None else _hexes(given)


def _usual_colors(count: int) -> list[str]:
    further = (
        to_hex(colorsys.hls_to_rgb(i * _GOLDEN_TURN % 1, _LIGHTNESSES[i % 3], _SATURATION))
        for i in range(_N_COLORS - len(_FIRST_COLORS))
    )
    return [*_FIRST_COLORS, *further][: max(count, 1)]


def categories(column: Column, palette: Any = None) -> Coloring:
    """A declared category keeps its colour even without rows, so that panels agree."""
    if column.values.dtype.kind == "O":
        first: dict[str, int] = {}
        codes = np.array([first.setdefault(text, len(first)) for text in column.values], int)
        labels = list(first)
        ordered = sorted(labels, key=natural_key) if len(labels) <= _SORTED_LABELS else labels
    else:
        distinct, codes = np.unique(column.values, return_inverse=True)
        ordered = labels = as_text(distinct)
    ordered = list(dict.fromkeys([*(column.declared or ()), *ordered]))
    code_of = {text: code for code, text in enumerate(ordered, 1)}
    recoded = np.array([code_of[text] for text in labels], int)[codes]
    return Coloring(column.spread(recoded), _category_palette(ordered, palette), ordered)


def _robust_range(values: Array) -> tuple[float, float]:
    """The values' range, less any end that would squeeze the rest into a few colours."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0, 1
    least, most = finite.min(), finite.max()
    low = np.percentile(finite, _TAIL_PERCENT, method="higher")
    high = np.percentile(finite, 100 - _TAIL_PERCENT, method="lower")
    if low >= high:  # nearly constant: the few other values are what there is to see
        return least, most
    reach = _OUTLIER_REACH * (high - low)
    return low if least < low - reach else least, high if most > high + reach else most


def _number_edges(low: float, high: float) -> tuple[Array, list[str]]:
    # The locator may overshoot by a band at either end.
    ticks = np.asarray(MaxNLocator(_MOST_BANDS - 1, steps=[1, 2, 5, 10]).tick_values(low, high))
    decimals = -int(np.floor(np.log10(ticks[1] - ticks[0]))) + 1
    edges = np.array([round(float(tick), decimals) + 0.0 for tick in ticks])  # never "-0"
    return edges, [f"{edge:.15g}" for edge in edges]


def _date_edges(low: float, high: float) -> tuple[Array, list[str]]:
    """Cut a range of milliseconds at whole days, or at the largest unit that is small enough."""
    unit = next((ms for ms in (86_400_000, 60_000, 1000) if high - low >= _MOST_BANDS * ms), 1)
    start = low // unit * unit
    step = ((high - start) // (_MOST_BANDS * unit) + 1) * unit
    edges = start + step * np.arange((high - start) // step + 2)
    return edges, as_text(edges.astype(np.int64).astype("datetime64[ms]"))


def _scale(column: Column, palette: Any) -> Coloring:
    values = column.values.astype("datetime64[ms]") if column.is_date else column.values
    numbers = values.astype(np.float64)
    low, high = _robust_range(numbers)
    cut = _date_edges if column.is_date else _number_edges
    edges, labels = cut(low, high if high > low else low + max(abs(low), 1))
    if values.dtype == np.float32:  # whose 0.7 would otherwise lie below the edge at 0.7
        edges = edges.astype(np.float32)
    n_shades = (len(edges) - 1) * SHADES_PER_BAND
    shades = np.interp(numbers, edges, np.arange(len(edges)) * SHADES_PER_BAND).astype(int)
    shading = _color_map("viridis" if palette is None else palette)
    palette = [
        f"#{bytes(rgba[:3]).hex()}" for rgba in shading(np.linspace(0, 1, n_shades), bytes=True)
    ]
    clipped = bool((numbers < edges[0]).any()), bool((numbers > edges[-1]).any())
    return Coloring(
        column.spread(shades.clip(max=n_shades - 1) + 1), palette, labels, True, clipped
    )


def choose_colors(column: Column, categorical: bool | None = None, palette: Any = None) -> Coloring:
    """Colour by categories or along a scale. With `None`, the values decide which."""
    values = column.values
    if not len(values):
        return categories(column)
    measurable = column.is_number or column.is_date
    if categorical is None:
        few = values.dtype.kind in "iu" and len(np.unique(values)) <= _FEW_INTEGERS
        constant = measurable and values.min() == values.max()
        is_named = column.declared is not None or isinstance(palette, Mapping)
        categorical = few or constant or not measurable or is_named
    if not categorical and values.dtype.kind == "O":
        raise ValueError("Text cannot be coloured along a scale: leave out categorical=False.")
    return categories(column, palette) if categorical else _scale(column, palette)


def palette(values: Any, colors: Any = None) -> dict[str, str]:
    """Fix a colour for each category, to pass as `palette` to figures that each show only some.

    Parameters
    ----------
    values : array-like of shape (n_values,)
        All the categories, in any order and with repeats.
    colors : palette, optional
        As in `scatter`.

    Examples
    --------
    >>> palette(["dog", "cat", "dog"], ["red", "blue"])
    {'cat': '#ff0000', 'dog': '#0000ff'}
    """
    coloring = categories(read_column(values, len(values), "values"), colors)
    return dict(zip(coloring.labels, itertools.cycle(coloring.palette)))
