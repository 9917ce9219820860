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


class Negatives(NamedTuple):
    """Which rows repel: one from each stretch `bounds[i] : bounds[i + 1]` of the reference."""

    bounds: Array
    strength: np.float32  # of one, per unit of a row's degree
    key: np.uint64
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
    negatives: Negatives,
    adam: Adam,
    rate: np.float32,
    depth: Depth,
) -> None:
    """Move the rows of some tiles from `moving` to `out`, by the forces of `reference`."""
    for tile in range(lo, hi):
        here = gather(moving, tiles.rows, tile, depth)
        key = mix(negatives.key, tile * negatives.tile_stride)
        share = load(tiles.degrees, tile, _ONE) * negatives.strength
        push = _push(negatives.bounds, key, here, reference, curve)
        force = multiply_add(push, share, _pull(tiles, tile, here, reference, curve))

        mean = load(adam.means, tile, depth) * MOMENTUM + force * (1 - MOMENTUM)
        size = dot(force, force) * ((1 - SIZE_MEMORY) / len(depth))
        size = multiply_add(load(adam.sizes, tile, _ONE), SIZE_MEMORY, size)
        store(adam.means, tile, mean)
        store(adam.sizes, tile, size)
        scatter(out, tiles.rows, tile, multiply_add(mean, rate / (sqrt(size) + _AT_REST), here))
