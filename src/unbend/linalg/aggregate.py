"""Gathers a graph's rows into small groups, the rows of a coarser graph."""

import numpy as np

from unbend.runtime.arrays import Array, read_only
from unbend.runtime.jit import kernel

FIRM = 0.05  # of a row's strongest edge; a weaker one does not join rows in the coarser graph
LEAST_FREE = 0.4  # of a row's weight; with less, it joins a group and founds no mere leftover


@kernel
def _aggregate(starts: Array, targets: Array, weights: Array, groups: Array) -> int:
    """Give each free row, in turn, the free rows that it is firmly tied to. Return the count."""
    count = 0
    for row in range(len(groups)):
        if groups[row] >= 0:
            continue
        strongest, total, free, held, host = 0.0, 0.0, 0.0, 0.0, -1
        for edge in range(starts[row], starts[row + 1]):
            weight, group = weights[edge] * (targets[edge] != row), groups[targets[edge]]
            strongest, total = max(strongest, weight), total + weight
            free += weight * (group < 0)
            if group >= 0 and weight > held:
                held, host = weight, group
        if free < LEAST_FREE * total:
            groups[row] = host
            continue
        groups[row] = count
        for edge in range(starts[row], starts[row + 1]):
            if groups[targets[edge]] < 0 and weights[edge] >= FIRM * strongest:
                groups[targets[edge]] = count
        count += 1
    return count


def aggregate(starts: Array, targets: Array, weights: Array) -> tuple[Array, int]:
    """Return each row's group, and the number of groups."""
    groups = np.full(len(starts) - 1, -1, np.int32)
    return groups, _aggregate(read_only(starts), read_only(targets), read_only(weights), groups)


def means_by(groups: Array, values: Array) -> Array:
    sums = np.column_stack([np.bincount(groups, axis) for axis in values.T])
    return (sums / np.bincount(groups)[:, None]).astype(np.float32)
