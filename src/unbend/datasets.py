"""Curved shapes whose true flat coordinates are known."""

from typing import Any

import numpy as np

from unbend.runtime.arrays import Array
from unbend.runtime.seeds import generator


def _spiral_length(angle: Array) -> Array:
    """The arc length from the centre of the spiral whose radius equals its angle."""
    return (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2


def _roll(angle: Array, radius: Array, height: Array) -> Array:
    return np.column_stack([radius * np.cos(angle), height, radius * np.sin(angle)])


def swiss_roll(n: int = 2000, noise: float = 0.0, random_state: Any = 0) -> tuple[Array, Array]:
    """A sheet rolled up one and a half times, of the same shape as scikit-learn's.

    Parameters
    ----------
    n : int, default=2000
    noise : float, default=0.0
        The standard deviation of Gaussian noise on each coordinate. The turns are 6.3 apart.
    random_state : int, RandomState, Generator or None, default=0

    Returns
    -------
    X : array of shape (n, 3)
    sheet : array of shape (n, 2)
        The distance along the spiral, and the height.
    """
    rng = generator(random_state)
    angle, height = rng.uniform(1.5 * np.pi, 4.5 * np.pi, n), rng.uniform(0, 21, n)
    X = _roll(angle, angle, height) + rng.normal(0, noise, (n, 3))
    return X, np.column_stack([_spiral_length(angle), height])


def thick_roll(n: int = 10_000, random_state: Any = 0) -> tuple[Array, Array]:
    """A sheet of thickness 1, rolled up three times and turned at random into 7 dimensions.

    Parameters
    ----------
    n : int, default=10000
        With fewer than about 5,000 points, 15 neighbours reach across the gap between turns.
    random_state : int, RandomState, Generator or None, default=0

    Returns
    -------
    X : array of shape (n, 7)
    sheet : array of shape (n, 2)
        The distance along the middle of the spiral, and the height.
    """
    rng = generator(random_state)
    angle, height = rng.uniform(0, 6 * np.pi, n), rng.uniform(0, 50, n)
    turn = np.linalg.qr(rng.standard_normal((7, 7)))[0][:3]
    X = _roll(angle, angle + rng.random(n), height) @ turn
    return X, np.column_stack([_spiral_length(angle + 0.5), height])


def s_curve(n: int = 800, noise: float = 0.0, random_state: Any = 0) -> tuple[Array, Array]:
    """A sheet bent into an S, of the same shape as scikit-learn's.

    Parameters
    ----------
    n : int, default=800
    noise : float, default=0.0
        The standard deviation of Gaussian noise on each coordinate. The bends have radius 1.
    random_state : int, RandomState, Generator or None, default=0

    Returns
    -------
    X : array of shape (n, 3)
    sheet : array of shape (n, 2)
        The distance along the S, and across it.
    """
    rng = generator(random_state)
    along, across = rng.uniform(-1.5 * np.pi, 1.5 * np.pi, n), rng.uniform(0, 2, n)
    X = np.column_stack([np.sin(along), across, np.sign(along) * (np.cos(along) - 1)])
    return X + rng.normal(0, noise, (n, 3)), np.column_stack([along, across])


def branching_tree(
    n: int = 3000, noise: float = 0.01, random_state: Any = 0
) -> tuple[Array, Array]:
    """A trunk that forks twice, like a cell lineage. Each of its 7 branches has its own dimension.

    Parameters
    ----------
    n : int, default=3000
    noise : float, default=0.01
        The standard deviation of Gaussian noise on each coordinate. Branches have length 1.
    random_state : int, RandomState, Generator or None, default=0

    Returns
    -------
    X : array of shape (n, 7)
    sheet : array of shape (n, 2)
        The tree drawn flat, with the same branch lengths. The trunk starts at the origin.
    """
    rng = generator(random_state)
    branch, travelled = rng.integers(7, size=n), np.zeros((n, 7))
    travelled[np.arange(n), branch] = rng.random(n)
    while len(climbing := np.flatnonzero(branch)):
        branch[climbing] = (branch[climbing] - 1) // 2  # its parent
        travelled[climbing, branch[climbing]] = 1
    headings = np.radians([0, 50, -50, 85, 15, -15, -85])
    sheet = travelled @ np.column_stack([np.cos(headings), np.sin(headings)])
    return travelled + rng.normal(0, noise, (n, 7)), sheet
