"""Warnings that point at the caller's line, however deep they arise."""

import inspect
import warnings


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("unbend.", "sklearn.utils.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
