"""Shortest paths along a graph's edges."""

from typing import Any

import numpy as np

from unbend.graph.edges import Graph
from unbend.runtime.jit import Array, inline, kernel

_SETTLED_AT_ONCE = 1 << 17  # rows, between chances for Ctrl-C


@inline
def _sift_up(heap: Array, places: Array, reach: Array, place: Any, row: Any) -> None:
    while place > 0 and reach[heap[(place - 1) >> 1]] > reach[row]:
        heap[place] = heap[(place - 1) >> 1]
        places[heap[place]] = place
        place = (place - 1) >> 1
    heap[place], places[row] = row, place


@inline
def _pop(heap: Array, places: Array, reach: Array, last: int) -> int:
    """Take the nearest row. Its hole sinks to a leaf, and the row at `last` fills it."""
    row, hole = heap[0], 0
    while 2 * hole + 1 < last:
        child = 2 * hole + 1 + (reach[heap[2 * hole + 2]] < reach[heap[2 * hole + 1]])
        heap[hole], places[heap[child]] = heap[child], hole
        hole = child
    if hole < last:
        _sift_up(heap, places, reach, hole, heap[last])
    return row


@kernel
def _dijkstra(
    starts: Array,
    targets: Array,
    lengths: Array,
    reach: Array,
    nearest: Array,
    heap: Array,
    places: Array,
    size: int,
) -> int:
    """Settle some rows, and return how many then wait in the heap."""
    for _ in range(_SETTLED_AT_ONCE):
        if not size:
            break
        size -= 1
        row = _pop(heap, places, reach, size)
        for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            other, through = np.uint32(targets[edge]), reach[row] + lengths[edge]
            if through < reach[other]:
                reach[other], nearest[other] = through, nearest[row]
                if places[other] < 0:
                    places[other], size = size, size + 1
                _sift_up(heap, places, reach, np.int64(places[other]), np.int32(other))
    return size


class Territories:
    """Each row's nearest source along the graph, kept up to date as sources are added."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.sources = np.empty(0, np.int64)
        self.reach = np.full(len(graph), np.inf, np.float32)  # the length of the path
        self.nearest = np.full(len(graph), -1, np.int32)  # an index into `sources`

    def add(self, sources: Array) -> None:
        """Grow new, distinct sources over the rows that they are nearest to."""
        graph = self._graph
        self.reach[sources] = 0
        self.nearest[sources] = len(self.sources) + np.arange(len(sources))
        self.sources = np.append(self.sources, sources)
        heap, places = np.empty(len(graph), np.int32), np.full(len(graph), -1, np.int32)
        size, edges = len(sources), (graph.starts, graph.targets, graph.lengths)
        heap[:size], places[sources] = sources, np.arange(size)
        while size:
            size = _dijkstra(*edges, self.reach, self.nearest, heap, places, size)
