"""Pictures of a map: matplotlib figures, and an interactive page that works offline."""

from typing import NoReturn

from unbend.plot.figure import save, scatter, slices
from unbend.plot.page import html

__all__ = ["html", "save", "scatter", "slices"]

# The functions of `umap.plot`.
_INSTEAD = {
    "points": "unbend.plot.scatter(model.embedding_, labels)",
    "interactive": "unbend.plot.html(model.embedding_, path)",
    "diagnostic": "unbend.quality.reliability(X, model.embedding_) as the colour of a scatter",
    "connectivity": "model.graph_ for the edges, and unbend.plot.scatter for the rows",
    "show": "matplotlib.pyplot.show()",
}


def __getattr__(name: str) -> NoReturn:
    advice = f". Use {_INSTEAD[name]}." if name in _INSTEAD else ""
    raise AttributeError(f"module 'unbend.plot' has no attribute {name!r}{advice}")
