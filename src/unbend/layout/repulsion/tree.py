"""A tree over sorted points. A leaf holds 16 of them, and any other cell four cells.

A cell knows its points by their number, mean and covariance, which is enough from afar.
"""

from typing import NamedTuple

import numpy as np

from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.vector import WIDTH, Depth

CHILDREN = 4
MASS, VARIANCE, RADIUS = range(3)  # the columns of `Tree.sizes`; the radius is squared
_FLAT = 1e-6  # of a cell's variance; an axis with less is rounding


class Tree(NamedTuple):
    """Level `l` has the cells from `firsts[l]` on. The leaves are level 0."""

    firsts: Array
    sizes: Array
    shapes: Array  # for each cell, its mean and then the columns of its covariance's square root
    boxes: Array  # the least and the most along each axis
    sums: Array  # of the outer products of (1, point), in float64

    @classmethod
    def over(cls, n: int, n_axes: int) -> "Tree":
        counts = [-(-n // WIDTH)]
        while counts[-1] > CHILDREN:
            counts.append(-(-counts[-1] // CHILDREN))
        count = sum(counts)
        return cls(
            np.cumsum([0, *counts]),
            np.zeros((count, 3), np.float32),
            np.zeros((count * (n_axes + 1), n_axes), np.float32),
            np.zeros((count, 2, n_axes), np.float32),
            np.zeros((count, n_axes + 1, n_axes + 1)),
        )


@inline
def _describe(tree: Tree, cell: int, n_axes: int) -> None:
    """Turn a cell's sums into its sizes and its shape, by Cholesky's method."""
    sums, shapes, mass, at = tree.sums, tree.shapes, tree.sums[cell, 0, 0], cell * (n_axes + 1)
    variance = radius = 0.0
    for axis in range(n_axes):
        mean = shapes[at, axis] = sums[cell, 0, axis + 1] / mass
        variance += sums[cell, axis + 1, axis + 1] / mass - mean * mean
        radius += max(mean - tree.boxes[cell, 0, axis], tree.boxes[cell, 1, axis] - mean) ** 2
    for column in range(n_axes):
        pivot = 0.0
        for axis in range(column, n_axes):
            product = sums[cell, 0, column + 1] * sums[cell, 0, axis + 1] / mass
            rest = (sums[cell, column + 1, axis + 1] - product) / mass
            for earlier in range(at + 1, at + 1 + column):
                rest -= shapes[earlier, column] * np.float64(shapes[earlier, axis])
            if axis == column and rest > _FLAT * variance > 0:
                pivot = 1 / np.sqrt(rest)
            shapes[at + 1 + column, axis] = rest * pivot
    tree.sizes[cell, MASS], tree.sizes[cell, VARIANCE] = mass, variance
    tree.sizes[cell, RADIUS] = radius


@kernel
def measure_leaves(
    lo: int, hi: int, points: Array, order: Array, ordered: Array, tree: Tree, depth: Depth
) -> None:
    """Also copy the points into `ordered`. The last leaf repeats a point in its spare lanes."""
    n_axes, n = len(depth), len(order)
    for leaf in range(lo, hi):
        begin, end = leaf * WIDTH, min(leaf * WIDTH + WIDTH, n)
        for lane in range(WIDTH):
            row = order[min(begin + lane, n - 1)]
            for axis in range(n_axes):
                ordered[leaf, axis, lane] = points[row, axis]
        tree.sums[leaf, 0, 0] = end - begin
        for axis in range(n_axes):
            total, least, most = 0.0, ordered[leaf, axis, 0], ordered[leaf, axis, 0]
            for lane in range(end - begin):
                value = ordered[leaf, axis, lane]
                total, least, most = total + value, min(least, value), max(most, value)
            tree.sums[leaf, 0, axis + 1] = total
            tree.boxes[leaf, 0, axis], tree.boxes[leaf, 1, axis] = least, most
            for other in range(axis, n_axes):
                total = 0.0
                for lane in range(end - begin):
                    total += np.float64(ordered[leaf, axis, lane]) * ordered[leaf, other, lane]
                tree.sums[leaf, axis + 1, other + 1] = total
        _describe(tree, leaf, n_axes)


@inline
def children_of(tree: Tree, level: int, cell: int) -> tuple[int, int]:
    first = tree.firsts[level - 1] + CHILDREN * (cell - tree.firsts[level])
    return first, min(first + CHILDREN, tree.firsts[level])


@kernel
def measure_branches(tree: Tree, depth: Depth) -> None:
    n_axes, boxes = len(depth), tree.boxes
    for level in range(1, len(tree.firsts) - 1):
        for cell in range(tree.firsts[level], tree.firsts[level + 1]):
            first, end = children_of(tree, level, cell)
            for axis in range(n_axes + 1):
                for other in range(axis, n_axes + 1):
                    total = 0.0
                    for child in range(first, end):
                        total += tree.sums[child, axis, other]
                    tree.sums[cell, axis, other] = total
            for axis in range(n_axes):
                least, most = boxes[first, 0, axis], boxes[first, 1, axis]
                for child in range(first + 1, end):
                    least, most = (
                        min(least, boxes[child, 0, axis]),
                        max(most, boxes[child, 1, axis]),
                    )
                boxes[cell, 0, axis], boxes[cell, 1, axis] = least, most
            _describe(tree, cell, n_axes)
