"""Running sums of squared differences, for float32 lanes and for bytes.

An int32 lane stands for four signed bytes from -64 to 63. Their sums are exact, so the processor's
choice of instructions cannot change them.
"""

from typing import Any

from llvmlite import ir
from numba import config, types

from unbend.runtime.lanes.vector import (
    WIDTH,
    LanesType,
    call,
    elementwise,
    levels,
    shuffle,
    stack,
    vector_op,
)
from unbend.runtime.numba_internals import cgutils, get_host_cpu_features

# What Numba compiles for, which may be less than the processor has.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDE_REGISTERS = "+avx512f" in _FEATURES
_BYTE_PRODUCTS = "+avx512vnni" in _FEATURES
_BYTE_PAIRS = "+avx2" in _FEATURES
LIFT = 64  # makes a byte positive
_BYTES, _WORDS = ir.VectorType(ir.IntType(8), 4 * WIDTH), ir.VectorType(ir.IntType(32), WIDTH)


def _x86(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    declared = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, declared, f"llvm.x86.{name}"), operands
    )


def _add_byte_products(builder: Any, unsigned: Any, signed: Any, sums: Any) -> Any:
    """Two products of such bytes always fit 16 bits."""
    if _BYTE_PRODUCTS:
        return _x86(builder, "avx512.vpdpbusd.512", _WORDS, sums, unsigned, signed)
    if _BYTE_PAIRS:
        shorts, words, halves = (
            ir.VectorType(ir.IntType(16), WIDTH),
            ir.VectorType(ir.IntType(32), WIDTH // 2),
            [],
        )
        sides = [builder.bitcast(side, _BYTES) for side in (unsigned, signed)]
        for half in range(2 * WIDTH), range(2 * WIDTH, 4 * WIDTH):
            pairs = _x86(
                builder,
                "avx2.pmadd.ub.sw",
                shorts,
                *(shuffle(builder, side, side, half) for side in sides),
            )
            halves.append(_x86(builder, "avx2.pmadd.wd", words, pairs, shorts(1)))
        return builder.add(sums, shuffle(builder, halves[0], halves[1], range(WIDTH)))

    def parts(vector: Any, bits: int) -> list[Any]:
        """The low and the high half of each number of this size, with their signs."""
        kind = ir.VectorType(ir.IntType(bits), 32 * WIDTH // bits)
        whole, half = builder.bitcast(vector, kind), kind(bits // 2)
        return [builder.ashr(builder.shl(whole, half), half), builder.ashr(whole, half)]

    pairs = builder.add(*map(builder.mul, parts(unsigned, 16), parts(signed, 16)))
    return builder.add(sums, builder.add(*parts(pairs, 32)))


def _add_byte_squares(builder: Any, x: Any, y: Any, sums: Any) -> Any:
    difference = builder.sub(builder.bitcast(x, _BYTES), builder.bitcast(y, _BYTES))
    negative = builder.icmp_signed("<", difference, _BYTES(0))
    size = builder.bitcast(builder.select(negative, builder.neg(difference), difference), _WORDS)
    return _add_byte_products(builder, size, size, sums)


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
    floats = sums.dtype != types.int32
    return elementwise((x, y, sums), _add_float_squares if floats else _add_byte_squares)


@vector_op
def add_products(_: Any, x: Any, y: Any, sums: Any) -> Any:
    """`sums` plus the products of the bytes of `y` with those of `x`, which are from 0 to 127."""
    return elementwise((x, y, sums), _add_byte_products)


@vector_op
def lifted(_: Any, x: Any) -> Any:
    """Add `LIFT` to each byte."""

    def lift(builder: Any, x: Any) -> Any:
        return builder.bitcast(builder.add(builder.bitcast(x, _BYTES), _BYTES(LIFT)), _WORDS)

    return elementwise((x,), lift)


@vector_op
def less_twice(_: Any, x: Any, y: Any, sums: Any) -> Any:
    """`x + y - 2 * sums`, in integers."""
    return elementwise((x, y, sums), lambda b, x, y, s: b.sub(b.add(x, y), b.add(s, s)))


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
