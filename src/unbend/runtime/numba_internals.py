"""All that unbend takes from outside Numba's public interface. Look here after an upgrade."""

import contextlib
from collections.abc import Callable
from typing import Any

from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.serialize import dumps
from numba.core.typing.templates import AbstractTemplate, infer, infer_global, signature
from numba.cpython.unsafe.numbers import trailing_zeros

__all__ = [
    "AbstractTemplate",
    "cgutils",
    "dumps",
    "get_host_cpu_features",
    "infer",
    "infer_global",
    "signature",
    "trailing_zeros",
]

NO_ALLOCATION = {"_nrt": False}  # so that arrays are passed without counting references


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any], files: Callable[[str, str], Any]) -> None:
        super().__init__(function)
        self._cache_file = files(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first loads the whole compiler, which takes longer than a small fit."""
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk, or a folder that has become read-only
            super().save_overload(signature, compiled)


def cache_in(compiled: Any, files: Callable[[str, str], Any]) -> None:
    """Keep a function's compiled forms in `files(folder, stem)`, in place of Numba's own files."""
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in memory
        compiled._cache = _Cache(compiled.py_func, files)  # noqa: SLF001
