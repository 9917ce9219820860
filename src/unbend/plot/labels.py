"""Keeps the names on a figure from running into each other."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

_GAP, _STEP, _FURTHEST = 1.5, 3, 21  # in points: round a name, between tries, and from its place


def _shifts() -> Any:
    """Return the moves that a name may make, in points, the shortest first."""
    steps = np.arange(-_FURTHEST, _FURTHEST + 1, _STEP)
    shifts = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return shifts[np.argsort(np.hypot(*shifts.T), kind="stable")]


class Spacer(Artist):
    """Moves each name to the nearest free spot, or hides it if there is none.

    It does so before every drawing, since only then are the sizes of the axes and the names known.
    Earlier names choose first.
    """

    def __init__(self, names: list[Annotation]) -> None:
        super().__init__()
        self._names = names
        self.set(zorder=0, in_layout=False)

    def draw(self, renderer: Any) -> None:
        pixels, shifts = renderer.points_to_pixels(1), _shifts()
        frame, taken = self.axes.bbox.extents, np.empty((0, 1, 4))  # type: ignore[union-attr]
        for name in self._names:
            name.set(visible=True, position=(0, 0))
            name.update_positions(renderer)
            box: Bbox = Text.get_window_extent(name, renderer).padded(_GAP * pixels)
            boxes = box.extents + np.tile(shifts, 2) * pixels
            overlaps = (boxes[:, :2] < taken[..., 2:]) & (taken[..., :2] < boxes[:, 2:])
            inside = (boxes[:, :2] >= frame[:2]) & (boxes[:, 2:] <= frame[2:])
            free = np.flatnonzero(~overlaps.all(axis=2).any(axis=0) & inside.all(axis=1))
            name.set_visible(bool(len(free)))
            if len(free):
                name.set_position(tuple(shifts[free[0]]))
                taken = np.append(taken, boxes[None, free[:1]], axis=0)
                is_off = (np.abs(shifts[free[0]]) * pixels > np.divide(box.size, 2)).any()
                name.arrow_patch.set_visible(is_off)  # type: ignore[union-attr]
