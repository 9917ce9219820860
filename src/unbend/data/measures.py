"""What a scan adds up. Each measure keeps two sums, and its value is `first / (second + divisor)`.

`add` takes a value of each row and the two sums. It serves `Lanes` and scalars, so dense and sparse
rows share it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from unbend.runtime.jit import inline, method_caller
from unbend.runtime.lanes.distance import (
    WIDE_REGISTERS,
    add_bits,
    add_squares,
    as_floats,
    no_squares,
)
from unbend.runtime.lanes.functions import MOST_OCTAVES, power
from unbend.runtime.lanes.memory import broadcast_column, load
from unbend.runtime.lanes.ops import maximum, minimum
from unbend.runtime.lanes.vector import ONE, Depth, Lanes, depth_of

# Rows compared with 16 queries at once: as many running sums as the registers hold.
TILE = depth_of(8 if WIDE_REGISTERS else 4)
_MOST_FACTORS = 8  # of a power; each count compiles its own code
add_column = method_caller("add")
TINY = 2e-38  # makes 0 / 0 count as 0; any less is subnormal, and slow to divide by


@inline
def tile_of(measure: Any, panel: Any, rows: Any, first_row: int) -> Lanes:
    first = second = no_squares(rows, TILE)
    for column in range(rows.shape[1]):
        values = broadcast_column(rows, first_row, column, TILE)
        first, second = add_column(measure, (load(panel, column, ONE), values, first, second))
    return as_floats(first) / (as_floats(second) + measure.divisor)


class Squares(NamedTuple):
    """The squared Euclidean distance. Only this measure has a tree, sketches and a GPU path."""

    divisor: float = 1.0

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        return add_squares(x, y, first), second


class Absolutes(NamedTuple):
    divisor: float = 1.0

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        return first + abs(x - y), second


class Powers(NamedTuple):
    p: float
    divisor: float = 1.0

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        return first + power(abs(x - y), self.p), second


class WholePowers(NamedTuple):
    """The same by multiplying, which is many times as fast."""

    factors: Depth  # as many as the power
    divisor: float = 1.0

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        product = size = abs(x - y)
        for _ in range(len(self.factors) - 1):
            product = product * size
        return first + minimum(product, 2.0**MOST_OCTAVES), second


class Largest(NamedTuple):
    divisor: float = 1.0

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        return maximum(first, abs(x - y)), second


class Canberra(NamedTuple):
    divisor: float = 1.0

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        return first + abs(x - y) / (abs(x) + abs(y) + TINY), second


class BrayCurtis(NamedTuple):
    divisor: float = TINY

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        return first + abs(x - y), second + abs(x + y)


class Unequal(NamedTuple):
    divisor: float  # the number of columns

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        return first + abs(x - y) / (abs(x - y) + TINY), second


class Overlap(NamedTuple):
    """Jaccard's distance between rows of zeros and ones."""

    divisor: float = TINY

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        return first + abs(x - y), second + maximum(x, y)


class BitOverlap(NamedTuple):
    """The same, for rows packed 32 to a value."""

    divisor: float = TINY

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        return add_bits(x ^ y, first), add_bits(x | y, second)


class UnequalBits(NamedTuple):
    divisor: float

    def add(self, operands: Any) -> Any:
        x, y, first, second = operands
        return add_bits(x ^ y, first), second


class Custom(NamedTuple):
    """The caller's compiled `function(x, y, *arguments)`, one pair at a time."""

    function: Callable[..., float]
    arguments: tuple[Any, ...]


Measure = Any  # one of the classes above. As tuples they compare equal, so test them by class.
SQUARES = Squares()
RATIOS = BrayCurtis, Overlap
DISCRETE = Unequal, BitOverlap, UnequalBits, Custom  # the mean of their rows need not be a row


def powers(p: float) -> Measure:
    return WholePowers(depth_of(int(p))) if p in range(1, _MOST_FACTORS + 1) else Powers(p)


def cost_of(measure: Measure) -> int:
    """Return about how many times as long a column takes as under `Squares`."""
    return {Squares: 1, Absolutes: 2, Largest: 2, WholePowers: 3, Powers: 15, Custom: 100}.get(
        type(measure), 5
    )
