"""The default optimiser: all rows move together, by Adam, at a falling rate."""

import functools
from dataclasses import dataclass
from typing import cast

import numpy as np

from unbend.graph.tiles import Positions, Tiles
from unbend.layout.curve import AnyCurve, Curve
from unbend.layout.density import Density
from unbend.layout.epoch import MOMENTUM, SIZE_MEMORY, Adam, Schedule, move_tiles
from unbend.runtime.jit import Array
from unbend.runtime.keys import mix
from unbend.runtime.lanes import WIDTH
from unbend.runtime.lanes_memory import aligned
from unbend.runtime.progress import Advance
from unbend.runtime.threads import Workers, block_rows

_FIRST_STEP = 2.0  # in units of the spread, at a learning rate of 1
_NEGATIVES_PER_RATE = 10  # rows sampled for each unit of `negative_sample_rate`
_PAIR_WORK = 25  # multiply-adds that one pair costs, for each component
# Beyond this many rows, repelling ones are slow to fetch, so more and more tiles share them.
_CACHED_ROWS, _EVERY_TILE = 150_000, 62
_BLOCK_TILES = 128, 2048  # a smaller block does not repay waking a thread

# Small inputs get more epochs because they can afford them: the count falls from the first
# figure to the last as a power of the rows.
_MOST_EPOCHS, _FEWEST_EPOCHS, _LARGE_INPUT, _EPOCH_POWER = 400, 130, 70_000, 0.3
_GATHERED = (2000, 70_000), (290, 72)  # the same, for rows whose clusters have already gathered


def default_epochs(n: int) -> int:
    epochs = _FEWEST_EPOCHS * (_LARGE_INPUT / n) ** _EPOCH_POWER
    return int(np.clip(epochs, _FEWEST_EPOCHS, _MOST_EPOCHS))


def gathered_epochs(n: int) -> int:
    return round(np.interp(np.log(n), np.log(_GATHERED[0]), _GATHERED[1]))


@dataclass(frozen=True)
class Settings:
    """What both optimisers need to know."""

    curve: AnyCurve
    n_epochs: int
    learning_rate: float
    repulsion_strength: float
    negative_sample_rate: int
    warm_up: float = 0.0  # the share of the epochs over which repulsion and the tether grow
    tether: float = 0.0  # a spring from each row to its home, for a curve of unit spread


@functools.lru_cache(maxsize=16)
def schedule_of(settings: Settings, n_reference: int, key: np.uint64, placing: bool) -> Schedule:
    n_epochs, done = settings.n_epochs, np.arange(1, settings.n_epochs + 1)
    count = max(1, min(_NEGATIVES_PER_RATE * settings.negative_sample_rate, n_reference))
    strength = settings.repulsion_strength * settings.negative_sample_rate / count
    warmth = np.minimum(done / max(settings.warm_up * n_epochs, 1), 1) ** 2
    strengths, tethers = strength * warmth, settings.tether / settings.curve.spread**2 * warmth
    # In a long run, steps as large as a short run's would let whole clusters drift.
    first_step = _FIRST_STEP * (_FEWEST_EPOCHS / max(n_epochs, _FEWEST_EPOCHS)) ** 0.5
    rates = first_step * settings.learning_rate * settings.curve.spread
    rates = rates * (1 - (done - 1) / max(n_epochs, 1)) ** 2
    rates = rates * np.sqrt(1 - SIZE_MEMORY**done) / (1 - MOMENTUM**done)  # Adam's bias correction
    bounds = np.arange(count + 1) * n_reference // count
    keys = (mix(key, np.arange(count + n_epochs)) >> np.uint64(33)).astype(np.int64) | 1
    stretches = np.column_stack([bounds[:-1], np.diff(bounds), keys[:count]])
    rates, strengths, tethers = (part.astype(np.float32) for part in (rates, strengths, tethers))
    sharing = _EVERY_TILE if placing else (n_reference // _CACHED_ROWS).bit_length()
    return Schedule(stretches, rates, strengths, keys[count:], sharing, tethers)


def _at_rest(tiles: Tiles, homes: Array) -> Adam:
    shape = len(tiles.rows), homes.shape[1], WIDTH
    state = Adam(*(aligned(part, np.float32) for part in (shape, tiles.rows.shape, shape)))
    state.homes[:] = homes.take(tiles.rows, 0, mode="clip").swapaxes(1, 2)
    return state


def optimize(
    tiles: Tiles,
    start: Array,
    homes: Array,
    settings: Settings,
    key: np.uint64,
    workers: Workers,
    advance: Advance,
    density: Density | None = None,
) -> Array:
    """Move all points together, each epoch by the positions of the one before."""
    positions, n_tiles = Positions.of(start), len(tiles.rows)
    state = (
        settings.curve,
        schedule_of(settings, len(start), key, False),
        _at_rest(tiles, homes),
    )
    block = int(np.clip(-(-n_tiles // (4 * workers.count)), *_BLOCK_TILES))
    for epoch in range(settings.n_epochs):
        edges = tiles
        if density and epoch >= (1 - density.share) * settings.n_epochs:
            edges = density.tiles(tiles, positions, cast(Curve, settings.curve), workers)
        arrays = edges, positions.now, positions.next, positions.now
        workers.run(
            move_tiles, n_tiles, block, *arrays, *state, (epoch, epoch + 1), positions.depth
        )
        positions.swap()
        advance(1)
    return positions.points()


def settle(
    tiles: Tiles,
    start: Array,
    reference: Array,
    settings: Settings,
    key: np.uint64,
    workers: Workers,
) -> Array:
    """Move each point alone among the fixed, padded `reference`."""
    positions, schedule = Positions.of(start), schedule_of(settings, len(reference) - 1, key, True)
    arrays = tiles, positions.now, positions.now, reference
    state = settings.curve, schedule, _at_rest(tiles, start)
    pairs = settings.n_epochs * (tiles.starts[1] + len(schedule.stretches))
    block = block_rows(pairs * _PAIR_WORK * start.shape[1], most=1024) // WIDTH
    epochs = 0, settings.n_epochs
    workers.run(move_tiles, len(tiles.rows), block, *arrays, *state, epochs, positions.depth)
    return positions.points()
