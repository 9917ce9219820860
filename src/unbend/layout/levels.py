"""Untangles a large map on coarser graphs first.

In an epoch a row only meets its neighbours, so a cluster of many thousands hardly moves as a whole.
Among groups of rows it does, at a fraction of the cost.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unbend.graph.coarse import coarsened
from unbend.graph.edges import Graph
from unbend.graph.tiles import Tiles, smooth, tile
from unbend.layout.adam import Settings
from unbend.runtime.jit import Array
from unbend.runtime.keys import new_key
from unbend.runtime.progress import Advance, no_progress
from unbend.runtime.threads import Workers

LEAST_ROWS = 60_000  # a smaller map untangles by itself
LEAST_UNORDERED, _UNORDERED_EPOCHS = 300, 400  # the same from a random start; its coarsest level
FINE_SHARE = 0.55  # of the usual epochs, which is all that the rows themselves then need
_MOST_ROWS = 100_000  # on the coarsest level
# Epochs on a coarse level: the larger the graph, the more tangles it starts with.
_ROWS, _EPOCHS = (LEAST_ROWS, 1_000_000), (65, 160)
_REPULSION, _RATE = 2.5, (1.0, 2.0)  # groups are stiffer than their rows, and have further to go
_SMOOTHING_PASSES, _JITTER = 2, 0.01  # part the rows of a group again
Optimize = Callable[[Tiles, Array, Settings, np.uint64, Advance], Array]


def untangled(
    graph: Graph,
    tiles: Tiles,
    start: Array,
    settings: Settings,
    optimize: Optimize,
    rng: np.random.Generator,
    workers: Workers,
    unordered: bool = False,
) -> Array:
    """Return a better start. An `unordered` one is coarsened until noise cannot tangle it."""
    groups, coarse = coarsened(graph, workers)
    if not 1 < len(coarse) < len(graph) / 2:
        return start
    sizes, coarse_tiles = np.bincount(groups), tile(coarse, workers)
    points = np.column_stack([np.bincount(groups, axis) / sizes for axis in start.T])
    n_epochs, rate = (
        float(np.interp(np.log(len(graph)), np.log(_ROWS), ends)) for ends in (_EPOCHS, _RATE)
    )
    if len(coarse) > (LEAST_UNORDERED if unordered else _MOST_ROWS):
        points = untangled(
            coarse, coarse_tiles, points, settings, optimize, rng, workers, unordered
        )
        n_epochs, rate, settings = _EPOCHS[0], _RATE[0], replace(settings, warm_up=0.0)
    elif unordered:
        n_epochs, rate = _UNORDERED_EPOCHS, _RATE[1]
    rough = replace(
        settings,
        n_epochs=int(n_epochs),
        learning_rate=settings.learning_rate * rate,
        repulsion_strength=settings.repulsion_strength * _REPULSION,
    )
    points = optimize(coarse_tiles, points.astype(np.float32), rough, new_key(rng), no_progress)
    points = smooth(tiles, points[groups], _SMOOTHING_PASSES, workers)
    points += np.float32(_JITTER * settings.curve.spread) * rng.standard_normal(
        points.shape, np.float32
    )
    return points
