"""Compiles the formulas of the Numba kernels with Triton, so that each is written once.

A formula calls only the functions of `runtime.lanes.ops` and other formulas. Its copy for Triton
has the same code, with those names bound to the functions below. The last axis holds the levels.
"""

import functools
import types
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl


@triton.jit
def _squared_length(x: tl.tensor, least: tl.tensor) -> tl.tensor:
    return tl.sum(x * x, -1, keep_dims=True) + least


@triton.jit
def _multiply_add(x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    return x * y + z


@triton.jit
def _if_less(x: tl.tensor, y: tl.tensor, then: tl.tensor, otherwise: tl.tensor) -> tl.tensor:
    return tl.where(x < y, then, otherwise)


@triton.jit
def _minimum(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.minimum(x, tl.zeros_like(x) + y)


@triton.jit
def _maximum(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.maximum(x, tl.zeros_like(x) + y)


@triton.jit
def _sqrt(x: tl.tensor) -> tl.tensor:
    return tl.sqrt(x)


@triton.jit
def _floor(x: tl.tensor) -> tl.tensor:
    return tl.floor(x)


@triton.jit
def _exp(x: tl.tensor) -> tl.tensor:
    return tl.exp(x)


@triton.jit
def _log(x: tl.tensor) -> tl.tensor:
    return tl.log(x)


@triton.jit
def _exponent(x: tl.tensor) -> tl.tensor:
    return ((x.to(tl.int32, bitcast=True) >> 23) - 127).to(tl.float32)


@triton.jit
def _mantissa(x: tl.tensor) -> tl.tensor:
    return (x.to(tl.int32, bitcast=True) & 0x7FFFFF | 0x3F800000).to(tl.float32, bitcast=True)


@triton.jit
def _times_power_of_two(x: tl.tensor, whole: tl.tensor) -> tl.tensor:
    return (x.to(tl.int32, bitcast=True) + (whole.to(tl.int32) << 23)).to(tl.float32, bitcast=True)


@triton.jit
def _bits_as_number(x: tl.tensor) -> tl.tensor:
    return x.to(tl.int32, bitcast=True).to(tl.float32)


@triton.jit
def _number_as_bits(x: tl.tensor) -> tl.tensor:
    return x.to(tl.int32).to(tl.float32, bitcast=True)


_OPERATIONS = {name[1:]: value for name, value in globals().items() if hasattr(value, "fn")}


def _for_triton(name: str, value: Any) -> Any:
    if name in _OPERATIONS:
        return _OPERATIONS[name]
    return ported(value) if isinstance(value, types.FunctionType) else tl.constexpr(value)


@functools.cache
def ported(formula: Callable[..., Any]) -> Any:
    scope = dict(
        formula.__globals__, tl=tl, Any=tl.tensor, Lanes=tl.tensor
    )  # Triton reads annotations
    scope |= {
        name: _for_triton(name, scope[name]) for name in formula.__code__.co_names if name in scope
    }
    return triton.jit(types.FunctionType(formula.__code__, scope, formula.__name__))
