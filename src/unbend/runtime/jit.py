"""The decorators for compiled code."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import overload, register_jitable

from unbend.runtime.cache import CacheFiles
from unbend.runtime.numba_internals import NO_ALLOCATION, cache_in

# No fastmath: a sum must round the same way wherever it is inlined. Vector code is explicit
# (see `lanes`), so nothing depends on the compiler reordering it.
_OPTIONS = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True, **NO_ALLOCATION}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and allocates nothing."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    cache_in(compiled, functools.partial(CacheFiles, function.__module__))
    return compiled


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function into the kernels that call it. It stays plain Python too."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def method_caller(name: str) -> Callable[..., Any]:
    """Return a function by which a kernel calls a named tuple's method, chosen by its class."""

    def call(owner: Any, *arguments: Any) -> Any:
        return getattr(owner, name)(*arguments)

    inlined = overload(call, strict=False, jit_options={"forceinline": True, **_OPTIONS})
    inlined(lambda owner, *arguments: getattr(owner.instance_class, name))
    return call
