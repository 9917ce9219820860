"""The exact index for few columns: a k-d tree that 16 queries walk together.

Leaves are runs of `LEAF` rows. The node over leaves `lo:hi` splits at `(lo + hi) // 2`, and that
number, which no other node shares, indexes its axis and the boxes of its two halves.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.data.measures import SQUARES, Measure
from unbend.data.repeats import reorder, stacked
from unbend.data.space import LARGEST
from unbend.index.protocol import Index
from unbend.index.scans.floats import scan_panel
from unbend.index.scans.panel import Panel, fill_panel, new_panel
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.memory import load
from unbend.runtime.lanes.ops import maximum, multiply_add
from unbend.runtime.lanes.top_k import empty_lists, unpack
from unbend.runtime.lanes.vector import ONE, WIDTH, at_most, full
from unbend.runtime.seeds import below, mix
from unbend.runtime.threads import Workers

LEAF = 32
_MAX_DEPTH = 64
_SPLIT_ROWS = 16_384  # per block, while building
_QUERY_ROWS = 1024  # per block


@inline
def _select(rows: Array, order: Array, first: int, last: int, nth: int, axis: int) -> None:
    """Partly sort `order[first : last + 1]` along an axis, so that position `nth` is right."""
    while first < last:
        pivot = rows[order[first + below(mix(first, last), last - first + 1)], axis]
        i, j = first, last
        while i <= j:
            while rows[order[i], axis] < pivot:
                i += 1
            while rows[order[j], axis] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        if j < nth:
            first = i
        if nth < i:
            last = j


@kernel
def _split(
    lo: int, hi: int, nodes: Array, rows: Array, order: Array, axes: Array, boxes: Array
) -> None:
    """Halve each node `(first leaf, last leaf, box)` along the longest side of its box."""
    for node in range(lo, hi):
        box, middle = nodes[node, 2], (nodes[node, 0] + nodes[node, 1]) // 2
        first, end = nodes[node, 0] * LEAF, min(nodes[node, 1] * LEAF, len(order))
        longest, axis = np.float32(-1), 0
        for column in range(rows.shape[1]):
            low = high = rows[order[first], column]
            for i in range(first, end):
                low, high = min(low, rows[order[i], column]), max(high, rows[order[i], column])
            boxes[box, 0, column], boxes[box, 1, column] = low, high
            if high - low > longest:
                longest, axis = high - low, column
        if end - first > LEAF:
            axes[middle] = axis
            _select(rows, order, first, end - 1, middle * LEAF, axis)


def build_tree(rows: Array, workers: Workers) -> tuple["TreeIndex", Array]:
    """Sort the rows in place. Return their index and their order."""
    n_leaves = -(-len(rows) // LEAF)
    order = np.arange(len(rows), dtype=np.int32)
    axes = np.zeros(n_leaves, np.int32)
    boxes = np.zeros((2 * n_leaves, 2, rows.shape[1]), np.float32)
    nodes = np.array([[0, n_leaves, 0]])
    while len(nodes):
        block = max(1, _SPLIT_ROWS * len(nodes) // len(rows))
        workers.run(_split, len(nodes), block, nodes, rows, order, axes, boxes)
        first, last, _ = nodes[nodes[:, 1] - nodes[:, 0] > 1].T
        middle = (first + last) // 2
        halves = np.stack([first, middle, 2 * middle, middle, last, 2 * middle + 1], axis=1)
        nodes = np.ascontiguousarray(halves).reshape(-1, 3)
    reorder(rows, order)
    return TreeIndex(rows, axes, boxes), order


@inline
def _within_reach(panel: Panel, boxes: Array, box: int) -> bool:
    squared = full(np.float32(0), ONE)
    for column in range(boxes.shape[2]):
        x = load(panel.columns, column, ONE)
        gap = maximum(maximum(boxes[box, 0, column] - x, x - boxes[box, 1, column]), 0)
        squared = multiply_add(gap, gap, squared)
    return at_most(squared, load(panel.bounds, 0, ONE), 0) != 0


@kernel
def _walk(
    lo: int,
    hi: int,
    queries: Array,
    group: Array,
    rows: Array,
    axes: Array,
    boxes: Array,
    lists: Array,
    k: int,
    panel: Panel,
    pending: Array,
) -> None:
    for first in range(lo, hi, WIDTH):
        fill_panel(panel, queries, group, first, hi - first, lists, k)
        pending[0, 0], pending[0, 1], pending[0, 2] = 0, len(axes), 0
        top = 0
        while top >= 0:
            left, right, box = pending[top, 0], pending[top, 1], pending[top, 2]
            top -= 1
            if not _within_reach(panel, boxes, box):
                continue
            if right - left == 1:
                end = min(right * LEAF, len(rows))
                scan_panel(SQUARES, panel, group, first, rows, left * LEAF, end, lists, k)
                continue
            middle = (left + right) // 2
            lower_first = panel.columns[axes[middle], 0] <= boxes[2 * middle, 1, axes[middle]]
            low, high = top + 1 + lower_first, top + 2 - lower_first
            pending[low, 0], pending[low, 1], pending[low, 2] = left, middle, 2 * middle
            pending[high, 0], pending[high, 1], pending[high, 2] = middle, right, 2 * middle + 1
            top += 2


@dataclass(frozen=True)
class TreeIndex(Index):
    kind = "tree"
    rows: Array
    axes: Array
    boxes: Array

    def _leaves(self, queries: Array) -> Array:
        left, right = np.zeros(len(queries), np.int64), np.full(len(queries), len(self.axes))
        for _ in range((len(self.axes) - 1).bit_length()):
            middle = (left + right) // 2
            axis = self.axes[middle]
            lower = queries[np.arange(len(queries)), axis] <= self.boxes[2 * middle, 1, axis]
            left, right = np.where(lower, left, middle), np.where(lower, middle, right)
        return left

    def query(self, queries: Array, k: int, workers: Workers) -> tuple[Array, Array]:
        """Return the `k` nearest rows of each query and their squared distances."""
        n = len(queries)
        # Queries that lie close together visit the same leaves.
        in_order = queries is self.rows or n <= WIDTH
        order = np.arange(n) if in_order else np.argsort(self._leaves(queries))
        group = np.resize(order.astype(np.int32), n + WIDTH)
        lists = empty_lists(n, k)

        def search(lo: int, hi: int) -> None:
            scratch = new_panel(self.rows), np.empty((_MAX_DEPTH, 3), np.int64)
            _walk(lo, hi, queries, group, self.rows, self.axes, self.boxes, lists, k, *scratch)

        workers.run(search, n, _QUERY_ROWS)
        return unpack(lists, k)

    def extended(self, rows: Array, workers: Workers) -> tuple[Index, Array]:
        return build_tree(stacked(self.rows, rows), workers)

    def entries(self) -> dict[str, Any]:
        return {"tree.axes": self.axes, "tree.boxes": self.boxes}

    @classmethod
    def read(cls, archive: Archive, rows: Array, measure: Measure) -> "TreeIndex":
        leaves, columns = -(-len(rows) // LEAF), rows.shape[1]
        axes = archive.array("tree.axes", np.int32, (leaves,), 0, columns - 1)
        boxes = archive.array("tree.boxes", np.float32, (2 * leaves, 2, columns), -LARGEST, LARGEST)
        return cls(rows, axes, boxes)
