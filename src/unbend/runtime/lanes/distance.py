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
# The instruction that adds four products of bytes to each 32-bit sum, and its count of sums.
_DOT_PRODUCTS = {
    "+avx512vnni": ("x86.avx512.vpdpbusd.512", 16),
    "+avxvnni": ("x86.avx512.vpdpbusd.256", 8),
    "+dotprod": ("aarch64.neon.sdot.v4i32.v16i8", 4),
}
_DOT = next((found for name, found in _DOT_PRODUCTS.items() if name in _FEATURES.split(",")), None)
SHORT_SUMS = _DOT is None  # without one, products are first added up in 16 bits
_BYTE_PAIRS = "+avx2" in _FEATURES
LIFT = 64  # makes a byte positive


def _vector(bits: int, words: int = WIDTH) -> Any:
    """The type of numbers of this size that fill so many 32-bit words."""
    return ir.VectorType(ir.IntType(bits), 32 * words // bits)


_BYTES, _SHORTS, _WORDS = map(_vector, (8, 16, 32))


def _by_register(builder: Any, name: str, words: int, bits: int, *operands: tuple[Any, int]) -> Any:
    """Run an instruction on so many words at a time. Each operand comes with its numbers' size."""
    parts = []
    for first in range(0, WIDTH, words):
        arguments = [
            builder.bitcast(
                shuffle(builder, x, x, range(first, first + words)), _vector(size, words)
            )
            for x, size in operands
        ]
        declared = ir.FunctionType(_vector(bits, words), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}")
        parts.append(builder.bitcast(builder.call(function, arguments), _vector(32, words)))
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [
            shuffle(builder, *pair, both) for pair in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def _halves(builder: Any, x: Any, bits: int) -> list[Any]:
    """The low and the high half of each number of this size, with their signs."""
    whole, half = builder.bitcast(x, _vector(bits)), _vector(bits)(bits // 2)
    return [builder.ashr(builder.shl(whole, half), half), builder.ashr(whole, half)]


def _add_products(builder: Any, unsigned: Any, signed: Any, sums: Any) -> Any:
    if _DOT is not None:
        size = 32 if _DOT[0].startswith("x86") else 8
        return _by_register(builder, *_DOT, 32, (sums, 32), (unsigned, size), (signed, size))
    if _BYTE_PAIRS:
        pairs = _by_register(builder, "x86.avx2.pmadd.ub.sw", 8, 16, (unsigned, 8), (signed, 8))
    else:
        pairs = builder.add(
            *map(builder.mul, *(_halves(builder, x, 16) for x in (unsigned, signed)))
        )
    return builder.bitcast(
        builder.add(*(builder.bitcast(x, _SHORTS) for x in (sums, pairs))), _WORDS
    )


def _add_partial(builder: Any, partial: Any, sums: Any) -> Any:
    if SHORT_SUMS and _BYTE_PAIRS:
        partial = _by_register(
            builder, "x86.avx2.pmadd.wd", 8, 32, (partial, 16), (_WORDS(0x10001), 16)
        )
    elif SHORT_SUMS:
        partial = builder.add(*_halves(builder, partial, 32))
    return builder.add(sums, partial)


def _add_byte_squares(builder: Any, x: Any, y: Any, sums: Any) -> Any:
    difference = builder.sub(builder.bitcast(x, _BYTES), builder.bitcast(y, _BYTES))
    negative = builder.icmp_signed("<", difference, _BYTES(0))
    size = builder.bitcast(builder.select(negative, builder.neg(difference), difference), _WORDS)
    if SHORT_SUMS:
        return _add_partial(builder, _add_products(builder, size, size, _WORDS(0)), sums)
    return _add_products(builder, size, size, sums)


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
    """Add the products of the bytes of `y` with those of `x`, from 0 to 127, to partial sums.

    Under `SHORT_SUMS` these are exact for two calls, and thereafter only modulo `2**16`.
    """
    return elementwise((x, y, sums), _add_products)


@vector_op
def add_partial(_: Any, partial: Any, sums: Any) -> Any:
    """Add what `add_products` gave to whole sums."""
    return elementwise((partial, sums), _add_partial)


@vector_op
def lifted(_: Any, x: Any) -> Any:
    """Add `LIFT` to each byte."""

    def lift(builder: Any, x: Any) -> Any:
        return builder.bitcast(builder.add(builder.bitcast(x, _BYTES), _BYTES(LIFT)), _WORDS)

    return elementwise((x,), lift)


@vector_op
def wrapped(_: Any, x: Any, bits: Any) -> Any:
    """Drop so many of each integer's upper bits, and keep the sign of the rest."""
    return elementwise((x, bits), lambda b, x, bits: b.ashr(b.shl(x, bits), bits))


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


@vector_op
def same_bits_as(_: Any, x: Any, like: Any) -> Any:
    """Read floats as integers or integers as floats, whichever the array `like` holds."""
    result = LanesType(like.dtype, x.count)

    def generate(context: Any, builder: Any, value: Any, _: Any) -> Any:
        kind = context.get_value_type(result).element
        return stack(builder, [builder.bitcast(vector, kind) for vector in levels(builder, value)])

    return result, generate
