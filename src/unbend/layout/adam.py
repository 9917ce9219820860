"""The default optimiser: all rows move together, by Adam, at a falling rate."""

from typing import Protocol

import numpy as np

from unbend.graph.tiles import Positions, Tiles
from unbend.layout.curve import AnyCurve
from unbend.layout.epoch import (
    MOMENTUM,
    SIZE_MEMORY,
    RowState,
    Schedule,
    move_alone,
    move_together,
    room_for_draw,
)
from unbend.layout.plan import FEWEST_EPOCHS
from unbend.layout.terms import Epoch, Objective
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.lanes.rounds import Tickets, run_rounds
from unbend.runtime.lanes.vector import WIDTH
from unbend.runtime.progress import Advance
from unbend.runtime.seeds import mix
from unbend.runtime.threads import Workers, block_rows

_FIRST_STEP = 2.0  # in units of the spread, at a learning rate of 1
_NEGATIVES_PER_RATE = 10  # rows sampled for each unit of `negative_sample_rate`
_PAIR_WORK = 25  # multiply-adds that one pair costs, for each component
# Beyond this many rows, repelling ones are slow to fetch, so more and more tiles share them.
_CACHED_ROWS, _EVERY_TILE = 150_000, 62
# Pairs times components: in a block of 20 microseconds, and between chances for Ctrl-C.
_BLOCK_PAIRS, _PAIRS_AT_ONCE = 100_000, 200_000_000


class Optimizer(Protocol):
    """The state of a layout between two epochs."""

    def run(self, epochs: range, workers: Workers, report: Advance) -> None: ...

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
    anchors = warming(1, anchor.warm_up) if anchor else warming(0, 0)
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
    for axis, column in enumerate(values.T):
        tiled[:, axis] = column.take(tiles.rows, mode="clip")
    return tiled


def _at_rest(tiles: Tiles, homes: Array, holds: Array) -> RowState:
    homes, sizes = _by_tile(homes, tiles), aligned(tiles.rows.shape, np.float32)
    holds = _by_tile(holds[:, None], tiles).reshape(sizes.shape)
    return RowState(aligned(homes.shape, np.float32), sizes, homes, holds, homes[:0])


class Adam:
    """Moves all points together, each epoch by the positions of the one before."""

    def __init__(
        self, tiles: Tiles, start: Array, objective: Objective, schedule: Schedule
    ) -> None:
        self._tiles, self._objective, self._schedule = objective.edges(tiles), objective, schedule
        self._positions, self._state = (
            Positions.of(start),
            _at_rest(tiles, objective.homes(start), objective.holds()),
        )

    def run(self, epochs: range, workers: Workers, report: Advance) -> None:
        if not self._objective.adjustments:
            return self._run(epochs, self._tiles, self._state, workers, report)
        count, curve = len(self._schedule.rates), self._objective.pull.curve
        for epoch in epochs:
            turn = Epoch(epoch, count, self._positions, curve, workers, self._tiles)
            state = self._state
            for adjust in self._objective.adjustments:
                adjust(turn)
            if turn.forces is not None:
                state = state._replace(further=_by_tile(turn.forces, turn.edges))
            if turn.framing is not None:
                state = state._replace(
                    homes=state.homes * turn.framing[0] + turn.framing[1][:, None]
                )
            self._run(range(epoch, epoch + 1), turn.edges, state, workers, report)

    def _run(
        self, epochs: range, tiles: Tiles, state: RowState, workers: Workers, report: Advance
    ) -> None:
        at, curves, done = self._positions, self._objective.curves, epochs.start
        pairs = WIDTH * (len(tiles.targets) + len(tiles.rows) * len(self._schedule.stretches))
        blocks = min(-(-pairs * len(at.depth) // _BLOCK_PAIRS), len(tiles.rows))
        at_once = max(1, workers.count * _PAIRS_AT_ONCE * blocks // (pairs * len(at.depth)))
        positions = (at.next, at.now) if done % 2 else (at.now, at.next)
        arguments = tiles, positions, curves, self._schedule, state, at.depth

        def move(tickets: Tickets) -> None:
            move_together(tickets, *arguments, room_for_draw(self._schedule, at.depth))

        for first in range(done * blocks, epochs.stop * blocks, at_once):
            end = min(first + at_once, epochs.stop * blocks)
            run_rounds(move, first, end, blocks, workers)
            report(end // blocks - first // blocks)
        if len(epochs) % 2:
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
    state = _at_rest(tiles, start, np.zeros(1))
    arguments = tiles, at.now, at.now, reference, (curve, curve), schedule, state, epochs, at.depth

    def move(lo: int, hi: int) -> None:
        move_alone(lo, hi, *arguments, room_for_draw(schedule, at.depth))

    workers.run(move, len(tiles.rows), block)
    return at.points()
