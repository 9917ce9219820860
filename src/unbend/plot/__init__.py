"""Pictures of a map: matplotlib figures, and an interactive page that works offline."""

import importlib
from typing import TYPE_CHECKING, Any

from unbend.plot.colors import palette
from unbend.plot.page import explore, html

if TYPE_CHECKING:
    from unbend.plot.figure import save, scatter, slices

__all__ = ["explore", "html", "palette", "save", "scatter", "slices"]

# The functions of `umap.plot`.
_INSTEAD = {
    "points": "unbend.plot.scatter(model.embedding_, labels)",
    "interactive": "unbend.plot.html(model.embedding_, path)",
    "diagnostic": "unbend.quality.reliability(X, model.embedding_) as the colour of a scatter",
    "connectivity": "model.graph_ for the edges, and unbend.plot.scatter for the rows",
    "show": "matplotlib.pyplot.show()",
}


def __getattr__(name: str) -> Any:
    if name in __all__:  # figures are slow to import, and a page does without them
        return getattr(importlib.import_module("unbend.plot.figure"), name)
    advice = f". Use {_INSTEAD[name]}." if name in _INSTEAD else ""
    raise AttributeError(f"module 'unbend.plot' has no attribute {name!r}{advice}")


def __dir__() -> list[str]:
    return __all__
