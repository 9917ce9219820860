"""UMAP's similarity curve `1 / (1 + a d**(2b))`, and the forces that follow from it.

The forces are plain arithmetic, so they serve scalars and `Lanes` alike.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import curve_fit

from unbend.runtime.jit import inline

# The method's own constants, for a curve of unit spread.
_SOFTENING = 1e-3  # added to a squared distance, so that repulsion stays finite
_FORCE_LIMIT = 4.0  # along each axis, for one pair
_TOUCHING = 1e-12  # the same for attraction; it only has to avoid 0 / 0


@functools.lru_cache(maxsize=64)
def fit_ab(min_dist: float, spread: float) -> tuple[float, float]:
    """Fit the curve to one that is 1 up to `min_dist` and then decays at the rate `1 / spread`."""
    distances = np.linspace(0, 3, 300)
    wanted = np.exp(-np.maximum(distances - min_dist / spread, 0))
    (a, b), _ = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), distances, wanted)
    return float(a / spread ** (2 * b)), float(b)


class Curve(NamedTuple):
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


@inline
def attraction(curve: Curve, squared: Any, powered: Any) -> Any:
    """The pull of an edge per unit of offset. `powered` is `squared**b`."""
    scaled = curve.a * powered
    return (curve.b + curve.b) * scaled / (squared + squared * scaled)


@inline
def repulsion(curve: Curve, squared: Any, powered: Any) -> Any:
    """The push of a sampled pair per unit of offset."""
    return (curve.b + curve.b) / (squared + squared * curve.a * powered)
