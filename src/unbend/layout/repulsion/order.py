"""Sorts points along a Hilbert curve (Skilling 2004), so that any run lies together."""

import numpy as np

from unbend.runtime.arrays import Array
from unbend.runtime.jit import kernel
from unbend.runtime.threads import Workers

_KEY_BITS = 31  # the row's number takes the rest
_BLOCK = 2048  # rows; their cells stay in the first cache


@kernel
def _curve_keys(cells: Array, bits: int, spare: Array, keys: Array) -> None:
    """`cells` has a row for each axis. Every inner loop runs over points, so it becomes vectors."""
    first, n_axes, one = cells[0], len(cells), np.int32(1)
    for bit in range(bits - 1, 0, -1):
        shift, below = np.int32(bit), np.int32((1 << bit) - 1)
        for i in range(len(first)):
            first[i] ^= below & -(first[i] >> shift & one)
        for axis in range(1, n_axes):
            own = cells[axis]
            for i in range(len(first)):
                is_set = -(own[i] >> shift & one)
                swapped = (first[i] ^ own[i]) & below & ~is_set
                first[i] ^= swapped | below & is_set
                own[i] ^= swapped
    for bit in range(bits - 1, -1, -1):
        for axis in range(n_axes):
            own = cells[axis]
            for i in range(len(first)):  # a Gray code is undone by a running parity
                spare[i] = spare[i] << one | (own[i] >> np.int32(bit) ^ spare[i]) & one
    for i in range(len(first)):
        keys[i] |= np.int64(spare[i]) << 32


def curve_order(points: Array, workers: Workers) -> Array:
    axes, bits = points.T.copy(), min(_KEY_BITS // points.shape[1], 24)
    axes -= axes.min(axis=1, keepdims=True)
    axes /= axes.max() or 1
    keys = np.arange(len(points))

    def task(lo: int, hi: int) -> None:
        cells = (axes[:, lo:hi] * (2**bits - 1)).astype(np.int32, order="C")
        _curve_keys(cells, bits, np.zeros(hi - lo, np.int32), keys[lo:hi])

    workers.run(task, len(keys), _BLOCK)
    keys.sort()
    return keys.astype(np.uint32)
