"""Transformers that prepare a table or single-cell counts for a map, as the command line does."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unbend.preprocessing.transformers import CountsPCA, TableEncoder

__all__ = ["CountsPCA", "TableEncoder"]


def __getattr__(name: str) -> Any:
    """Load scikit-learn only for the transformers: the modules below them do without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.transformers"), name)
