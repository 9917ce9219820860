"""For each point, the sums over all others of `w = 1 / (1 + d**2)`, and of `w**2` times the offset.

The 16 points of a leaf walk the tree together (Barnes 1990). They meet the points of nearby leaves
one by one, and a distant cell by a series to second order about its mean.
"""

from typing import Any

import numpy as np

from unbend.layout.repulsion.order import curve_order
from unbend.layout.repulsion.tree import (
    CHILDREN,
    MASS,
    RADIUS,
    VARIANCE,
    Tree,
    children_of,
    measure_branches,
    measure_leaves,
)
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.memory import broadcast_column, broadcast_row, load, store
from unbend.runtime.lanes.ops import dot, multiply_add, squared_length
from unbend.runtime.lanes.vector import ONE, WIDTH, Depth, Lanes, depth_of, full
from unbend.runtime.threads import Workers

_BLOCK, _BLOCKS = 64, 32  # the fewest leaves in a block, and the usual number of blocks
_STRICTNESS = {1: 0.6, 2: 0.8}  # of the angle; the fewer the axes, the less the errors cancel
_PAIRS_AT_ONCE = 50_000_000  # between chances for Ctrl-C, where every pair is met


@inline
def _sort_cells(tree: Tree, leaf: int, angle: Any, lists: Array, n_axes: int) -> tuple[int, int]:
    """List the distant cells in row 2 of `lists`, and the near leaves in row 1. Count both."""
    top, n_far, count = len(tree.firsts) - 2, 0, 0
    for root in range(tree.firsts[top], tree.firsts[top + 1]):
        lists[0, count] = root
        count += 1
    n_near = 0
    for level in range(top, -1, -1):
        n_near = 0
        for i in range(count):
            cell, squared = np.uint32(lists[0, i]), np.float32(1)
            for axis in range(n_axes):
                mean = tree.shapes[cell * np.uint32(n_axes + 1), axis]
                gap = mean - min(max(mean, tree.boxes[leaf, 0, axis]), tree.boxes[leaf, 1, axis])
                squared += gap * gap
            is_far = tree.sizes[cell, RADIUS] < angle * squared
            lists[2, np.uint32(n_far)] = lists[1, np.uint32(n_near)] = cell
            n_far, n_near = n_far + is_far, n_near + 1 - is_far
        count = 0
        for i in range(n_near if level else 0):
            first, end = children_of(tree, level, lists[1, i])
            for child in range(CHILDREN):
                lists[0, np.uint32(count + child)] = first + child
            count += end - first
    return n_far, n_near


@inline
def _from_afar(tree: Tree, cell: Any, here: Lanes, n_axes: int) -> tuple[Lanes, Lanes]:
    at = cell * np.uint32(n_axes + 1)
    offset = here - broadcast_row(tree.shapes, at, here)
    w = 1 / squared_length(offset, 1.0)
    stretched = full(np.float32(0), here)  # the covariance times the offset
    for column in range(n_axes):
        root = broadcast_row(tree.shapes, at + 1 + column, here)
        stretched = multiply_add(root, dot(root, offset), stretched)
    stretched *= 4 * w
    along, variance, mass = (
        dot(stretched, offset),
        tree.sizes[cell, VARIANCE],
        tree.sizes[cell, MASS],
    )
    weight = w * mass
    factor = multiply_add(multiply_add(along, 3, np.float32(-2) * variance), w, 1)
    push = (offset * factor - stretched) * (weight * w)
    return weight * multiply_add(along - variance, w, 1), push


@kernel
def _sum_pairs(
    lo: int,
    hi: int,
    ordered: Array,
    tree: Tree,
    angle: np.float32,
    lists: Array,
    out: tuple[Array, Array],
    depth: Depth,
) -> None:
    """`angle` is squared."""
    n_axes, flat = len(depth), ordered.reshape(-1, WIDTH)
    for leaf in range(lo, hi):
        n_far, n_near = _sort_cells(tree, leaf, angle, lists, n_axes)
        here = load(ordered, leaf, depth)
        total, push = full(np.float32(0), ONE), full(np.float32(0), depth)
        for i in range(n_far):
            weight, force = _from_afar(tree, np.uint32(lists[2, i]), here, n_axes)
            total, push = total + weight, push + force
        for i in range(n_near):
            other = lists[1, i]
            for lane in range(int(tree.sizes[other, MASS])):
                offset = here - broadcast_column(flat, other * n_axes, lane, depth)
                w = 1 / squared_length(offset, 1.0)
                total, push = total + w, multiply_add(offset, w * w, push)
        store(out[0], leaf, total)
        store(out[1], leaf, push)


@kernel
def _unsort(lo: int, hi: int, order: Array, pushes: Array, factor: np.float32, out: Array) -> None:
    for at in range(lo, hi):
        for axis in range(out.shape[1]):
            out[order[at], axis] = factor * pushes[at // WIDTH, axis, at % WIDTH]


class PairSums:
    """Keeps its arrays from one call to the next."""

    def __init__(self, size: tuple[int, ...], angle: float) -> None:
        n, n_axes = size
        self._tree, self._depth = Tree.over(n, n_axes), depth_of(n_axes)
        shape = -(-n // WIDTH), n_axes, WIDTH
        self._ordered, self._angle = (
            aligned(shape, np.float32),
            np.float32((angle * _STRICTNESS.get(n_axes, 1)) ** 2),
        )
        self._out = aligned(shape[::2], np.float32), aligned(shape, np.float32)
        self._order = np.arange(n, dtype=np.uint32)

    def sort(self, points: Array, workers: Workers) -> None:
        self._order = curve_order(points, workers)

    def total(self, points: Array, workers: Workers) -> float:
        """Return the sum of `w` over all ordered pairs. `points` may be padded."""
        tree, leaves, n = self._tree, len(self._ordered), len(self._order)
        block = max(_BLOCK, min(leaves // _BLOCKS, 4096))
        workers.run(
            measure_leaves, leaves, 8 * block, points, self._order, self._ordered, tree, self._depth
        )
        measure_branches(tree, self._depth)

        def task(lo: int, hi: int) -> None:
            lists = np.empty((3, leaves + CHILDREN), np.int32)
            _sum_pairs(lo, hi, self._ordered, tree, self._angle, lists, self._out, self._depth)

        workers.run(
            task, leaves, block if self._angle else min(block, _PAIRS_AT_ONCE // (WIDTH * n) + 1)
        )
        return max(float(self._out[0].ravel()[:n].sum(dtype=float)) - n, 1e-7 * n)

    def pushes(self, factor: float, workers: Workers) -> Array:
        """Return the other sums of the last call to `total`, times a factor."""
        out = np.empty((len(self._order), len(self._depth)), np.float32)
        workers.run(_unsort, len(out), 1 << 16, self._order, self._out[1], np.float32(factor), out)
        return out
