"""Functions of `Lanes` and tensors, from their bits and short polynomials: no library call."""

import math
from typing import Any

from numba.extending import overload

from unbend.runtime.jit import inline
from unbend.runtime.lanes.ops import (
    bits_as_number,
    exponent,
    floor,
    if_less,
    mantissa,
    maximum,
    minimum,
    multiply_add,
    number_as_bits,
    sqrt,
    times_power_of_two,
)
from unbend.runtime.lanes.vector import Lanes, LanesType


@inline
def exp2(x: Lanes) -> Lanes:
    """`2**x` for `x` up to 127, to a relative 4e-6. It stops falling at `2**-125`."""
    x = maximum(x, -125)
    whole = floor(x)
    part = x - whole
    series = multiply_add(multiply_add(part, 0.0134260, 0.0522444), part, 0.2412795)
    return times_power_of_two(multiply_add(multiply_add(series, part, 0.6930450), part, 1), whole)


@inline
def rough_power(x: Lanes, y: Any) -> Lanes:
    """`x**y` to about 0.1%, continuous in `x`. It is held between `2**-60` and `2**60`."""
    m = mantissa(x) - 1
    series = multiply_add(multiply_add(m, 0.1563861, -0.5772507), m, 1.4208646)
    scaled = minimum(maximum(multiply_add(series, m, exponent(x)) * y, -60), 60)
    whole = floor(scaled)
    part = scaled - whole
    series = multiply_add(multiply_add(part, 0.0780245, 0.2260672), part, 0.6959083)
    return times_power_of_two(multiply_add(series, part, 1), whole)


_OCTAVE = 2.0**23  # what a factor of 2 adds to the bits of a float32
_BITS_OF_ONE = (127 - 0.0573) * _OCTAVE  # shifted by the mean error of a straight line for log2


def crude_shift(factor: float, y: float) -> float:
    return (1 - y) * _BITS_OF_ONE + _OCTAVE * math.log2(factor)


@inline
def crude_power(x: Lanes, y: Any, shift: Any) -> Lanes:
    """`factor * x**y` in float32, to about `3 * (1 + y)` percent. It must not leave that range."""
    return number_as_bits(multiply_add(bits_as_number(x), y, shift))


@inline
def arccos(x: Lanes) -> Lanes:
    """To 7e-5 (Abramowitz and Stegun 4.4.45). Values beyond 1 count as 1."""
    size = minimum(maximum(x, 0 - x), 1)
    series = multiply_add(multiply_add(size, -0.0187293, 0.0742610), size, -0.2121144)
    acute = multiply_add(series, size, 1.5707288) * sqrt(1 - size)
    return if_less(x, 0, math.pi - acute, acute)


_EXP_SERIES = tuple(1 / math.factorial(order) for order in range(9, -1, -1))
_LOG_SERIES = tuple(2 / order for order in range(13, 0, -2))
_LN2, _ROOT2 = math.log(2), math.sqrt(2)


@inline
def _polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """By Horner's rule, from the highest order down."""
    series = multiply_add(x, coefficients[0], coefficients[1])
    for order in range(2, len(coefficients)):
        series = multiply_add(series, x, coefficients[order])
    return series


@inline
def exp(x: Lanes) -> Lanes:
    """To a relative 1e-11 in float64, for `x` up to 80. It stops falling at `exp(-80)`."""
    x = maximum(x, -80)
    whole = floor(multiply_add(x, 1 / _LN2, 0.5))
    part = multiply_add(whole, -_LN2, x)
    return times_power_of_two(_polynomial(part, _EXP_SERIES), whole)


@inline
def log(x: Lanes) -> Lanes:
    """To 1e-12 in float64, for positive `x`."""
    ratio = (mantissa(x) - _ROOT2) / (mantissa(x) + _ROOT2)
    series = _polynomial(ratio * ratio, _LOG_SERIES)
    return multiply_add(series, ratio, (exponent(x) + 0.5) * _LN2)


MOST_OCTAVES = 115  # of a power, so that thousands of them still add up in float32
_LOG2_SERIES = 0.01512694, -0.07815507, 0.19238113, -0.32461399, 0.47311261, -0.72051541, 1.44266404


@inline
def _vector_power(x: Lanes, y: float) -> Lanes:
    m = mantissa(x) - 1
    series = _polynomial(m, _LOG2_SERIES)
    return exp2(minimum(multiply_add(series, m, exponent(x)) * y, MOST_OCTAVES))


def power(x: Lanes, y: float) -> Lanes:
    """`x**y` for `x` of at least 0. In kernels it stops at `MOST_OCTAVES`, and is good to 1e-5."""
    return x**y


@overload(power, strict=False, jit_options={"forceinline": True})
def _compiled_power(x: Any, y: Any) -> Any:
    if isinstance(x, LanesType):
        return lambda x, y: _vector_power(x, y)
    return lambda x, y: min(x**y, 2.0**MOST_OCTAVES)
