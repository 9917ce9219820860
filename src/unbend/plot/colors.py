"""Which colour each row gets, and what the legend says. Figures and pages both draw from this."""

import colorsys
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from unbend.plot.columns import Column, as_text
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


def _category_palette(count: int) -> list[str]:
    further = (
        to_hex(colorsys.hls_to_rgb(i * _GOLDEN_TURN % 1, _LIGHTNESSES[i % 3], _SATURATION))
        for i in range(_N_COLORS - len(_FIRST_COLORS))
    )
    return [*_FIRST_COLORS, *further][: max(count, 1)]


def categories(column: Column) -> Coloring:
    if column.values.dtype.kind == "O":
        first: dict[str, int] = {}
        codes = np.array([first.setdefault(text, len(first)) for text in column.values], int)
        labels = list(first)
        ordered = sorted(labels, key=natural_key) if len(labels) <= _SORTED_LABELS else labels
    else:
        distinct, codes = np.unique(column.values, return_inverse=True)
        ordered = labels = as_text(distinct)
    used = set(labels)
    ordered = [text for text in dict.fromkeys([*(column.declared or ()), *ordered]) if text in used]
    code_of = {text: code for code, text in enumerate(ordered, 1)}
    recoded = np.array([code_of[text] for text in labels], int)[codes]
    return Coloring(column.spread(recoded), _category_palette(len(ordered)), ordered)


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


def _scale(column: Column) -> Coloring:
    values = column.values.astype("datetime64[ms]") if column.is_date else column.values
    numbers = values.astype(np.float64)
    low, high = _robust_range(numbers)
    cut = _date_edges if column.is_date else _number_edges
    edges, labels = cut(low, high if high > low else low + max(abs(low), 1))
    if values.dtype == np.float32:  # whose 0.7 would otherwise lie below the edge at 0.7
        edges = edges.astype(np.float32)
    n_shades = (len(edges) - 1) * SHADES_PER_BAND
    shades = np.interp(numbers, edges, np.arange(len(edges)) * SHADES_PER_BAND).astype(int)
    palette = [to_hex(color) for color in colormaps["viridis"](np.linspace(0, 1, n_shades))]
    clipped = bool((numbers < edges[0]).any()), bool((numbers > edges[-1]).any())
    return Coloring(
        column.spread(shades.clip(max=n_shades - 1) + 1), palette, labels, True, clipped
    )


def choose_colors(column: Column, categorical: bool | None = None) -> Coloring:
    """Colour by categories or along a scale. With `None`, the values decide which."""
    values = column.values
    if not len(values):
        return categories(column)
    measurable = column.is_number or column.is_date
    if categorical is None:
        few = values.dtype.kind in "iu" and len(np.unique(values)) <= _FEW_INTEGERS
        constant = measurable and values.min() == values.max()
        categorical = few or constant or not measurable or column.declared is not None
    if not categorical and values.dtype.kind == "O":
        raise ValueError("Text cannot be coloured along a scale: leave out categorical=False.")
    return categories(column) if categorical else _scale(column)
