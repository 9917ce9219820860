"""Pictures of a map: matplotlib figures, and an interactive page that works offline."""

from unbend.plot.figure import save, scatter
from unbend.plot.page import html

__all__ = ["html", "save", "scatter"]
