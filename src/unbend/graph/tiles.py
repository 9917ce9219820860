"""A weighted graph laid out for vector code: 16 rows to a tile, a lane each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unbend.graph.edges import Graph
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import kernel
from unbend.runtime.lanes.memory import gather, load, padded_columns, scatter
from unbend.runtime.lanes.ops import multiply_add
from unbend.runtime.lanes.vector import ONE, WIDTH, Depth, depth_of, full
from unbend.runtime.threads import Workers

# Rows are sorted by degree within runs of this length: long enough that a tile's rows have about
# as many edges, short enough that they still share neighbours in the cache.
RUN = 512


class Tiles(NamedTuple):
    """Tile `t` has the rows `rows[t]` and the edges `targets[starts[t] : starts[t + 1]]`.

    A spare lane has row `n`, and a spare edge has weight 0.
    """

    rows: Array
    degrees: Array  # the sum of each row's weights
    starts: Array
    targets: Array
    weights: Array


@kernel
def _pack(lo: int, hi: int, starts: Array, targets: Array, weights: Array, tiles: Tiles) -> None:
    for tile in range(lo, hi):
        for lane in range(WIDTH):
            row, degree = tiles.rows[tile, lane], np.float32(0)
            if row + 1 < len(starts):
                for edge in range(starts[row], starts[row + 1]):
                    slot = tiles.starts[tile] + edge - starts[row]
                    tiles.targets[slot, lane] = targets[edge]
                    tiles.weights[slot, lane] = weights[edge]
                    degree += weights[edge]
            tiles.degrees[tile, lane] = degree


def tile(graph: Graph, workers: Workers) -> Tiles:
    return graph.form("tiles", lambda _: _tiled(graph, workers))


def _tiled(graph: Graph, workers: Workers) -> Tiles:
    n, starts = len(graph), graph.starts
    counts = np.full(-(-n // RUN) * RUN, -1)
    counts[:n] = np.diff(starts)
    runs = np.argsort(-counts.reshape(-1, RUN) * RUN + np.arange(RUN), axis=1)
    order = (runs + np.arange(0, n, RUN)[:, None]).reshape(-1, WIDTH)[: -(-n // WIDTH)]
    tile_starts = np.append(0, counts[order[:, 0]].cumsum())
    slots = (tile_starts[-1], WIDTH)
    tiles = Tiles(
        np.minimum(order, n).astype(np.uint32),
        aligned(order.shape, np.float32),
        tile_starts,
        aligned(slots, np.uint32),
        aligned(slots, np.float32),
    )
    workers.run(_pack, len(order), RUN, starts, graph.targets, graph.weights, tiles)
    return tiles


def tile_lists(indices: Array, weights: Array) -> Tiles:
    """Lay out rows that all have as many edges."""
    (n, k), count = indices.shape, -(-len(indices) // WIDTH)
    rows = np.minimum(np.arange(count * WIDTH, dtype=np.uint32), n).reshape(count, WIDTH)
    targets, lanes = (np.zeros((count * WIDTH, k), dtype) for dtype in (np.uint32, np.float32))
    targets[:n], lanes[:n] = indices, weights
    degrees = np.ascontiguousarray(lanes.cumsum(axis=1)[:, -1]).reshape(rows.shape)
    edges = (
        np.ascontiguousarray(array.reshape(count, WIDTH, k).swapaxes(1, 2)).reshape(-1, WIDTH)
        for array in (targets, lanes)
    )
    return Tiles(rows, degrees, np.arange(count + 1) * k, *edges)


@dataclass
class Positions:
    """Two copies of the positions, padded for `gather`: a pass reads one and writes the other."""

    now: Array
    next: Array
    depth: Depth

    @classmethod
    def of(cls, points: Array) -> "Positions":
        return cls(padded(points), padded(points), depth_of(points.shape[1]))

    def swap(self) -> None:
        self.now, self.next = self.next, self.now

    def points(self) -> Array:
        return self.now[:-1, : len(self.depth)].copy()


def padded(points: Array, dtype: type = np.float32) -> Array:
    """Copy points, with spare columns for `gather` and a spare row for spare lanes."""
    copy = aligned((len(points) + 1, padded_columns(points.shape[1])), dtype)
    copy[:-1, : points.shape[1]] = points
    return copy


@kernel
def _average(lo: int, hi: int, tiles: Tiles, now: Array, out: Array, depth: Depth) -> None:
    for tile in range(lo, hi):
        total = full(np.float32(0), depth)
        for slot in range(tiles.starts[tile], tiles.starts[tile + 1]):
            there = gather(now, tiles.targets, slot, depth)
            total = multiply_add(there, load(tiles.weights, slot, ONE), total)
        total += gather(now, tiles.rows, tile, depth)
        scatter(out, tiles.rows, tile, total / (load(tiles.degrees, tile, ONE) + 1))


def smooth(tiles: Tiles, points: Array, passes: int, workers: Workers) -> Array:
    """Move each point to the weighted mean of itself and its neighbours, `passes` times."""
    positions = Positions.of(points)
    for _ in range(passes):
        arrays = positions.now, positions.next, positions.depth
        workers.run(_average, len(tiles.rows), RUN, tiles, *arrays)
        positions.swap()
    return positions.points()
