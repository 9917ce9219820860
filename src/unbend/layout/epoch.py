"""One epoch of the layout: the forces on each row, and its step.

A row reads fixed positions and writes only itself, so tiles run on any thread in any order.
"""

from typing import NamedTuple

import numpy as np

from unbend.graph.tiles import Tiles
from unbend.layout.curve import Curve, attraction, repulsion
from unbend.runtime.jit import Array, inline, kernel
from unbend.runtime.keys import below, mix
from unbend.runtime.lanes import (
    Depth,
    Lanes,
    depth_of,
    dot,
    full,
    maximum,
    minimum,
    multiply_add,
    sqrt,
)
from unbend.runtime.lanes_math import rough_power
from unbend.runtime.lanes_memory import broadcast_row, gather, load, scatter, store

# Adam's two memories. They are short because the forces on a row change as its neighbours move.
MOMENTUM, SIZE_MEMORY = 0.7, 0.8
_AT_REST = 1e-12  # keeps the step of a row without any force at 0
_ONE = depth_of(1)


class Schedule(NamedTuple):
    """The settings of each epoch. One row of each stretch of the reference repels in an epoch."""

    stretches: Array  # their bounds
    rates: Array
    strengths: Array  # of one repelling row, per unit of the moving row's degree
    keys: Array
    tile_stride: int  # 1 gives each tile its own draw; 0 gives every row the same


class Adam(NamedTuple):
    """Each row's running mean force and mean squared size, by tile."""

    means: Array
    sizes: Array


@inline
def _pull(tiles: Tiles, tile: int, here: Lanes, reference: Array, curve: Curve) -> Lanes:
    force = full(np.float32(0), here)
    for slot in range(tiles.starts[tile], tiles.starts[tile + 1]):
        offset = gather(reference, tiles.targets, slot, here) - here
        squared = dot(offset, offset) + curve.touching
        strength = attraction(curve, squared, rough_power(squared, curve.b))
        force = multiply_add(offset, strength * load(tiles.weights, slot, _ONE), force)
    return force


@inline
def _push(bounds: Array, key: np.uint64, here: Lanes, reference: Array, curve: Curve) -> Lanes:
    force = full(np.float32(0), here)
    for stretch in range(len(bounds) - 1):
        other = bounds[stretch] + below(mix(key, stretch), bounds[stretch + 1] - bounds[stretch])
        offset = here - broadcast_row(reference, other, here)
        squared = dot(offset, offset) + curve.softening
        push = offset * repulsion(curve, squared, rough_power(squared, curve.b))
        force += minimum(maximum(push, -curve.limit), curve.limit)
    return force


@kernel
def move_tiles(
    lo: int,
    hi: int,
    tiles: Tiles,
    moving: Array,
    out: Array,
    reference: Array,
    curve: Curve,
    schedule: Schedule,
    adam: Adam,
    epochs: tuple[int, int],
    depth: Depth,
) -> None:
    """Move the rows of some tiles from `moving` to `out`, by the forces of `reference`."""
    for tile in range(lo, hi):
        here = gather(moving, tiles.rows, tile, depth)
        mean, size = load(adam.means, tile, depth), load(adam.sizes, tile, _ONE)
        for epoch in range(epochs[0], epochs[1]):
            key = mix(schedule.keys[epoch], tile * schedule.tile_stride)
            share = load(tiles.degrees, tile, _ONE) * schedule.strengths[epoch]
            push = _push(schedule.stretches, key, here, reference, curve)
            force = multiply_add(push, share, _pull(tiles, tile, here, reference, curve))

            mean = multiply_add(mean, MOMENTUM, force * (1 - MOMENTUM))
            squared = dot(force, force) * ((1 - SIZE_MEMORY) / len(depth))
            size = multiply_add(size, SIZE_MEMORY, squared)
            here = multiply_add(mean, schedule.rates[epoch] / (sqrt(size) + _AT_REST), here)
        store(adam.means, tile, mean)
        store(adam.sizes, tile, size)
        scatter(out, tiles.rows, tile, here)
