"""Functions of float32 `Lanes` from their bits and short polynomials: no library call."""

import math
from typing import Any

from unbend.runtime.jit import inline
from unbend.runtime.lanes import (
    Lanes,
    exponent,
    floor,
    if_less,
    mantissa,
    maximum,
    minimum,
    multiply_add,
    sqrt,
    times_power_of_two,
)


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
    log = minimum(maximum(multiply_add(series, m, exponent(x)) * y, -60), 60)
    whole = floor(log)
    part = log - whole
    series = multiply_add(multiply_add(part, 0.0780245, 0.2260672), part, 0.6959083)
    return times_power_of_two(multiply_add(series, part, 1), whole)


@inline
def arccos(x: Lanes) -> Lanes:
    """To 7e-5 (Abramowitz and Stegun 4.4.45). Values beyond 1 count as 1."""
    size = minimum(maximum(x, 0 - x), 1)
    series = multiply_add(multiply_add(size, -0.0187293, 0.0742610), size, -0.2121144)
    acute = multiply_add(series, size, 1.5707288) * sqrt(1 - size)
    return if_less(x, 0, math.pi - acute, acute)
