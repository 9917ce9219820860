"""A query's best rows so far: a sorted list of 64-bit keys, a measure's value above the row number.

Ties therefore go to the lower row, whatever the order of the scan.
"""

from typing import Any

import numpy as np

from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import inline
from unbend.runtime.lanes.memory import Memory, load, load_some, store
from unbend.runtime.lanes.ops import maximum, minimum
from unbend.runtime.lanes.vector import (
    ONE,
    WIDTH,
    at_most,
    full,
    less,
    levels,
    shift_in,
    stack,
    vector_op,
)
from unbend.runtime.numba_internals import trailing_zeros

_ROW_BITS = 2**32 - 1
_SHORT_LIST = 2 * WIDTH  # keys, which are rewritten sooner than a branch is mispredicted
NO_ROW = 0x7F800000_FFFFFFFF  # infinitely far, and row -1


def unfilled_lists(n: int, k: int) -> Array:
    """Make room for `n` lists of at least `k` keys."""
    return aligned((n, -(-k // WIDTH) * WIDTH), np.int64)


def empty_lists(n: int, k: int) -> Array:
    lists = unfilled_lists(n, k)
    lists.fill(NO_ROW)
    return lists


def unpack(lists: Array, k: int) -> tuple[Array, Array]:
    """Return the rows and the squared distances of the first `k` keys of each list."""
    halves = lists.view(np.int32)
    return halves[:, 0 : 2 * k : 2].copy(), halves[:, 1 : 2 * k : 2].view(np.float32).copy()


def packed(indices: Array, squared: Array) -> Array:
    """The inverse of `unpack`."""
    return np.stack([indices, squared.view(np.int32)], axis=2).view(np.int64)[..., 0]


def radii(lists: Array, k: int) -> Array:
    """Return the squared distance of each list's `k`-th key, as a column."""
    return lists.view(np.float32)[:, 2 * k - 1 : 2 * k]


@inline
def pack(squared_distance: Any, row: Any) -> Any:
    return (np.int64(np.float32(squared_distance).view(np.int32)) << 32) | row


@inline
def distance_of(key: Any) -> Any:
    return np.int32(key >> 32).view(np.float32)


@inline
def insert(lists: Array, query: int, key: Any) -> None:
    """Put a key in its place in a sorted list. The last key drops out."""
    before, end = full(np.int64(0), ONE), lists.shape[1]
    while end > _SHORT_LIST and key < lists[query, end - WIDTH - 1]:
        end -= WIDTH
        store(lists, (query, end), load(lists, (query, end - 1), ONE))
    for first in range(end - WIDTH if end > _SHORT_LIST else 0, end, WIDTH):
        keys = load(lists, (query, first), ONE)
        store(lists, (query, first), minimum(keys, maximum(shift_in(before, keys), key)))
        before = keys


@inline
def place_of(indices: Array, at: int, row: int) -> int:
    """Return where the int32 `indices[at]` name a row, or else a place past their end."""
    k, wanted = indices.shape[1], full(np.int32(row), ONE)
    for first in range(0, k, WIDTH):
        listed = load_some(indices, (at, first), k - first)
        equal = at_most(listed, wanted, 0) & at_most(wanted, listed, 0)
        place = first + trailing_zeros(equal | 1 << WIDTH)
        if first + WIDTH >= k or equal:
            return place
    return k


def renumbered(keys: Array, numbers: Array) -> Array:
    """Replace the rows in a scan's keys. A gap stays one."""
    rows = keys.astype(np.int32)
    return np.where(rows < 0, keys, keys & ~_ROW_BITS | numbers[rows])


@vector_op
def sift(_: Any, ranked: Any, slot: Any, keys: Any) -> Any:
    """Leave the least of `ranked[slot]` and all levels of `keys` there, and return the others.

    Done for each slot in turn, this keeps a sorted list in every lane, without a branch.
    """

    def generate(context: Any, builder: Any, data: Any, index: Any, value: Any) -> Any:
        memory, passed = Memory(context, builder, ranked, data), []
        held = memory.read(offset := memory.offset(slot, index), 0, WIDTH)
        for key in levels(builder, value):
            lower = less(builder, key, held)
            passed.append(builder.select(lower, held, key))
            held = builder.select(lower, key, held)
        memory.write(held, offset, 0)
        return stack(builder, passed)

    return keys, generate
