"""Whether the map agrees with the data on which of two rows is nearer to a third."""

import numpy as np

from unbend.quality.distances import Distances
from unbend.quality.ranks import from_queries, queries_per_block
from unbend.quality.sampling import Score, estimate
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.threads import Workers

_BLOCK = 2048  # triplets: some milliseconds, even with thousands of columns


def orders(distances: Distances, triplets: Array, workers: Workers) -> Array:
    """Return -1 where a triplet's second row is nearer to its first than its third is, 0 or 1."""
    signs = np.empty(triplets.shape[1])

    def task(lo: int, hi: int) -> None:
        anchor, one, other = triplets[:, lo:hi]
        signs[lo:hi] = np.sign(distances.between(anchor, one) - distances.between(anchor, other))

    workers.run(task, len(signs), _BLOCK)
    return signs


def sampled_accuracy(
    truth: Distances,
    shown: Distances,
    n: int,
    count: int,
    rng: np.random.Generator,
    workers: Workers,
) -> Score:
    """A tie in the data allows either order. A tie in the map alone is half right."""
    triplets = rng.integers(0, n, (3, count))
    triplets = triplets[:, (triplets != np.roll(triplets, 1, axis=0)).all(axis=0)]
    true, mapped = (orders(distances, triplets, workers) for distances in (truth, shown))
    return estimate(np.where(true == 0, 1, (1 + true * mapped) / 2), np.inf)


@inline
def _up_to(tree: Array, level: int) -> int:
    count = 0
    while level:
        count, level = count + tree[level], level & (level - 1)
    return count


@kernel
def _half_faults(true: Array, by_true: Array, shown: Array, by_shown: Array, scratch: Array) -> int:
    """Count 2 for a pair that the map turns round and 1 for one it ties, with a Fenwick tree."""
    levels, tree, level = scratch[0], scratch[1], 0
    for at in range(len(shown)):
        level += at == 0 or shown[by_shown[at]] != shown[by_shown[at - 1]]
        levels[by_shown[at]] = level
    faults = nearer = 0
    for row in by_true:
        while true[by_true[nearer]] < true[row]:
            level, nearer = levels[by_true[nearer]], nearer + 1
            while level < len(tree):
                tree[level] += 1
                level += level & -level
        faults += 2 * nearer - _up_to(tree, levels[row]) - _up_to(tree, levels[row] - 1)
    return faults


def exact_accuracy(truth: Distances, shown: Distances, n: int, workers: Workers) -> Score:
    """The same over all triplets of three different rows."""
    everyone, faults = np.arange(n), np.empty(n)
    tables = truth.to(everyone), shown.to(everyone)

    def task(lo: int, hi: int) -> None:
        both = (from_queries(table, everyone[lo:hi]) for table in tables)
        for row, (true, mapped) in enumerate(zip(*both, strict=True), lo):
            scratch = np.zeros((2, n + 1), np.int64)
            faults[row] = _half_faults(true, true.argsort(), mapped, mapped.argsort(), scratch)

    workers.run(task, n, queries_per_block(n))
    return estimate(1 - faults / ((n - 1) * (n - 2)), n)
