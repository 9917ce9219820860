"""Disjoint sets of rows, in which a row's parent never comes after it."""

from typing import Any

import numpy as np

from unbend.runtime.arrays import Array, read_only
from unbend.runtime.jit import inline, kernel
from unbend.runtime.threads import serially


@inline
def _root(parents: Array, row: Any) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@kernel
def _join(lo: int, hi: int, starts: Array, targets: Array, holds: Array, parents: Array) -> None:
    for row in range(lo, hi):
        own = _root(parents, row)
        for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            if holds[edge] and parents[np.uint32(targets[edge])] != own:
                other = _root(parents, np.int64(targets[edge]))
                parents[max(own, other)] = own = min(own, other)


@kernel
def _number_roots(parents: Array) -> None:
    count = 0
    for row in range(len(parents)):
        is_root = parents[row] == row
        parents[row] = count if is_root else parents[parents[row]]
        count += is_root


def pieces_of(starts: Array, targets: Array, holds: Array) -> Array:
    """Number from 0 the pieces that some of the edges hold together, in either direction."""
    parents = np.arange(len(starts) - 1, dtype=np.int32)
    serially(_join, len(parents), read_only(starts), read_only(targets), holds, parents)
    _number_roots(parents)
    return parents
