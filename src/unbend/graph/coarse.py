"""A coarser graph, in which each row stands for a group of rows."""

import numpy as np

from unbend.graph.edges import Graph
from unbend.linalg.aggregate import aggregate
from unbend.runtime.arrays import Array, read_only
from unbend.runtime.jit import kernel
from unbend.runtime.threads import Workers

_BLOCKS, _LEAST_BLOCK = 64, 1024  # each block needs scratch as long as the coarse graph


@kernel
def _contract(
    lo: int,
    hi: int,
    edges: tuple[Array, Array, Array],
    groups: Array,
    members: tuple[Array, Array],
    slots: Array,
    out: tuple[Array, Array, Array],
) -> int:
    """Add up the weights from each group to each other one. Return the number of sums."""
    (starts, targets, weights), (firsts, rows), (counts, others, sums), end = edges, members, out, 0
    for group in range(lo, hi):
        begin = end
        for row in rows[firsts[group] : firsts[group + 1]]:
            for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                other = np.uint32(groups[np.uint32(targets[edge])])
                fresh = slots[other] < begin
                others[end], sums[end] = other, 0
                slots[other] = end if fresh else slots[other]
                sums[slots[other]] += weights[edge] * (other != group)
                end += fresh
        counts[group] = end - begin
    return end


def coarsened(graph: Graph, workers: Workers) -> tuple[Array, Graph]:
    """Return each row's group, and the graph of the groups. All its lengths are 1."""
    groups, _ = aggregate(graph.starts, graph.targets, graph.weights)
    return groups, contracted(graph, groups, workers)


def members_of(groups: Array) -> tuple[Array, Array]:
    """Return where each group starts among the rows sorted by group, and those rows."""
    rows = np.sort(groups.astype(np.int64) << 32 | np.arange(len(groups))) & 2**32 - 1
    return np.append(0, np.bincount(groups).cumsum()), rows


def contracted(graph: Graph, groups: Array, workers: Workers) -> Graph:
    """Return the graph of int32 groups, numbered from 0. Edges within a group get no weight."""
    edges, members = (graph.starts, graph.targets, graph.weights), members_of(groups)
    rows, count, degrees = members[1], len(members[0]) - 1, np.diff(graph.starts)
    starts, blocks = np.zeros(count + 1, np.int64), {}

    def task(lo: int, hi: int) -> None:
        room = degrees[rows[members[0][lo] : members[0][hi]]].sum()
        out = starts[1:], np.empty(room, np.int32), np.empty(room, np.float32)
        end = _contract(lo, hi, edges, groups, members, np.full(count, -1, np.int32), out)
        blocks[lo] = out[1][:end].copy(), out[2][:end].copy()

    workers.run(task, count, block := max(_LEAST_BLOCK, -(-count // _BLOCKS)))
    np.cumsum(starts, out=starts)
    targets, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)

    def join(lo: int, hi: int) -> None:
        targets[starts[lo] : starts[hi]], weights[starts[lo] : starts[hi]] = blocks.pop(lo)

    workers.run(join, count, block)
    lengths = np.broadcast_to(np.float32(1), weights.shape)
    return Graph(*map(read_only, (starts, targets, weights, lengths)))
