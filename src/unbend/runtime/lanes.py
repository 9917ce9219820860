"""A vector type for kernels, and its arithmetic.

A `Lanes` value is a stack of `depth` vectors of 16 numbers. Kernels give each row of the data a
lane, and each coordinate (or each of a few other rows) a level of the stack. Operators work
element by element; a scalar or a stack of depth 1 is broadcast, and a scalar takes the vector's
type. No result crosses lanes unless the function says so, which is why a row's bits never depend
on the rows beside it.

LLVM maps the vectors to what the processor has: one AVX-512 register, two of AVX2, four of NEON.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 16

Lanes: TypeAlias = Any  # how annotations name the type; it exists only in compiled code
Depth: TypeAlias = tuple[int, ...]

_I32 = ir.IntType(32)


def depth_of(depth: int) -> Depth:
    """Pass a depth to a kernel. A tuple's length is part of its type, so loops over it unroll."""
    return (0,) * depth


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Lanes({dtype}, {count})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH)
        super().__init__(manager, lanes, ir.ArrayType(vector, lanes.count))


def vector_op(typer: Callable[..., Any]) -> Any:
    """Define an operation by a function from argument types to (result type, code generator)."""

    @functools.wraps(typer)
    def typed(context: Any, *args: Any, **kwargs: Any) -> Any:
        result, generate = typer(context, *args, **kwargs)
        return result(*args), lambda context, builder, _, values: generate(
            context, builder, *values
        )

    return intrinsic(typed)


def shuffle(builder: Any, first: Any, second: Any, picks: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(picks)), list(picks))
    return builder.shuffle_vector(first, second, mask)


def repeat(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, scalar, _I32(0)), empty, [0] * WIDTH)


def stack(builder: Any, vectors: Sequence[Any]) -> Any:
    return cgutils.pack_array(builder, vectors)


def levels(builder: Any, value: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, value)


def call(builder: Any, name: str, *vectors: Any) -> Any:
    vector = vectors[0].type
    declared = ir.FunctionType(vector, [vector] * len(vectors))
    full_name = f"llvm.{name}.v{WIDTH}{vector.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, declared, full_name), vectors
    )


def _common(operands: Sequence[Any]) -> LanesType | None:
    stacks = [operand for operand in operands if isinstance(operand, LanesType)]
    return max(stacks, key=lambda lanes: lanes.count, default=None)


def elementwise(operands: Sequence[Any], operation: Callable[..., Any]) -> tuple[Any, Any]:
    result = _common(operands)
    assert result is not None

    def generate(context: Any, builder: Any, *values: Any) -> Any:
        columns = []
        for kind, value in zip(operands, values, strict=True):
            if isinstance(kind, LanesType):
                vectors = levels(builder, value)
            else:
                vectors = [repeat(builder, context.cast(builder, value, kind, result.dtype))]
            columns.append(vectors * result.count if len(vectors) == 1 else vectors)
        return stack(builder, [operation(builder, *row) for row in zip(*columns, strict=True)])

    return result, generate


def _define_operator(symbol: Any, instruction: str) -> None:
    @infer_global(symbol)
    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            result = _common(args)
            return None if result is None else signature(result, *args)

    def lower(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        _, generate = elementwise(typed.args, lambda b, x, y: getattr(b, instruction)(x, y))
        return generate(context, builder, *values)

    for pair in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(symbol, *pair)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)


def _less(builder: Any, x: Any, y: Any, comparison: str = "<") -> Any:
    integers = isinstance(x.type.element, ir.IntType)
    return (builder.icmp_signed if integers else builder.fcmp_ordered)(comparison, x, y)


@vector_op
def minimum(_: Any, x: Any, y: Any) -> Any:
    return elementwise((x, y), lambda b, x, y: b.select(_less(b, x, y), x, y))


@vector_op
def maximum(_: Any, x: Any, y: Any) -> Any:
    return elementwise((x, y), lambda b, x, y: b.select(_less(b, y, x), x, y))


@vector_op
def if_less(_: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    return elementwise(
        (x, y, then, otherwise), lambda b, x, y, p, q: b.select(_less(b, x, y), p, q)
    )


@vector_op
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """`x * y + z`, in one instruction where the processor has it."""
    return elementwise((x, y, z), lambda b, *vectors: call(b, "fmuladd", *vectors))


@vector_op
def sqrt(_: Any, x: Any) -> Any:
    return elementwise((x,), lambda b, x: call(b, "sqrt", x))


@vector_op
def floor(_: Any, x: Any) -> Any:
    return elementwise((x,), lambda b, x: call(b, "floor", x))


_INTEGERS = ir.VectorType(_I32, WIDTH)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127  # of float32


@vector_op
def exponent(_: Any, x: Any) -> Any:
    """`floor(log2(x))` of positive float32 lanes."""

    def operation(builder: Any, x: Any) -> Any:
        biased = builder.lshr(builder.bitcast(x, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
        return builder.sitofp(builder.sub(biased, _INTEGERS(_EXPONENT_BIAS)), x.type)

    return elementwise((x,), operation)


@vector_op
def mantissa(_: Any, x: Any) -> Any:
    """`x / 2**exponent(x)` of positive float32 lanes: between 1 and 2."""

    def operation(builder: Any, x: Any) -> Any:
        fraction = builder.and_(builder.bitcast(x, _INTEGERS), _INTEGERS(2**_MANTISSA_BITS - 1))
        one = _INTEGERS(_EXPONENT_BIAS << _MANTISSA_BITS)
        return builder.bitcast(builder.or_(fraction, one), x.type)

    return elementwise((x,), operation)


@vector_op
def times_power_of_two(_: Any, x: Any, whole: Any) -> Any:
    """`x * 2**whole` of float32 lanes, for a result that is a normal float32."""

    def operation(builder: Any, x: Any, whole: Any) -> Any:
        shifted = builder.shl(builder.fptosi(whole, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
        return builder.bitcast(builder.add(builder.bitcast(x, _INTEGERS), shifted), x.type)

    return elementwise((x, whole), operation)


@vector_op
def full(_: Any, value: Any, depth: Any) -> Any:
    """A stack with the scalar `value` everywhere. `depth` is a `Depth` or another stack."""

    def generate(_: Any, builder: Any, value: Any, __: Any) -> Any:
        return stack(builder, [repeat(builder, value)] * depth.count)

    return LanesType(types.unliteral(value), depth.count), generate


@vector_op
def dot(_: Any, x: Any, y: Any) -> Any:
    """The sum over levels of `x * y`, in each lane."""

    def generate(_: Any, builder: Any, x: Any, y: Any) -> Any:
        first, *rest = zip(levels(builder, x), levels(builder, y), strict=True)
        total = builder.fmul(*first)
        for pair in rest:
            total = call(builder, "fmuladd", *pair, total)
        return stack(builder, [total])

    return LanesType(x.dtype, 1), generate


@vector_op
def total(_: Any, x: Any) -> Any:
    """The sum of all levels and lanes, added in a fixed order."""

    def generate(_: Any, builder: Any, x: Any) -> Any:
        vector = functools.reduce(builder.fadd, levels(builder, x))
        while (count := vector.type.count) > 1:
            halves = range(count // 2), range(count // 2, count)
            vector = builder.fadd(*(shuffle(builder, vector, vector, half) for half in halves))
        return builder.extract_element(vector, _I32(0))

    return x.dtype, generate


@vector_op
def at_most(_: Any, x: Any, bound: Any, first_level: Any) -> Any:
    """Bit `16 * level + lane` is set where `x <= bound`, for the four levels from `first_level`."""

    def generate(_: Any, builder: Any, x: Any, bound: Any, first_level: Any) -> Any:
        (limit,) = levels(builder, bound)
        word = result = ir.IntType(64)(0)
        for level, vector in enumerate(levels(builder, x)):
            bits = builder.bitcast(_less(builder, vector, limit, "<="), ir.IntType(WIDTH))
            bits = builder.shl(builder.zext(bits, word.type), word.type(WIDTH * (level % 4)))
            word = builder.or_(word, bits) if level % 4 else bits
            wanted = builder.icmp_signed("==", first_level, first_level.type(level - level % 4))
            result = builder.select(wanted, word, result)
        return result

    return types.int64, generate


@vector_op
def shift_in(_: Any, before: Any, x: Any) -> Any:
    """Move each lane of `x` up by one; lane 0 takes the last lane of `before`."""
    picks = range(WIDTH - 1, 2 * WIDTH - 1)
    return elementwise((before, x), lambda b, before, x: shuffle(b, before, x, picks))
