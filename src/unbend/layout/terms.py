"""The objective of a layout, as a list of terms."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, get_args

import numpy as np

from unbend.data.checks import as_map
from unbend.graph.tiles import Positions, Tiles
from unbend.layout.curve import AnyCurve
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers

_PINNING = 1e12  # the square of a stronger anchor's force could overflow


@dataclass
class Epoch:
    """What a term that follows the positions may read and change, before each step."""

    number: int
    count: int
    positions: Positions
    curve: AnyCurve  # of the pull
    workers: Workers
    edges: Tiles
    forces: Array | None = None  # on each row, beside those of the pull, the push and the anchor
    framing: tuple[Any, Array] | None = None  # a factor on the anchor's homes, and then a shift

    def add(self, forces: Array) -> None:
        self.forces = forces if self.forces is None else self.forces + forces


def _centre_and_size(points: Array) -> tuple[Array, float]:
    axes = points.T.astype(float, order="C")
    return axes.mean(axis=1), float(np.sqrt(axes.var(axis=1).sum()))


def _rescale_homes(own_centre: Array, own_size: float, epoch: Epoch) -> None:
    centre, size = _centre_and_size(epoch.positions.points())
    factor = size / (own_size or 1)
    epoch.framing = np.float32(factor), (centre - factor * own_centre).astype(np.float32)


class Term(Protocol):
    def add_to(self, objective: "Objective") -> None: ...


@dataclass(frozen=True)
class Pull:
    """Each edge draws its rows together, by its weight.

    Parameters
    ----------
    curve : the result of `umap_curve`, or a `StudentCurve`
    strength : float, default=1.0
    """

    curve: AnyCurve
    strength: float = 1.0

    def add_to(self, objective: "Objective") -> None:
        objective.pulls.append(self)


@dataclass(frozen=True)
class Push:
    """Rows drawn at random push each row away, in step with the weight of its edges.

    Parameters
    ----------
    curve : the result of `umap_curve`, or a `StudentCurve`
    strength : float, default=1.0
    sample_rate : int, default=5
        UMAP's `negative_sample_rate`.
    warm_up : float, default=0.0
        The share of the epochs over which the force grows from nothing.
    """

    curve: AnyCurve
    strength: float = 1.0
    sample_rate: int = 5
    warm_up: float = 0.0

    def add_to(self, objective: "Objective") -> None:
        objective.pushes.append(self)


@dataclass(frozen=True)
class Anchor:
    """A spring draws each row towards its home, in step with the weight of its edges.

    Parameters
    ----------
    homes : array of the shape of the start
    strength : float, or array of shape (len(graph),)
        Infinity pins a row to its home.
    warm_up : float, default=0.0
        As in `Push`.
    rescaled : bool, default=False
        Before each epoch, shift and scale the homes to the map's own centre and size, so that they
        hold only its shape. This needs the CPU.
    """

    homes: Array
    strength: Any
    warm_up: float = 0.0
    rescaled: bool = False

    def add_to(self, objective: "Objective") -> None:
        objective.anchors.append(self)
        if self.rescaled:
            frame = _centre_and_size(as_map(self.homes, "homes"))
            objective.adjustments.append(functools.partial(_rescale_homes, *frame))


@dataclass(frozen=True)
class Force:
    """Any force of your own, which is computed before each epoch.

    Parameters
    ----------
    function : callable
        It takes the positions, and returns the force on each row in the same shape. An edge of
        weight 1 pulls with about 1.
    """

    function: Callable[[Array], Any]

    def add_to(self, objective: "Objective") -> None:
        objective.adjustments.append(self._adjust)

    def _adjust(self, epoch: Epoch) -> None:
        points = epoch.positions.points()
        epoch.add(as_map(self.function(points), "The force", (len(points), points.shape[1])))


class Objective:
    """Terms, sorted. One pull, one push and one anchor are fused into the kernel of an epoch."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.pulls: list[Pull] = []
        self.pushes: list[Push] = []
        self.anchors: list[Anchor] = []
        self.adjustments: list[Callable[[Epoch], None]] = []
        for term in terms:
            term.add_to(self)
        if len(self.pulls) != 1 or len(self.pushes) > 1 or len(self.anchors) > 1:
            raise ValueError("A layout takes one Pull, and at most one Push and one Anchor.")
        self.pull, self.anchor = self.pulls[0], next(iter(self.anchors), None)
        self.push = next(iter(self.pushes), Push(self.pull.curve, 0.0, 0))
        self.curves = self.pull.curve, self.push.curve
        if not {type(curve) for curve in self.curves} <= set(get_args(AnyCurve)):
            raise ValueError("Use umap_curve or StudentCurve. For another law, add a Force.")

    def edges(self, tiles: Tiles) -> Tiles:
        """Return the edges at the pull's strength."""
        factor = np.float32(self.pull.strength)
        return tiles if factor == 1 else tiles._replace(weights=tiles.weights * factor)

    def homes(self, start: Array) -> Array:
        return start if self.anchor is None else np.asarray(self.anchor.homes, np.float32)

    def holds(self) -> Array:
        """Return the anchor's strength for each row, or one for all. -1 stands for infinity."""
        strengths = np.ravel(np.float32(0 if self.anchor is None else self.anchor.strength))
        if not (strengths >= 0).all():
            raise ValueError("An anchor's strength must be at least 0.")
        return np.where(strengths < _PINNING, strengths, np.float32(-1))
