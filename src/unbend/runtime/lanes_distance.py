"""Running sums of squared differences, for float32 lanes and for bytes.

An int32 lane stands for four signed bytes from -64 to 63. Their sums are exact, so the processor's
choice of instructions cannot change them.
"""

from typing import Any

from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import config, types
from numba.core import cgutils

from unbend.runtime.lanes import (
    WIDTH,
    LanesType,
    call,
    elementwise,
    levels,
    shuffle,
    stack,
    vector_op,
)

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = "" if config.CPU_NAME else get_host_cpu_features().flatten()
WIDE_REGISTERS = "+avx512f" in _FEATURES
_BYTE_PRODUCTS = "+avx512vnni" in _FEATURES

_BYTES, _WORDS = ir.VectorType(ir.IntType(8), 4 * WIDTH), ir.VectorType(ir.IntType(32), WIDTH)


def _add_byte_squares(builder: Any, x: Any, y: Any, sums: Any) -> Any:
    difference = builder.sub(builder.bitcast(x, _BYTES), builder.bitcast(y, _BYTES))
    if _BYTE_PRODUCTS:
        negative = builder.icmp_signed("<", difference, _BYTES(0))
        size = builder.bitcast(
            builder.select(negative, builder.neg(difference), difference), _WORDS
        )
        declared = ir.FunctionType(_WORDS, [_WORDS] * 3)
        name = "llvm.x86.avx512.vpdpbusd.512"
        function = cgutils.get_or_insert_function(builder.module, declared, name)
        return builder.call(function, [sums, size, size])
    # Two squares fit 16 bits. LLVM turns this shape into multiply-and-add-pairs instructions.
    halves = ir.VectorType(ir.IntType(16), 2 * WIDTH)
    packed, eight = builder.bitcast(difference, halves), halves(8)
    for part in builder.ashr(packed, eight), builder.ashr(builder.shl(packed, eight), eight):
        wide = builder.sext(part, ir.VectorType(ir.IntType(32), 2 * WIDTH))
        squares = builder.mul(wide, wide)
        pairs = (shuffle(builder, squares, squares, range(odd, 2 * WIDTH, 2)) for odd in (0, 1))
        sums = builder.add(sums, builder.add(*pairs))
    return sums


def _add_float_squares(builder: Any, x: Any, y: Any, sums: Any) -> Any:
    difference = builder.fsub(x, y)
    return call(builder, "fmuladd", difference, difference, sums)


@vector_op
def no_squares(_: Any, rows: Any, depth: Any) -> Any:
    """Sums of 0, of the kind that suits the array `rows`."""
    result = LanesType(rows.dtype, depth.count)
    return result, lambda context, *_: ir.Constant(context.get_value_type(result), None)


@vector_op
def add_squares(_: Any, x: Any, y: Any, sums: Any) -> Any:
    """`sums + (x - y)**2`, also for float64 scalars."""
    if sums == types.float64:
        return sums, lambda _, b, x, y, sums: b.fadd(sums, b.fmul(b.fsub(x, y), b.fsub(x, y)))
    floats = sums.dtype == types.float32
    return elementwise((x, y, sums), _add_float_squares if floats else _add_byte_squares)


@vector_op
def add_bits(_: Any, x: Any, sums: Any) -> Any:
    """`sums` plus the number of bits set in `x`."""
    return elementwise((x, sums), lambda b, x, sums: b.add(sums, call(b, "ctpop", x)))


@vector_op
def as_floats(_: Any, sums: Any) -> Any:
    def generate(_: Any, builder: Any, value: Any) -> Any:
        if sums.dtype == types.float32:
            return value
        floats = ir.VectorType(ir.FloatType(), WIDTH)
        return stack(builder, [builder.sitofp(vector, floats) for vector in levels(builder, value)])

    return LanesType(types.float32, sums.count), generate
