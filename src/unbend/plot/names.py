"""Where on the map a group's name goes, and how it is broken into lines."""

import textwrap
from typing import NamedTuple

import numpy as np

from unbend.runtime.arrays import Array

_SAMPLE = 200  # enough rows to find where a group is densest
_LINE, _LINES = 20, 3  # characters, and lines; a larger name would hide what it names


class Name(NamedTuple):
    code: int
    x: float
    y: float
    radius: float  # holds the densest third of its rows
    rows: int


def distances_among(xy: Array) -> Array:
    return np.hypot(*(axis[:, None] - axis for axis in xy.T))


def _heart(sample: Array) -> list[float]:
    """The middle and radius of the densest third. A group in two has its median in neither."""
    distances, third = distances_among(sample), len(sample) // 3
    radii = np.partition(distances, third, axis=1)[:, third]
    densest = radii.argmin()
    middle = np.median(sample[distances[densest] <= radii[densest]], axis=0)
    return [*middle.tolist(), float(radii[densest])]


def largest_codes(codes: Array, most: int) -> Array:
    """Return the codes above 0 that have most rows, the largest first."""
    counts = np.bincount(codes)[1:]
    return np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), most)] + 1


def place_names(xy: Array, codes: Array, most: int) -> list[Name]:
    """Place the names of the largest groups, among rows that come shuffled."""
    rows, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    firsts = counts.cumsum() - counts
    names = []
    for code in largest_codes(codes, most).tolist():
        x, y, radius = _heart(xy[rows[firsts[code] : firsts[code] + min(counts[code], _SAMPLE)]])
        names.append(Name(code, x, y, radius, int(counts[code])))
    return names


def lines_of(name: str) -> list[str]:
    """Keep phrases whole, as in "high mass, low depth"."""
    if len(phrases := name.split(", ")) > 1 and all(
        " " in phrase or "=" in phrase for phrase in phrases
    ):
        longest = _LINE * 3 // 2
        return [p if len(p) <= longest else f"{p[:longest]}…" for p in phrases[:_LINES]]
    return textwrap.wrap(name, _LINE, max_lines=_LINES, placeholder="…") or [""]
