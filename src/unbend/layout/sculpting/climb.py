"""The kernels of Manifold Sculpting: a row's error, and its hill climb. Lanes are neighbours.

The dimensions being squished only ever shrink by a common factor, so their part of each distance
and angle is three stored products, and a pass never touches them.
"""

from typing import Any, NamedTuple

import numpy as np

from unbend.layout.sculpting.relations import Relations, Sides
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.functions import arccos
from unbend.runtime.lanes.memory import broadcast_row, gather, load, store
from unbend.runtime.lanes.ops import dot, maximum, multiply_add, sqrt, squared_length
from unbend.runtime.lanes.vector import ONE, WIDTH, Depth, Lanes, full, total
from unbend.runtime.seeds import below, mix

_UNVISITED = 0.16  # the weight of a neighbour that this pass has not moved yet
_MOST_SWEEPS = 30
_SHORTEST_STEP = 0.6  # each row's step is drawn between this share of the step size and all of it
_FINEST_STEP = 1e-3  # for a new row, in mean neighbour distances
_TINY = 1e-20  # keeps a side of length 0 from dividing; its angle then counts as a right one


Move = tuple[int, Any, Any]  # an axis, the row's place along it, and a step


class Scratch(NamedTuple):
    """What one row needs as it moves, by vector of neighbours."""

    neighbors: Array  # their positions
    arms: Array  # unit vectors from them to their partners
    terms: Array  # the squished part of the squared distance and of the cosine, and the weight
    sides: Array  # the whole squared distance, and the whole product with the arm; these do change


def new_scratch(relations: Relations, n_components: int) -> Scratch:
    vectors = len(relations.counted) // WIDTH
    neighbors, arms = aligned((2, vectors, n_components, WIDTH), np.float32)
    terms = aligned((vectors, 3, WIDTH), np.float32)
    return Scratch(neighbors, arms, terms, aligned((vectors, 2, WIDTH), np.float32))


@inline
def _prepare(
    row: int,
    relations: Relations,
    hidden: Sides,
    squish: Any,
    points: Array,
    scratch: Scratch,
    depth: Depth,
) -> None:
    for vector in range(len(scratch.terms)):
        at = row, vector * WIDTH
        there = gather(points, relations.neighbors, at, depth)
        arm = gather(points, relations.partners, at, depth) - there
        per_arm = 1 / sqrt(
            multiply_add(load(hidden.far, at, ONE), squish, squared_length(arm, _TINY))
        )
        store(scratch.neighbors, vector, there)
        store(scratch.arms, vector, arm * per_arm)
        store(scratch.terms, (vector, 0), multiply_add(load(hidden.near, at, ONE), squish, _TINY))
        store(scratch.terms, (vector, 1), load(hidden.both, at, ONE) * squish * per_arm)
        store(scratch.terms, (vector, 2), load(relations.counted, vector * WIDTH, ONE))


@inline
def _measure_sides(here: Lanes, scratch: Scratch) -> None:
    for vector in range(len(scratch.terms)):
        offset = here - load(scratch.neighbors, vector, here)
        squared, along = dot(offset, offset), dot(offset, load(scratch.arms, vector, here))
        store(scratch.sides, (vector, 0), squared + load(scratch.terms, (vector, 0), ONE))
        store(scratch.sides, (vector, 1), along + load(scratch.terms, (vector, 1), ONE))


@inline
def _sides_after(move: Move, vector: int, scratch: Scratch) -> tuple[Lanes, Lanes]:
    """A step along one axis changes one term of each side, however many axes there are."""
    axis, value, step = move
    offset = value - load(scratch.neighbors, (vector, axis), ONE)
    squared = multiply_add(offset + offset + step, step, load(scratch.sides, (vector, 0), ONE))
    arm = load(scratch.arms, (vector, axis), ONE)
    return maximum(squared, _TINY), multiply_add(arm, step, load(scratch.sides, (vector, 1), ONE))


@inline
def _error(move: Move, row: int, relations: Relations, scratch: Scratch) -> Any:
    errors = full(np.float32(0), ONE)
    for vector in range(len(scratch.terms)):
        at, (squared, along) = (row, vector * WIDTH), _sides_after(move, vector, scratch)
        length = sqrt(squared)
        bend = maximum(load(relations.angles, at, ONE) - arccos(along / length), 0) * (1 / np.pi)
        stretch = length - load(relations.lengths, at, ONE)
        both = multiply_add(bend, bend, stretch * stretch)
        errors = multiply_add(both, load(scratch.terms, (vector, 2), ONE), errors)
    return total(errors)


@inline
def _error_at(here: Lanes, row: int, relations: Relations, scratch: Scratch) -> Any:
    _measure_sides(here, scratch)
    return _error((0, np.float32(0), np.float32(0)), row, relations, scratch)


@inline
def _climb(
    moving: Array, row: int, step: Any, relations: Relations, scratch: Scratch, depth: Depth
) -> int:
    """Step along each axis, forwards or else back, while that helps. Return the sweeps that did."""
    error = _error_at(broadcast_row(moving, row, depth), row, relations, scratch)
    for sweep in range(_MOST_SWEEPS):
        before = error
        for axis in range(len(depth)):
            value = moving[row, axis]
            # Both are computed before either is tested, so that they overlap in the processor.
            ahead = _error((axis, value, step), row, relations, scratch)
            behind = _error((axis, value, -step), row, relations, scratch)
            if ahead < error or behind < error:
                taken, error = (step, ahead) if ahead < error else (-step, behind)
                moving[row, axis] = value + taken
                for vector in range(len(scratch.terms)):
                    squared, along = _sides_after((axis, value, taken), vector, scratch)
                    store(scratch.sides, (vector, 0), squared)
                    store(scratch.sides, (vector, 1), along)
        if error == before:
            return sweep
    return _MOST_SWEEPS - 1


@kernel
def breadth_first(neighbors: Array, k: int, seed: int, order: Array, queued: Array) -> None:
    """Order the rows along the directed lists from `seed`. Rows that it cannot reach come last."""
    order[0], queued[seed], head, tail = seed, True, 0, 1
    while head < tail:
        for slot in range(k):
            other = neighbors[order[head], slot]
            order[tail] = other  # kept only if it is new; `order` has a spare entry
            tail += not queued[other]
            queued[other] = True
        head += 1
    for row in range(len(queued)):
        order[tail] = row
        tail += not queued[row]


@kernel
def climb_rows(
    order: Array,
    relations: Relations,
    hidden: Sides,
    squish: np.float32,
    points: Array,
    weights: Array,
    step_size: float,
    key: np.uint64,
    scratch: Scratch,
    depth: Depth,
) -> int:
    """Move the rows in turn, and mark them in `weights`. Return the sweeps that moved them."""
    sweeps = 0
    for row in order:
        _prepare(row, relations, hidden, squish, points, scratch, depth)
        for vector in range(len(scratch.terms)):
            visited = gather(weights, relations.neighbors, (row, vector * WIDTH), ONE)
            store(scratch.terms, (vector, 2), load(scratch.terms, (vector, 2), ONE) * visited)
        share = _SHORTEST_STEP + (1 - _SHORTEST_STEP) * below(mix(key, row), 1 << 24) / (1 << 24)
        sweeps += _climb(points, row, np.float32(step_size * share), relations, scratch, depth)
        weights[row, 0] = 1
    return sweeps


def unvisited(n: int, seed: int) -> Array:
    weights = np.full((n, 1), _UNVISITED, np.float32)
    weights[seed] = 1
    return weights


@kernel
def mean_error(
    relations: Relations,
    hidden: Sides,
    squish: np.float32,
    points: Array,
    scratch: Scratch,
    depth: Depth,
) -> float:
    """Return the error of a row on average, with every neighbour at full weight."""
    error = 0.0
    for row in range(len(relations.lengths)):
        _prepare(row, relations, hidden, squish, points, scratch, depth)
        error += _error_at(broadcast_row(points, row, depth), row, relations, scratch)
    return error / len(relations.lengths)


@kernel
def summed_length(
    relations: Relations, hidden: Sides, squish: np.float32, points: Array, depth: Depth
) -> float:
    summed = 0.0
    for row in range(len(relations.lengths)):
        here, lengths = broadcast_row(points, row, depth), full(np.float32(0), ONE)
        for first in range(0, len(relations.counted), WIDTH):
            offset = here - gather(points, relations.neighbors, (row, first), depth)
            squared = multiply_add(
                load(hidden.near, (row, first), ONE), squish, dot(offset, offset)
            )
            lengths = multiply_add(sqrt(squared), load(relations.counted, first, ONE), lengths)
        summed += total(lengths)
    return summed


@kernel
def settle_rows(
    lo: int,
    hi: int,
    relations: Relations,
    hidden: Sides,
    moving: Array,
    points: Array,
    scratch: Scratch,
    depth: Depth,
) -> None:
    """Climb each new row alone among fixed `points`, with a step that halves."""
    for row in range(lo, hi):
        _prepare(row, relations, hidden, np.float32(0), points, scratch, depth)
        step = 0.5
        while step > _FINEST_STEP:
            _climb(moving, row, np.float32(step), relations, scratch, depth)
            step /= 2
