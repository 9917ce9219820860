"""The default optimiser: all rows move together, by Adam, at a falling rate."""

from dataclasses import dataclass

import numpy as np

from unbend.graph.tiles import Positions, Tiles
from unbend.layout.curve import Curve
from unbend.layout.epoch import MOMENTUM, SIZE_MEMORY, Adam, Negatives, move_tiles
from unbend.runtime.jit import Array
from unbend.runtime.keys import mix
from unbend.runtime.lanes import WIDTH
from unbend.runtime.lanes_memory import aligned
from unbend.runtime.progress import Advance
from unbend.runtime.threads import Workers

_FIRST_STEP = 2.0  # in units of the spread, at a learning rate of 1
_NEGATIVES_PER_RATE = 10  # rows sampled for each unit of `negative_sample_rate`
_BLOCK_TILES = 128, 2048  # a smaller block does not repay waking a thread

# Small inputs get more epochs because they can afford them: the count falls from the first
# figure to the last as a power of the rows.
_MOST_EPOCHS, _FEWEST_EPOCHS, _LARGE_INPUT, _EPOCH_POWER = 400, 130, 70_000, 0.3


def default_epochs(n: int) -> int:
    epochs = _FEWEST_EPOCHS * (_LARGE_INPUT / n) ** _EPOCH_POWER
    return int(np.clip(epochs, _FEWEST_EPOCHS, _MOST_EPOCHS))


@dataclass(frozen=True)
class Settings:
    """What both optimisers need to know."""

    curve: Curve
    n_epochs: int
    learning_rate: float
    repulsion_strength: float
    negative_sample_rate: int
    warm_up: float = 0.0  # the share of the epochs over which repulsion grows to its full strength


def optimize(
    tiles: Tiles,
    start: Array,
    settings: Settings,
    key: np.uint64,
    workers: Workers,
    advance: Advance,
    reference: Array | None = None,
) -> Array:
    """Move points from `start`: among themselves, or each alone against a padded `reference`."""
    positions, n_tiles = Positions.of(start), len(tiles.rows)
    n_reference = len(start) if reference is None else len(reference) - 1
    count = min(_NEGATIVES_PER_RATE * settings.negative_sample_rate, n_reference)
    bounds = np.arange(count + 1) * n_reference // max(count, 1)
    strength = settings.repulsion_strength * settings.negative_sample_rate / max(count, 1)
    adam = Adam(
        aligned((n_tiles, start.shape[1], WIDTH), np.float32), aligned((n_tiles, WIDTH), np.float32)
    )
    done = np.arange(1, settings.n_epochs + 1)
    # In a long run, steps as large as a short run's would let whole clusters drift.
    first_step = _FIRST_STEP * (_FEWEST_EPOCHS / max(settings.n_epochs, _FEWEST_EPOCHS)) ** 0.5
    rates = first_step * settings.learning_rate * settings.curve.spread
    rates = rates * (1 - (done - 1) / max(settings.n_epochs, 1)) ** 2
    rates = rates * np.sqrt(1 - SIZE_MEMORY**done) / (1 - MOMENTUM**done)  # Adam's bias correction
    block = int(np.clip(-(-n_tiles // (4 * workers.count)), *_BLOCK_TILES))
    strengths = strength * np.minimum(done / max(settings.warm_up * settings.n_epochs, 1), 1)
    schedule = rates.astype(np.float32), strengths.astype(np.float32), mix(key, done)
    for rate, strength, epoch_key in zip(*schedule, strict=True):
        negatives = Negatives(bounds, strength, epoch_key, int(reference is None))
        arrays = positions.now, positions.next, positions.now if reference is None else reference
        step = settings.curve, negatives, adam, rate, positions.depth
        workers.run(move_tiles, n_tiles, block, tiles, *arrays, *step)
        positions.swap()
        advance(1)
    return positions.points()
