"""The two decorators for compiled code."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from numba.extending import overload_method, register_jitable

from unbend.runtime.cache import KernelCache

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: a sum must round the same way wherever it is inlined. Vector code is explicit
# (see `lanes`), so nothing depends on the compiler reordering it.
_OPTIONS = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and allocates nothing."""
    compiled = numba.njit(nogil=True, _nrt=False, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in memory
        compiled._cache = KernelCache(function)
    return compiled


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it. It stays plain Python too."""
    return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


def compile_methods(*names: str) -> None:
    """Let kernels call these one-argument methods of any named tuple, chosen by its class."""
    options = {"forceinline": True, "_nrt": False, **_OPTIONS}
    for name in names:
        overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=options)(
            _method_finder(name)
        )


def _method_finder(name: str) -> Callable[..., Any]:
    return lambda self, argument: getattr(self.instance_class, name, None)


def read_only(array: Array) -> Array:
    """View a caller's array as read-only, so that a kernel compiles once for both kinds."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
