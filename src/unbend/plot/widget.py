"""The page as a notebook's widget. Only this module needs anywidget."""

from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets

from unbend.runtime.arrays import Array


def _as_bytes(rows: Array, _: Any) -> bytes:
    return rows.astype("<u4").tobytes()


def _as_rows(buffer: Any, _: Any) -> Array:
    return np.frombuffer(buffer, "<u4").astype(np.int64)


class MapWidget(anywidget.AnyWidget):
    _esm = (Path(__file__).parent / "template" / "widget.js").read_text(encoding="utf-8")
    _page = traitlets.Unicode().tag(sync=True)
    height = traitlets.Int().tag(sync=True)
    selection = traitlets.Any(np.zeros(0, np.int64), read_only=True).tag(
        sync=True, to_json=_as_bytes, from_json=_as_rows
    )

    def __repr__(self) -> str:
        return f"<a map with {len(self.selection):,} selected rows>"
