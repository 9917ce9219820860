"""Functions that mean the same on `Lanes` and on PyTorch tensors.

Each body is the tensor form, and its decorator gives the form in kernels. Formulas written with
these and the arithmetic operators therefore serve both engines. A tensor's last axis plays the
part of a stack's levels.
"""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import overload

from unbend.runtime.lanes.vector import (
    WIDTH,
    Lanes,
    LanesType,
    call,
    less,
    levels,
    on_lanes,
    repeat,
    stack,
    vector_op,
)

# Bytes of a float: the bits of its mantissa and the bias of its exponent.
_LAYOUTS = {4: (23, 127), 8: (52, 1023)}


@on_lanes(lambda builder, x, y: builder.select(less(builder, x, y), x, y))
def minimum(x: Lanes, y: Any) -> Lanes:
    return x.clip(max=y)


@on_lanes(lambda builder, x, y: builder.select(less(builder, y, x), x, y))
def maximum(x: Lanes, y: Any) -> Lanes:
    return x.clip(min=y)


@overload(maximum, strict=False)
def _scalar_maximum(x: Any, y: Any) -> Any:
    return (lambda x, y: max(x, y)) if isinstance(x, types.Float) else None


@overload(minimum, strict=False)
def _scalar_minimum(x: Any, y: Any) -> Any:
    return (lambda x, y: min(x, y)) if isinstance(x, types.Float) else None


on_lanes(lambda builder, x: call(builder, "fabs", x))(abs)
on_lanes(ir.IRBuilder.xor)(operator.xor)
on_lanes(ir.IRBuilder.or_)(operator.or_)
on_lanes(ir.IRBuilder.and_)(operator.and_)


@on_lanes(lambda builder, x, y, p, q: builder.select(less(builder, x, y), p, q))
def if_less(x: Lanes, y: Any, then: Any, otherwise: Any) -> Lanes:
    import torch

    return torch.where(x < y, then, otherwise)


@on_lanes(lambda builder, *vectors: call(builder, "fmuladd", *vectors))
def multiply_add(x: Lanes, y: Any, z: Any) -> Lanes:
    """In kernels, one instruction where the processor has it."""
    return x * y + z


@on_lanes(lambda builder, x: call(builder, "sqrt", x))
def sqrt(x: Lanes) -> Lanes:
    return x.sqrt()


@on_lanes(lambda builder, x: call(builder, "floor", x))
def floor(x: Lanes) -> Lanes:
    return x.floor()


def _vector_bits(builder: Any, x: Any) -> tuple[Any, Any, int, int]:
    size = 8 if isinstance(x.type.element, ir.DoubleType) else 4
    integers = ir.VectorType(ir.IntType(8 * size), WIDTH)
    return builder.bitcast(x, integers), integers, *_LAYOUTS[size]


def _tensor_bits(x: Any) -> tuple[Any, int, int]:
    import torch

    size = x.element_size()
    return x.view(torch.int64 if size == 8 else torch.int32), *_LAYOUTS[size]


def _vector_exponent(builder: Any, x: Any) -> Any:
    bits, integers, shift, bias = _vector_bits(builder, x)
    return builder.sitofp(builder.sub(builder.lshr(bits, integers(shift)), integers(bias)), x.type)


@on_lanes(_vector_exponent)
def exponent(x: Lanes) -> Lanes:
    """`floor(log2(x))` of positive numbers."""
    bits, shift, bias = _tensor_bits(x)
    return ((bits >> shift) - bias).to(x.dtype)


def _vector_mantissa(builder: Any, x: Any) -> Any:
    bits, integers, shift, bias = _vector_bits(builder, x)
    fraction = builder.and_(bits, integers(2**shift - 1))
    return builder.bitcast(builder.or_(fraction, integers(bias << shift)), x.type)


@on_lanes(_vector_mantissa)
def mantissa(x: Lanes) -> Lanes:
    """`x / 2**exponent(x)` of positive numbers: between 1 and 2."""
    bits, shift, bias = _tensor_bits(x)
    return (bits & (2**shift - 1) | bias << shift).view(x.dtype)


def _vector_times_power(builder: Any, x: Any, whole: Any) -> Any:
    bits, integers, shift, _ = _vector_bits(builder, x)
    shifted = builder.shl(builder.fptosi(whole, integers), integers(shift))
    return builder.bitcast(builder.add(bits, shifted), x.type)


@on_lanes(_vector_times_power)
def times_power_of_two(x: Lanes, whole: Lanes) -> Lanes:
    """`x * 2**whole`, for a result that is a normal number."""
    bits, shift, _ = _tensor_bits(x)
    return (bits + whole.to(bits.dtype) * 2**shift).view(x.dtype)


@on_lanes(lambda builder, x: builder.sitofp(_vector_bits(builder, x)[0], x.type))
def bits_as_number(x: Lanes) -> Lanes:
    """The bits of float32 values, read as integers: nearly linear in their logarithms."""
    return _tensor_bits(x)[0].to(x.dtype)


@on_lanes(lambda b, x: b.bitcast(b.fptosi(x, _vector_bits(b, x)[1]), x.type))
def number_as_bits(x: Lanes) -> Lanes:
    """The inverse of `bits_as_number`."""
    return x.to(_tensor_bits(x)[0].dtype).view(x.dtype)


def fold(x: Any, axis: int) -> Any:
    """Sum a tensor along an axis, which stays with length 1.

    PyTorch's own sum picks its order by the tensor's shape, and so by the size of the batch.
    """
    while (length := x.shape[axis]) > 1:
        half = length // 2
        folded = x.narrow(axis, 0, half) + x.narrow(axis, half, half)
        if length % 2:
            folded.narrow(axis, 0, 1).add_(x.narrow(axis, length - 1, 1))
        x = folded
    return x if length else x.sum(axis, keepdim=True)


def dot(x: Lanes, y: Lanes) -> Lanes:
    """The sum over levels of `x * y`."""
    return fold(x * y, -1)


def squared_length(x: Lanes, least: Any) -> Lanes:
    """`dot(x, x)` plus the scalar `least`, which costs a kernel nothing."""
    return dot(x, x) + least


@vector_op
def _add_dot(_: Any, x: Any, y: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, left: Any, right: Any, scalar: Any) -> Any:
        total = repeat(builder, context.cast(builder, scalar, start, x.dtype))
        for pair in zip(levels(builder, left), levels(builder, right), strict=True):
            total = call(builder, "fmuladd", *pair, total)
        return stack(builder, [total])

    return LanesType(x.dtype, 1), generate


_inlined = functools.partial(overload, strict=False, jit_options={"forceinline": True})
_inlined(dot)(lambda x, y: lambda x, y: _add_dot(x, y, -0.0))  # which changes no product
_inlined(squared_length)(lambda x, least: lambda x, least: _add_dot(x, x, least))
