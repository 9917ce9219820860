"""The similarity curves, and the forces that follow from them.

Each formula is written once, for scalars, `Lanes` and tensors. An offset points from the other row
to the moving one for a push, and the other way for a pull. A force is added to the `total` so far,
which lets a kernel multiply and add in one step.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from unbend.runtime.jit import inline, method_caller
from unbend.runtime.lanes.functions import crude_power, crude_shift, exp, log, rough_power
from unbend.runtime.lanes.ops import if_less, maximum, minimum, multiply_add, sqrt, squared_length
from unbend.runtime.lanes.vector import Lanes
from unbend.runtime.rules import number

SPREAD = number(1e-3, 1e3)

# The method's own constants, for a curve of unit spread.
_SOFTENING = 1e-3  # added to a squared distance, so that repulsion stays finite
_FORCE_LIMIT = 4.0  # along each axis, for one pair
_WIDE_SOFTENING = 0.02  # with this instead, the force peaks at about the limit along a diagonal
_TOUCHING = 1e-12  # the same for attraction; it only has to avoid 0 / 0

_GAUSS_NEWTON_STEPS = 40  # which converge for any `min_dist` up to the spread
_STEEPEST, _ORDINARY = 2.0, 1e3  # the most of `b`, and of `a` or its inverse at unit spread

pull_of, push_of = map(method_caller, ("pull", "push"))


@functools.lru_cache(maxsize=64)
def fit_ab(min_dist: float, spread: float) -> tuple[float, float]:
    """Fit the curve to one that is 1 up to `min_dist` and then decays at the rate `1 / spread`."""
    distances = np.linspace(0, 3, 300)[1:]
    wanted, logs = np.exp(-np.maximum(distances - min_dist / spread, 0)), 2 * np.log(distances)
    log_a, b = 0.0, 1.0
    for _ in range(_GAUSS_NEWTON_STEPS):
        shown = 1 / (1 + np.exp(log_a + b * logs))
        by_a, misses = shown * (shown - 1), wanted - shown
        by_b = by_a * logs
        aa, ab, bb = (by_a * by_a).sum(), (by_a * by_b).sum(), (by_b * by_b).sum()
        on_a, on_b, determinant = (by_a * misses).sum(), (by_b * misses).sum(), aa * bb - ab * ab
        log_a = log_a + (bb * on_a - ab * on_b) / determinant
        b = b + (aa * on_b - ab * on_a) / determinant
    # The last digits depend on the processor's `exp`.
    return float(f"{np.exp(log_a) / spread ** (2 * b):.8g}"), float(f"{b:.8g}")


class Curve(NamedTuple):
    """UMAP's smooth curve, `1 / (1 + a * d**(2 * b))`."""

    a: np.float32
    b: np.float32
    spread: np.float32
    touching: np.float32
    softening: np.float32
    limit: np.float32

    @classmethod
    def of(cls, a: float, b: float, spread: float) -> "Curve":
        spread = float(np.float32(spread))  # as a model file holds it
        guards = _TOUCHING * spread**2, _SOFTENING * spread**2, _FORCE_LIMIT / spread
        return cls(*(np.float32(value) for value in (a, b, spread, *guards)))

    def pull(self, offset: Lanes, weight: Lanes, total: Lanes) -> Lanes:
        squared = squared_length(offset, self.touching)
        per_offset = attraction(self, squared, rough_power(squared, self.b))
        return multiply_add(offset, per_offset * weight, total)

    def push(self, offset: Lanes, total: Lanes) -> Lanes:
        squared = squared_length(offset, self.softening)
        force = offset * repulsion(self, squared, rough_power(squared, self.b))
        return total + minimum(maximum(force, -self.limit), self.limit)


def umap_curve(min_dist: float = 0.1, spread: float = 1.0) -> Curve:
    """Return UMAP's similarity curve, for the terms of a layout.

    Parameters
    ----------
    min_dist, spread
        As in `unbend.UMAP`.
    """
    SPREAD.check("spread", spread)
    number(0, spread).check("min_dist", min_dist)
    return Curve.of(*fit_ab(float(min_dist), float(spread)), spread)


class QuickCurve(NamedTuple):
    """The same for a fit, where sampling blurs the forces far more than a crude power does."""

    b: np.float32
    shift: np.float32  # brings in the factor `a`
    spread: np.float32
    touching: np.float32
    softening: np.float32  # wide enough to do the work of a limit on the force

    def pull(self, offset: Lanes, weight: Lanes, total: Lanes) -> Lanes:
        squared = squared_length(offset, self.touching)
        scaled = crude_power(squared, self.b, self.shift)
        per_offset = weight * (self.b + self.b) * scaled / multiply_add(squared, scaled, squared)
        return multiply_add(offset, per_offset, total)

    def push(self, offset: Lanes, total: Lanes) -> Lanes:
        squared = squared_length(offset, self.softening)
        scaled = crude_power(squared, self.b, self.shift)
        per_offset = (self.b + self.b) / multiply_add(squared, scaled, squared)
        return multiply_add(offset, per_offset, total)


def quickened(curve: Curve) -> "Curve | QuickCurve":
    """A crude power has no guard against overflow, so it serves only ordinary curves."""
    a, b, spread = float(curve.a), float(curve.b), float(curve.spread)
    if b > _STEEPEST or not 1 / _ORDINARY < a * spread ** (2 * b) < _ORDINARY:
        return curve
    shift, softening = map(np.float32, (crude_shift(a, b), _WIDE_SOFTENING * spread**2))
    return QuickCurve(curve.b, shift, curve.spread, curve.touching, softening)


@inline
def attraction(curve: Curve, squared: Any, powered: Any) -> Any:
    """The pull of an edge per unit of offset. `powered` is `squared**b`."""
    scaled = curve.a * powered
    return (curve.b + curve.b) * scaled / (squared + squared * scaled)


@inline
def repulsion(curve: Curve, squared: Any, powered: Any) -> Any:
    """The push of a sampled pair per unit of offset."""
    return (curve.b + curve.b) / (squared + squared * curve.a * powered)


# The repulsion `-log(1 - f)` is infinite at `min_dist` and has no slope inside it. Below this gap
# it therefore continues along its tangent.
LEAST_GAP = 0.01


class ExactCurve(NamedTuple):
    """The unsmoothed curve, `f = exp(-max(0, d - min_dist))`."""

    min_dist: float
    spread: float = 1.0

    def pull(self, offset: Lanes, weight: Lanes, total: Lanes) -> Lanes:
        return multiply_add(edge_terms(self, offset)[1], weight, total)

    def push(self, offset: Lanes, total: Lanes) -> Lanes:
        return total + pair_terms(self, offset)[1]


@inline
def edge_terms(curve: ExactCurve, offset: Lanes) -> tuple[Lanes, Lanes]:
    """The loss `-log(f)` of an edge, and its pull."""
    distance = sqrt(squared_length(offset, _TOUCHING))
    slope = if_less(distance, curve.min_dist, 0.0, 1 / distance)
    return maximum(distance - curve.min_dist, 0.0), offset * slope


@inline
def pair_terms(curve: ExactCurve, offset: Lanes) -> tuple[Lanes, Lanes]:
    """The loss `-log(1 - f)` of a sampled pair, and its push."""
    distance = sqrt(squared_length(offset, _TOUCHING))
    gap = maximum(distance - curve.min_dist, LEAST_GAP)
    similarity = exp(0 - gap)
    per_offset = similarity / ((1 - similarity) * distance)
    tangent = per_offset * distance * (gap - (distance - curve.min_dist))
    return tangent - log(1 - similarity), offset * per_offset


class StudentCurve(NamedTuple):
    """t-SNE's curve, `1 / (1 + d**2)`. Its forces are half the slopes of the logarithms.

    Parameters
    ----------
    spread : float, default=1.0
        The length of a layout's steps, in its usual units.
    """

    spread: float = 1.0

    def pull(self, offset: Lanes, weight: Lanes, total: Lanes) -> Lanes:
        return multiply_add(offset, weight / squared_length(offset, 1.0), total)

    def push(self, offset: Lanes, total: Lanes) -> Lanes:
        squared = squared_length(offset, 0.0)
        return multiply_add(offset, 1 / ((squared + _SOFTENING) * (squared + 1)), total)


AnyCurve = Curve | QuickCurve | ExactCurve | StudentCurve
