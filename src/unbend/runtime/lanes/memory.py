"""Moves `Lanes` between registers and C-contiguous arrays.

`at` is an index or a tuple of indices, never negative; missing trailing indices are 0.
Arrays of row numbers have 32 bits. `NUMBA_BOUNDSCHECK=1` checks each access against the size of its
array, apart from `load_some` and the prefetches, which may point anywhere.
"""

from typing import Any

from llvmlite import ir
from numba import types

from unbend.runtime.lanes.vector import WIDTH, LanesType, levels, repeat, shuffle, stack, vector_op
from unbend.runtime.numba_internals import cgutils

_INDEX = ir.IntType(64)
PREFETCHED = WIDTH // 2  # rows at a time; few enough to hide behind the arithmetic of one push


def padded_columns(columns: int) -> int:
    """Return the row length that `gather` needs to read `columns` values: it reads whole loads."""
    return 1 << (columns - 1).bit_length() if columns <= WIDTH else -(-columns // WIDTH) * WIDTH


class Memory:
    """An array, as the code generator sees it."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        assert kind.layout == "C", "vector loads need a C-contiguous array"
        self.context, self.builder = context, builder
        self.array = context.make_array(kind)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self.array.shape)
        self.element = context.get_data_type(kind.dtype)
        self.alignment = context.get_abi_sizeof(self.element)

    def offset(self, kind: Any, at: Any) -> Any:
        several = isinstance(kind, types.BaseTuple)
        indices = cgutils.unpack_tuple(self.builder, at) if several else [at]
        kinds = list(kind) if several else [kind]
        offset = _INDEX(0)
        for axis, length in enumerate(self.shape):
            offset = self.builder.mul(offset, length)
            if axis < len(indices):
                index = self.context.cast(self.builder, indices[axis], kinds[axis], types.int64)
                offset = self.builder.add(offset, index)
        return offset

    def _pointer(self, offset: Any, skip: int, kind: Any) -> Any:
        first = self.builder.add(offset, _INDEX(skip))
        if self.context.enable_boundscheck:
            for end in first, self.builder.add(first, _INDEX(getattr(kind, "count", 1) - 1)):
                cgutils.do_boundscheck(self.context, self.builder, end, self.array.nitems)
        return self.builder.bitcast(self.builder.gep(self.array.data, [first]), kind.as_pointer())

    def read(self, offset: Any, skip: int = 0, count: int | None = None) -> Any:
        kind = self.element if count is None else ir.VectorType(self.element, count)
        return self.builder.load(self._pointer(offset, skip, kind), align=self.alignment, typ=kind)

    def prefetch(self, offset: Any) -> None:
        builder, word = self.builder, ir.IntType(32)
        pointer = builder.bitcast(builder.gep(self.array.data, [offset]), cgutils.voidptr_t)
        arguments = pointer, word(0), word(3), word(1)
        declared = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        builder.call(function, arguments)

    def write(self, value: Any, offset: Any, skip: int) -> None:
        self.builder.store(value, self._pointer(offset, skip, value.type), align=self.alignment)


@vector_op
def load(_: Any, array: Any, at: Any, depth: Any) -> Any:
    """Read `16 * depth` consecutive values."""

    def generate(context: Any, builder: Any, data: Any, index: Any, _: Any) -> Any:
        memory = Memory(context, builder, array, data)
        offset = memory.offset(at, index)
        return stack(builder, [memory.read(offset, i * WIDTH, WIDTH) for i in range(depth.count)])

    return LanesType(array.dtype, depth.count), generate


@vector_op
def load_columns(_: Any, matrix: Any, column: Any, depth: Any) -> Any:
    """Level `i` holds `matrix[i, column : column + 16]`."""

    def generate(context: Any, builder: Any, data: Any, first: Any, _: Any) -> Any:
        memory = Memory(context, builder, matrix, data)
        rows = (builder.mul(memory.shape[1], _INDEX(level)) for level in range(depth.count))
        return stack(builder, [memory.read(builder.add(row, first), 0, WIDTH) for row in rows])

    return LanesType(matrix.dtype, depth.count), generate


@vector_op
def load_some(_: Any, array: Any, at: Any, count: Any) -> Any:
    """Read up to 16 consecutive values; the other lanes are 0."""

    def generate(context: Any, builder: Any, data: Any, index: Any, count: Any) -> Any:
        memory = Memory(context, builder, array, data)
        vector = ir.VectorType(memory.element, WIDTH)
        lanes = ir.Constant(ir.VectorType(_INDEX, WIDTH), list(range(WIDTH)))
        mask = builder.icmp_signed("<", lanes, repeat(builder, count))
        first = builder.gep(memory.array.data, [memory.offset(at, index)])
        arguments = (
            builder.bitcast(first, vector.as_pointer()),
            ir.IntType(32)(1),
            mask,
            vector(None),
        )
        declared = ir.FunctionType(vector, [argument.type for argument in arguments])
        name = f"llvm.masked.load.v{WIDTH}{memory.element.intrinsic_name}.p0"
        function = cgutils.get_or_insert_function(builder.module, declared, name)
        return stack(builder, [builder.call(function, arguments)])

    return LanesType(array.dtype, 1), generate


@vector_op
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to fetch a value's cache line. It may lie past the end: nothing is read."""

    def generate(context: Any, builder: Any, data: Any, index: Any) -> Any:
        memory = Memory(context, builder, array, data)
        memory.prefetch(memory.offset(at, index))
        return context.get_dummy_value()

    return types.none, generate


@vector_op
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """Write a stack where `load` would read it."""

    def generate(context: Any, builder: Any, data: Any, index: Any, value: Any) -> Any:
        memory = Memory(context, builder, array, data)
        offset = memory.offset(at, index)
        for level, vector in enumerate(levels(builder, value)):
            memory.write(vector, offset, level * WIDTH)
        return context.get_dummy_value()

    return types.none, generate


@vector_op
def broadcast_row(_: Any, matrix: Any, row: Any, depth: Any) -> Any:
    """Level `i` holds `matrix[row, i]` in every lane."""

    def generate(context: Any, builder: Any, data: Any, index: Any, _: Any) -> Any:
        memory = Memory(context, builder, matrix, data)
        offset = memory.offset(row, index)
        return stack(builder, [repeat(builder, memory.read(offset, i)) for i in range(depth.count)])

    return LanesType(matrix.dtype, depth.count), generate


@vector_op
def broadcast_column(_: Any, matrix: Any, row: Any, column: Any, depth: Any) -> Any:
    """Level `i` holds `matrix[row + i, column]` in every lane; the last row repeats at the end."""

    def generate(context: Any, builder: Any, data: Any, row: Any, column: Any, _: Any) -> Any:
        memory = Memory(context, builder, matrix, data)
        last = builder.sub(memory.shape[0], _INDEX(1))
        vectors = []
        for level in range(depth.count):
            wanted = builder.add(row, _INDEX(level))
            wanted = builder.select(builder.icmp_signed("<", wanted, last), wanted, last)
            offset = builder.add(builder.mul(wanted, memory.shape[1]), column)
            vectors.append(repeat(builder, memory.read(offset)))
        return stack(builder, vectors)

    return LanesType(matrix.dtype, depth.count), generate


def _row_offsets(
    rows: Memory, at: Any, index: Any, row_length: Any, count: int = WIDTH
) -> list[Any]:
    builder, first = rows.builder, rows.offset(at, index)
    numbers: list[Any] = []
    for lane in range(0, count, 2):  # two to a load, since loads limit a gather
        pair = builder.bitcast(rows.read(first, lane, 2), _INDEX)
        numbers += builder.and_(pair, _INDEX(2**32 - 1)), builder.lshr(pair, _INDEX(32))
    return [builder.mul(number, row_length) for number in numbers]


def _transpose(builder: Any, rows: list[Any]) -> list[Any]:
    """Turn 16 short vectors, one per row, into full vectors, one per column."""
    while (count := rows[0].type.count) < WIDTH:
        pairs = zip(rows[::2], rows[1::2], strict=True)
        rows = [shuffle(builder, *pair, range(2 * count)) for pair in pairs]
    for _ in range(len(rows).bit_length() - 1):
        pairs_of_rows = list(zip(rows[::2], rows[1::2], strict=True))
        rows = [
            shuffle(builder, *pair, range(parity, 2 * WIDTH, 2))
            for parity in (0, 1)
            for pair in pairs_of_rows
        ]
    return rows


def _gather(source: Memory, offsets: list[Any], depth: int) -> Any:
    """Plain loads and shuffles: faster than gather instructions, and on every processor."""
    count, vectors = min(padded_columns(depth), WIDTH), []
    for skip in range(0, depth, count):
        vectors += _transpose(source.builder, [source.read(row, skip, count) for row in offsets])
    return stack(source.builder, vectors[:depth])


@vector_op
def gather_columns(_: Any, matrix: Any, rows: Any, at: Any, column: Any, depth: Any) -> Any:
    """Level `i` of lane `j` holds `matrix[rows[at + j], column + i]`."""

    def generate(context: Any, builder: Any, data: Any, ids: Any, index: Any, *rest: Any) -> Any:
        source = Memory(context, builder, matrix, data)
        offsets = _row_offsets(Memory(context, builder, rows, ids), at, index, source.shape[1])
        return _gather(source, [builder.add(offset, rest[0]) for offset in offsets], depth.count)

    return LanesType(matrix.dtype, depth.count), generate


@vector_op
def gather(_: Any, points: Any, rows: Any, at: Any, depth: Any) -> Any:
    """Lane `j` holds `points[rows[at + j]]`, a row of exactly `padded_columns(depth)` values."""

    def generate(context: Any, builder: Any, data: Any, ids: Any, index: Any, _: Any) -> Any:
        length = _INDEX(padded_columns(depth.count))
        offsets = _row_offsets(Memory(context, builder, rows, ids), at, index, length)
        return _gather(Memory(context, builder, points, data), offsets, depth.count)

    return LanesType(points.dtype, depth.count), generate


@vector_op
def prefetch_rows(_: Any, points: Any, rows: Any, at: Any, depth: Any) -> Any:
    """Start to fetch the first `PREFETCHED` rows that `gather` would read."""

    def generate(context: Any, builder: Any, data: Any, ids: Any, index: Any, _: Any) -> Any:
        source, length = Memory(context, builder, points, data), _INDEX(padded_columns(depth.count))
        for offset in _row_offsets(
            Memory(context, builder, rows, ids), at, index, length, PREFETCHED
        ):
            source.prefetch(offset)
        return context.get_dummy_value()

    return types.none, generate


@vector_op
def copy_row(_: Any, source: Any, row: Any, target: Any, place: Any, depth: Any) -> Any:
    """`target[place] = source[row]`, for rows of exactly `padded_columns(depth)` values."""

    def generate(context: Any, builder: Any, data: Any, i: Any, out: Any, j: Any, _: Any) -> Any:
        length = padded_columns(depth.count)
        first, second = (builder.mul(index, _INDEX(length)) for index in (i, j))
        values = Memory(context, builder, source, data).read(first, 0, length)
        Memory(context, builder, target, out).write(values, second, 0)
        return context.get_dummy_value()

    return types.none, generate


@vector_op
def scatter(_: Any, points: Any, rows: Any, at: Any, value: Any) -> Any:
    """Write a stack where `gather` would read it."""

    def generate(context: Any, builder: Any, data: Any, ids: Any, index: Any, stacked: Any) -> Any:
        target, length = Memory(context, builder, points, data), padded_columns(value.count)
        offsets = _row_offsets(Memory(context, builder, rows, ids), at, index, _INDEX(length))
        for level, vector in enumerate(levels(builder, stacked)):
            for lane, offset in enumerate(offsets):
                target.write(builder.extract_element(vector, ir.IntType(32)(lane)), offset, level)
        return context.get_dummy_value()

    return types.none, generate
