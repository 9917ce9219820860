"""The default optimiser: all rows move together, by Adam, at a falling rate."""

from typing import Protocol

import numpy as np

from unbend.graph.tiles import Positions, Tiles
from unbend.layout.curve import AnyCurve
from unbend.layout.epoch import MOMENTUM, SIZE_MEMORY, RowState, Schedule, move_tiles
from unbend.layout.plan import FEWEST_EPOCHS
from unbend.layout.terms import Epoch, Objective
from unbend.runtime.jit import Array
from unbend.runtime.lanes.memory import aligned
from unbend.runtime.lanes.vector import WIDTH
from unbend.runtime.seeds import mix
from unbend.runtime.threads import Workers, block_rows

_FIRST_STEP = 2.0  # in units of the spread, at a learning rate of 1
_NEGATIVES_PER_RATE = 10  # rows sampled for each unit of `negative_sample_rate`
_PAIR_WORK = 25  # multiply-adds that one pair costs, for each component
# Beyond this many rows, repelling ones are slow to fetch, so more and more tiles share them.
_CACHED_ROWS, _EVERY_TILE = 150_000, 62
_FEWEST_TILES, _MOST_TILES = 128, 2048  # in a block; fewer do not repay waking a thread


class Optimizer(Protocol):
    """The state of a layout between two epochs."""

    def step(self, epoch: int, workers: Workers) -> None: ...

    def points(self) -> Array: ...


def schedule_of(
    objective: Objective, n_epochs: int, learning_rate: float, n: int, key: np.uint64, placing: bool
) -> Schedule:
    """Plan the epochs of a layout in which `n` rows repel."""
    push, anchor, done = objective.push, objective.anchor, np.arange(1, n_epochs + 1)

    def warming(strength: float, share: float) -> Array:
        return (strength * np.minimum(done / max(share * n_epochs, 1), 1) ** 2).astype(np.float32)

    count = max(1, min(_NEGATIVES_PER_RATE * push.sample_rate, n))
    strengths = warming(push.strength * push.sample_rate / count, push.warm_up)
    anchors = warming(anchor.strength, anchor.warm_up) if anchor else warming(0, 0)
    # In a long run, steps as large as a short run's would let whole clusters drift.
    first_step = _FIRST_STEP * (FEWEST_EPOCHS / max(n_epochs, FEWEST_EPOCHS)) ** 0.5
    rates = first_step * learning_rate * objective.pull.curve.spread
    rates = rates * (1 - (done - 1) / max(n_epochs, 1)) ** 2
    rates = rates * np.sqrt(1 - SIZE_MEMORY**done) / (1 - MOMENTUM**done)  # Adam's bias correction
    bounds = np.arange(count + 1) * n // count
    keys = (mix(key, np.arange(count + n_epochs)) >> np.uint64(33)).astype(np.int64) | 1
    stretches = np.column_stack([bounds[:-1], np.diff(bounds), keys[:count]])
    sharing = _EVERY_TILE if placing else (n // _CACHED_ROWS).bit_length()
    return Schedule(stretches, rates.astype(np.float32), strengths, keys[count:], sharing, anchors)


def _by_tile(values: Array, tiles: Tiles) -> Array:
    tiled = aligned((len(tiles.rows), values.shape[1], WIDTH), np.float32)
    tiled[:] = values.take(tiles.rows, 0, mode="clip").swapaxes(1, 2)
    return tiled


def _at_rest(tiles: Tiles, homes: Array) -> RowState:
    homes, sizes = _by_tile(homes, tiles), aligned(tiles.rows.shape, np.float32)
    return RowState(aligned(homes.shape, np.float32), sizes, homes, homes[:0])


class Adam:
    """Moves all points together, each epoch by the positions of the one before."""

    def __init__(
        self, tiles: Tiles, start: Array, objective: Objective, schedule: Schedule
    ) -> None:
        self._tiles, self._objective, self._schedule = objective.edges(tiles), objective, schedule
        self._positions, self._state = Positions.of(start), _at_rest(tiles, objective.homes(start))

    def step(self, epoch: int, workers: Workers) -> None:
        tiles, at, state, curves = self._tiles, self._positions, self._state, self._objective.curves
        if self._objective.adjustments:
            turn = Epoch(epoch, len(self._schedule.rates), at, curves[0], workers, tiles)
            for adjust in self._objective.adjustments:
                adjust(turn)
            tiles = turn.edges
            if turn.forces is not None:
                state = state._replace(further=_by_tile(turn.forces, tiles))
        block = min(max(-(-len(tiles.rows) // (4 * workers.count)), _FEWEST_TILES), _MOST_TILES)
        arguments = at.now, at.next, at.now, curves, self._schedule, state, (epoch, epoch + 1)
        workers.run(move_tiles, len(tiles.rows), block, tiles, *arguments, at.depth)
        at.swap()

    def points(self) -> Array:
        return self._positions.points()


def settle(
    tiles: Tiles,
    start: Array,
    reference: Array,
    curve: AnyCurve,
    schedule: Schedule,
    workers: Workers,
) -> Array:
    """Move each point alone among the fixed, padded `reference`."""
    at, epochs = Positions.of(start), (0, len(schedule.rates))
    pairs = epochs[1] * (tiles.starts[1] + len(schedule.stretches))
    block = block_rows(pairs * _PAIR_WORK * start.shape[1], most=1024) // WIDTH
    arguments = at.now, at.now, reference, (curve, curve), schedule, _at_rest(tiles, start), epochs
    workers.run(move_tiles, len(tiles.rows), block, tiles, *arguments, at.depth)
    return at.points()
