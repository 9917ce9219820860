"""Which edges are too long: at all, for their surroundings, or to hold in a map."""

import numpy as np

from unbend.data.metrics import BOUNDS
from unbend.data.space import Space
from unbend.graph.edges import Graph
from unbend.index.rows import NeighborLists
from unbend.linalg.union_find import pieces_of
from unbend.runtime.arrays import Array, read_only
from unbend.runtime.jit import kernel
from unbend.runtime.threads import Workers, block_rows

_ROUNDING = 1e-6
_RIGHT_ANGLE = 1e-5  # float32 leaves a cosine distance of 1 within this, over many columns


def connected(lists: NeighborLists, space: Space, limit: float | None) -> NeighborLists:
    """Turn neighbours at `limit` or beyond into gaps.

    Without a limit, those go that have nothing in common with their row. Only ties chose them.
    """
    name, default = space.metric.name, limit is None
    if limit is None:
        limit = 1.0 if (space.kind, name) == ("sparse", "cosine") else BOUNDS.get(name, np.inf)
    if limit == np.inf:
        return lists
    distances = space.distances(lists.lengths)
    cut = distances >= limit * (1 - _ROUNDING)
    if default and name == "cosine":
        cut |= np.logical_or.accumulate(np.abs(distances - 1) < _RIGHT_ANGLE, axis=1)
    return NeighborLists(np.where(cut, -1, lists.indices), np.where(cut, np.inf, lists.lengths))


@kernel
def _mark_near(
    lo: int,
    hi: int,
    edges: tuple[Array, Array, Array],
    radii: Array,
    factors: Array,
    near: Array,
    degrees: Array,
) -> None:
    starts, targets, lengths = edges
    for row in range(lo, hi):
        count = 0
        for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            other = np.uint32(targets[edge])
            near[edge] = lengths[edge] <= min(
                factors[row] * radii[other], factors[other] * radii[row]
            )
            count += near[edge]
        degrees[row] = count


def near_edges(graph: Graph, radii: Array, factors: Array, workers: Workers) -> Graph:
    near, degrees = np.empty(len(graph.targets), bool), np.zeros(len(graph) + 1, np.int64)
    edges = (graph.starts, graph.targets, graph.lengths)
    block = block_rows(len(near) / len(graph), 1 << 14)
    workers.run(_mark_near, len(graph), block, edges, radii, factors, near, degrees[1:])
    if near.all():
        return graph
    kept = (values[near] for values in (graph.targets, graph.weights, graph.lengths))
    return Graph(*map(read_only, (degrees.cumsum(), *kept)))


@kernel
def _holding(
    lo: int,
    hi: int,
    edges: tuple[Array, Array, Array],
    points: Array,
    longest: float,
    faintest: float,
    holds: Array,
) -> None:
    starts, targets, weights = edges
    for row in range(lo, hi):
        for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            other, squared = np.uint32(targets[edge]), np.float32(0)
            for axis in range(points.shape[1]):
                offset = points[row, axis] - points[other, axis]
                squared += offset * offset
            holds[edge] = (squared < longest**2) & (weights[edge] >= faintest)


def held_pieces(
    graph: Graph, points: Array, longest: float, faintest: float, workers: Workers
) -> Array:
    edges, holds = (graph.starts, graph.targets, graph.weights), np.empty(len(graph.targets), bool)
    block = block_rows(64 * points.shape[1] * len(holds) / len(graph), 1 << 14)
    workers.run(_holding, len(graph), block, edges, points, longest, faintest, holds)
    return pieces_of(graph.starts, graph.targets, holds)
