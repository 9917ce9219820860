"""One epoch of the layout: the forces on each row, and its step.

A row reads fixed positions and writes only itself, so tiles run on any thread in any order.
"""

from typing import Any, NamedTuple

import numpy as np

from unbend.graph.tiles import Tiles
from unbend.layout.curve import AnyCurve, pull_of, push_of
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.memory import (
    PREFETCHED,
    broadcast_row,
    copy_row,
    gather,
    load,
    padded_columns,
    prefetch,
    prefetch_rows,
    scatter,
    store,
)
from unbend.runtime.lanes.ops import if_less, multiply_add, sqrt, squared_length
from unbend.runtime.lanes.rounds import Tickets, hand_in, take
from unbend.runtime.lanes.vector import ONE, WIDTH, Depth, Lanes, at_most, full

# Adam's two memories. They are short because the forces on a row change as its neighbours move.
MOMENTUM, SIZE_MEMORY = 0.7, 0.8
_AT_REST = 1e-12  # keeps the step of a row without any force at 0
_AHEAD = 40  # edges of a large graph come from memory, and are asked for this early
_CACHED_VALUES = 300_000  # of positions, which about fill a second-level cache
_WORD = 2**32 - 1


class Schedule(NamedTuple):
    """The settings of each epoch. One row of each stretch of the reference repels in an epoch."""

    stretches: Array  # a row each: the first row, the length, and a 31-bit key
    rates: Array
    strengths: Array  # of one repelling row, per unit of the moving row's degree
    keys: Array  # of 31 bits
    sharing: int  # runs of `2**sharing` tiles have the same draw
    anchors: Array  # the pull of a row's home, per unit of its degree and of the offset


class RowState(NamedTuple):
    """Each row's mean force and squared size so far, its home and any further force, by tile."""

    means: Array
    sizes: Array
    homes: Array
    holds: Array  # each row's factor on the anchor; a negative one pins it to its home
    further: Array  # empty if there is none


@inline
def repelling_row(first: Any, length: Any, stretch_key: Any, epoch_key: Any, tile: Any) -> Any:
    """Draw a row of a stretch by multiplicative hashing, which never overflows 64 signed bits."""
    salt = (stretch_key * epoch_key >> 16) & _WORD
    return first + ((salt * (2 * tile + 1) & _WORD) * length >> 32)


@inline
def adam_step(
    force: Lanes, mean: Lanes, size: Lanes, rate: Any, n_components: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Return a row's step, and its new running mean force and mean squared size."""
    mean = multiply_add(mean, MOMENTUM, force * (1 - MOMENTUM))
    squared = squared_length(force, 0.0)
    size = multiply_add(size, SIZE_MEMORY, squared * ((1 - SIZE_MEMORY) / n_components))
    return mean * (rate / (sqrt(size) + _AT_REST)), mean, size


@inline
def _pull(tiles: Tiles, tile: int, here: Lanes, reference: Array, curve: AnyCurve) -> Lanes:
    force = full(np.float32(0), here)
    for slot in range(tiles.starts[tile], tiles.starts[tile + 1]):
        prefetch(tiles.targets, slot + _AHEAD)
        prefetch(tiles.weights, slot + _AHEAD)
        offset = gather(reference, tiles.targets, slot, here) - here
        force = pull_of(curve, offset, load(tiles.weights, slot, ONE), force)
    return force


def room_for_draw(schedule: Schedule, depth: Depth) -> Array:
    """Return one thread's scratch for the repelling rows."""
    return np.empty((len(schedule.stretches), padded_columns(len(depth))), np.float32)


@inline
def _draw(
    stretches: Array, key: int, draw: int, reference: Array, drawn: Array, depth: Depth
) -> None:
    """Copy the repelling rows first: the push would stall if it had to wait for each."""
    for i in range(len(stretches)):
        row = repelling_row(stretches[i, 0], stretches[i, 1], stretches[i, 2], key, draw)
        copy_row(reference, row, drawn, i, depth)


@inline
def _push(
    drawn: Array,
    here: Lanes,
    curve: AnyCurve,
    reference: Array,
    targets: Array,
    slots: tuple[int, int],
) -> Lanes:
    """It only computes, so memory can meanwhile bring the rows that some slots will pull to."""
    force, edge, end = full(np.float32(0), here), slots[0] * WIDTH, slots[1] * WIDTH
    for i in range(len(drawn)):
        force = push_of(curve, here - broadcast_row(drawn, i, here), force)
        if edge < end:
            prefetch_rows(reference, targets, (0, edge), here)
            edge += PREFETCHED
    return force


@inline
def _move_tiles(
    lo: int,
    hi: int,
    tiles: Tiles,
    moving: Array,
    out: Array,
    reference: Array,
    curves: tuple[AnyCurve, AnyCurve],
    schedule: Schedule,
    state: RowState,
    epochs: tuple[int, int],
    depth: Depth,
    drawn: Array,
) -> None:
    """Move the rows of some tiles from `moving` to `out`, by the forces of `reference`."""
    last_key = last_draw = -1
    for tile in range(lo, hi):
        here = gather(moving, tiles.rows, tile, depth)
        mean, size = load(state.means, tile, depth), load(state.sizes, tile, ONE)
        home, hold = load(state.homes, tile, depth), load(state.holds, tile, ONE)
        if at_most(hold, full(np.float32(-1), ONE), 0) == 2**WIDTH - 1:
            scatter(out, tiles.rows, tile, home)
            continue
        for epoch in range(epochs[0], epochs[1]):
            key, draw = schedule.keys[epoch], tile >> schedule.sharing
            if key != last_key or draw != last_draw:
                _draw(schedule.stretches, key, draw, reference, drawn, depth)
                last_key, last_draw = key, draw
            is_cold = reference.size > _CACHED_VALUES and epoch == epochs[0]
            slots = tiles.starts[tile], tiles.starts[tile + is_cold]
            push = _push(drawn, here, curves[1], reference, tiles.targets, slots)
            pull = _pull(tiles, tile, here, reference, curves[0])
            degree, homeward = load(tiles.degrees, tile, ONE), home - here
            pull = multiply_add(homeward, degree * hold * schedule.anchors[epoch], pull)
            force = multiply_add(push, degree * schedule.strengths[epoch], pull)
            if len(state.further):
                force += load(state.further, tile, depth)
            step, mean, size = adam_step(force, mean, size, schedule.rates[epoch], len(depth))
            here = if_less(hold, 0.0, home, here + step)
        store(state.means, tile, mean)
        store(state.sizes, tile, size)
        scatter(out, tiles.rows, tile, here)


move_alone = kernel(_move_tiles)


@kernel
def move_together(
    tickets: Tickets,
    tiles: Tiles,
    positions: tuple[Array, Array],
    curves: tuple[AnyCurve, AnyCurve],
    schedule: Schedule,
    state: RowState,
    depth: Depth,
    drawn: Array,
) -> None:
    """Run epochs as rounds. An even one reads the first of the positions, and writes the second."""
    while True:
        ticket = take(tickets)
        if ticket < 0:
            return
        epoch, block = ticket // tickets.per_round, ticket % tickets.per_round
        lo = len(tiles.rows) * block // tickets.per_round
        hi = len(tiles.rows) * (block + 1) // tickets.per_round
        now, out = positions[epoch & 1], positions[1 - (epoch & 1)]
        epochs = epoch, epoch + 1
        _move_tiles(lo, hi, tiles, now, out, now, curves, schedule, state, epochs, depth, drawn)
        hand_in(tickets)
