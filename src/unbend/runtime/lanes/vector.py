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
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from unbend.runtime.numba_internals import AbstractTemplate, cgutils, infer, infer_global, signature

WIDTH = 16

type Lanes = Any  # how annotations name the type; it exists only in compiled code
type Depth = tuple[int, ...]

_I32 = ir.IntType(32)


def depth_of(depth: int) -> Depth:
    """Pass a depth to a kernel. A tuple's length is part of its type, so loops over it unroll."""
    return (0,) * depth


ONE = depth_of(1)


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


def on_lanes[Function: Callable[..., Any]](
    operation: Callable[..., Any],
) -> Callable[[Function], Function]:
    """Teach kernels a function of `Lanes`. `operation(builder, *vectors)` makes one level of it."""

    def register(function: Function) -> Function:
        @infer
        class Template(AbstractTemplate):
            key = function

            def generic(self, args: Any, _: Any) -> Any:
                result = _common(args)
                return None if result is None else signature(result, *args)

        def lower(context: Any, builder: Any, typed: Any, values: Any) -> Any:
            return elementwise(typed.args, operation)[1](context, builder, *values)

        infer_global(function, types.Function(Template))
        rest = types.VarArg(types.Any)
        for operands in (LanesType, rest), (types.Number, LanesType, rest):
            lower_builtin(function, *operands)(lower)
        return function

    return register


def _arithmetic(name: str, builder: Any, x: Any, y: Any) -> Any:
    return getattr(builder, name if isinstance(x.type.element, ir.IntType) else f"f{name}")(x, y)


for _name, _instruction in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}.items():
    for _symbol in getattr(operator, _name), getattr(operator, "i" + _name):
        on_lanes(functools.partial(_arithmetic, _instruction))(_symbol)


def less(builder: Any, x: Any, y: Any, comparison: str = "<") -> Any:
    integers = isinstance(x.type.element, ir.IntType)
    return (builder.icmp_signed if integers else builder.fcmp_ordered)(comparison, x, y)


@vector_op
def full(_: Any, value: Any, depth: Any) -> Any:
    """A stack with the scalar `value` everywhere. `depth` is a `Depth` or another stack."""

    def generate(_: Any, builder: Any, value: Any, __: Any) -> Any:
        return stack(builder, [repeat(builder, value)] * depth.count)

    return LanesType(types.unliteral(value), depth.count), generate


@vector_op
def total(_: Any, x: Any) -> Any:
    """The sum of all levels and lanes, added in a fixed order."""

    def generate(_: Any, builder: Any, x: Any) -> Any:
        add = builder.add if isinstance(x.type.element.element, ir.IntType) else builder.fadd
        vector = functools.reduce(add, levels(builder, x))
        while (count := vector.type.count) > 1:
            halves = range(count // 2), range(count // 2, count)
            vector = add(*(shuffle(builder, vector, vector, half) for half in halves))
        return builder.extract_element(vector, _I32(0))

    return x.dtype, generate


@vector_op
def at_most(_: Any, x: Any, bound: Any, first_level: Any) -> Any:
    """Bit `16 * level + lane` is set where `x <= bound`, for the four levels from `first_level`."""

    def generate(_: Any, builder: Any, x: Any, bound: Any, first_level: Any) -> Any:
        (limit,) = levels(builder, bound)
        word = result = ir.IntType(64)(0)
        for level, vector in enumerate(levels(builder, x)):
            bits = builder.bitcast(less(builder, vector, limit, "<="), ir.IntType(WIDTH))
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
