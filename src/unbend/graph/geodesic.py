"""Shortest paths along a graph's edges."""

import functools

import numpy as np

from unbend.graph.edges import Graph
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.memory import prefetch
from unbend.runtime.seeds import below, mix
from unbend.runtime.threads import Workers

_ROWS_AT_ONCE = 1 << 18  # between chances for Ctrl-C
_DRAWS = 3  # the least of so many waiting rows bounds a batch, at about their first quartile
_AHEAD = 4  # rows whose edges are fetched before their turn
ANY_EDGE = 1e-9  # the support of an edge without weight
_BLOCK, _TABLE_VALUES = 1 << 15, 1 << 21  # rows that share a table of borders; all tables together
_Edges = tuple[Array, Array, Array]


@inline
def _take_nearest(waiting: Array, size: int, reach: Array, batch: Array, turn: int) -> int:
    """Move the nearer waiting rows into the batch, and return their number."""
    bound, count = np.float32(np.inf), 0
    for draw in range(_DRAWS):
        bound = min(bound, reach[waiting[below(mix(turn, draw), size)]])
    for place in range(size):
        row = waiting[place]
        batch[count] = waiting[place - count] = row
        count += reach[row] <= bound
    return count


@kernel
def _spread(
    edges: _Edges, reach: Array, nearest: Array, queue: tuple[Array, Array, Array], size: int
) -> int:
    """Dijkstra's method by batches, and the number of rows that then wait.

    A batch needs no heap, and lets memory work ahead. A row taken too early is simply taken again.
    """
    (starts, targets, lengths), (waiting, batch, queued), done = edges, queue, 0
    while size and done < _ROWS_AT_ONCE:
        count = _take_nearest(waiting, size, reach, batch, done)
        size, done = size - count, done + count
        for place in range(count):
            row, coming = batch[place], starts[batch[min(place + _AHEAD, count - 1)]]
            prefetch(starts, batch[min(place + 2 * _AHEAD, count - 1)])
            for line in range(2):
                prefetch(targets, coming + 16 * line)
                prefetch(lengths, coming + 16 * line)
            queued[row], own = False, reach[row]
            for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                other, through = np.uint32(targets[edge]), own + lengths[edge]
                if through < reach[other]:
                    reach[other], nearest[other] = through, nearest[row]
                    waiting[size] = other
                    size += not queued[other]
                    queued[other] = True
    return size


@kernel
def _cross_borders(
    lo: int,
    hi: int,
    starts: Array,
    targets: Array,
    lengths: Array,
    weights: Array,
    cells: Array,
    reach: Array,
    shortest: Array,
    supports: Array,
) -> None:
    for row in range(lo, hi):
        if cells[row] >= 0:
            paths, support = shortest[cells[row]], supports[cells[row]]
            for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                other = np.uint32(targets[edge])
                cell = np.uint32(cells[other])
                paths[cell] = min(paths[cell], reach[row] + lengths[edge] + reach[other])
                support[cell] += weights[edge] * weights[edge] + ANY_EDGE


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
        waiting, batch = np.empty((2, len(graph) + 1), np.uint32)
        size, queued = len(sources), np.zeros(len(graph), bool)
        waiting[:size], queued[sources] = sources, True
        edges = graph.starts, graph.targets, graph.lengths
        while size:
            size = _spread(edges, self.reach, self.nearest, (waiting, batch, queued), size)

    def borders(self, workers: Workers) -> tuple[Array, Array]:
        """Return the shortest path across each border, and its edges' sum of squared weights."""
        graph, shape, tables = self._graph, (len(self.sources),) * 2, {}
        edges = graph.starts, graph.targets, graph.lengths, graph.weights

        def task(lo: int, hi: int) -> None:
            tables[lo] = np.full(shape, np.inf, np.float32), np.zeros(shape)
            _cross_borders(lo, hi, *edges, self.nearest, self.reach, *tables[lo])

        count = max(1, _TABLE_VALUES // len(self.sources) ** 2)
        workers.run(task, len(graph), max(_BLOCK, -(-len(graph) // count)))
        shortest, supports = zip(*(tables[lo] for lo in sorted(tables)), strict=True)
        return functools.reduce(np.minimum, shortest), functools.reduce(np.add, supports)
