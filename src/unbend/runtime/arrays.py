"""The type of NumPy's arrays, and two ways to make one. It does not load Numba."""

import math
from typing import Any

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]
_CACHE_LINE = 64


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Make an array of zeros that starts on a cache line, so that no vector load spans two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    first = -raw.ctypes.data % _CACHE_LINE
    return raw[first : first + size].view(dtype).reshape(shape)


def read_only(array: Array) -> Array:
    """View a caller's array as read-only, so that a kernel compiles once for both kinds."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
