"""Lets clusters gather on coarser graphs first.

A start can lay one cluster across another. In an epoch a row only meets its neighbours, so the two
parts would stay apart, and be drawn as two clusters. Groups of rows cross that way in a few steps,
at a fraction of the cost, and nothing is in their way while repulsion grows from nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unbend.graph.coarse import coarsened
from unbend.graph.edges import Graph
from unbend.graph.tiles import Tiles, smooth, tile
from unbend.layout.adam import Settings
from unbend.runtime.jit import Array
from unbend.runtime.keys import new_key
from unbend.runtime.progress import Advance, no_progress
from unbend.runtime.threads import Workers

_EPOCHS, _WARM_UP = 180, 0.8
_SPARED = 0.7  # of those epochs, where a coarser level has done the gathering
_REPULSION, _RATE = 1.5, 1.3  # a group is stiffer than its rows, and has further to go
_SAMPLE_RATE = 2  # of repelling rows; for the broad shape, a few strong ones do
_TETHER = 5.0  # times that of the rows: it leads the gathered clusters back as they spread out
# A level fades in between these numbers of rows below it, so that no size makes the map jump. A
# small map gathers by itself, and its groups would straddle folds. Groups of groups cost some of
# the start's broad shape, which only a large map repays.
_FIRST_LEVEL, _FURTHER_LEVELS = (300, 5000), (5000, 1_000_000)
_LEAST_UNORDERED = 100  # a random start has no shape to lose, and is coarsened down to this
_SMOOTHING_PASSES, _JITTER = 4, 0.01  # part the rows of a group again
Optimize = Callable[[Tiles, Array, Array, Settings, np.uint64, Advance], Array]


@dataclass(frozen=True)
class Gathering:
    settings: Settings  # of the rows themselves
    unordered: bool  # whether the start is random
    optimize: Optimize
    rng: np.random.Generator
    workers: Workers

    def _share(self, n: int, first: bool) -> float:
        """Return how far the level above so many rows has faded in."""
        if self.unordered:
            return float(n > _LEAST_UNORDERED)
        return float(
            np.interp(np.log(n), np.log(_FIRST_LEVEL if first else _FURTHER_LEVELS), (0, 1))
        )

    def __call__(self, graph: Graph, tiles: Tiles, start: Array, first: bool = True) -> Array:
        """Return a better start."""
        if not (share := self._share(len(graph), first)):
            return start
        groups, coarse = coarsened(graph, self.workers)
        if not 1 < len(coarse) < len(graph):
            return start
        sizes, coarse_tiles, settings = (
            np.bincount(groups),
            tile(coarse, self.workers),
            self.settings,
        )
        sums = np.column_stack([np.bincount(groups, axis) for axis in start.T])
        points = centres = (sums / sizes[:, None]).astype(np.float32)
        if len(coarse) < len(graph) / 2:
            points = self(coarse, coarse_tiles, centres, first=False)
        gentle = replace(
            settings,
            n_epochs=round(_EPOCHS * (1 - _SPARED * self._share(len(coarse), first=False))),
            learning_rate=settings.learning_rate * share * _RATE,
            repulsion_strength=settings.repulsion_strength
            * _REPULSION
            * settings.negative_sample_rate
            / _SAMPLE_RATE,
            negative_sample_rate=_SAMPLE_RATE,
            warm_up=_WARM_UP,
            tether=settings.tether * _TETHER,
        )
        points = self.optimize(
            coarse_tiles, points, centres, gentle, new_key(self.rng), no_progress
        )

        kept = np.float32(1 - share)  # of the start's order within each group
        points = smooth(tiles, (points - kept * centres)[groups], _SMOOTHING_PASSES, self.workers)
        jitter = self.rng.standard_normal(start.shape, np.float32)
        return points + kept * start + np.float32(_JITTER * settings.curve.spread) * jitter
