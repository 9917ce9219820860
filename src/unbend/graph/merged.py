"""The graph in which each group of near copies is one row."""

import numpy as np

from unbend.graph.edges import Graph
from unbend.graph.near_copies import NearCopies
from unbend.runtime.arrays import Array, read_only


def _ends(graph: Graph) -> tuple[Array, Array]:
    return np.repeat(np.arange(len(graph), dtype=np.int32), np.diff(graph.starts)), graph.targets


def merged(graph: Graph, copies: NearCopies, weights: Array) -> Graph:
    """Keep the edges between single rows, and add the new lists, which have these weights."""
    n, found = len(copies.firsts), copies.lists
    anew = np.zeros(n, bool)
    anew[copies.searched] = True
    sources, targets = (copies.groups[end] for end in _ends(graph))
    touched = anew[sources] | anew[targets]

    # Each pair of groups gets one edge: its strongest, old or new.
    listing, listed = np.repeat(copies.searched, weights.shape[1]), found.indices.ravel()
    kept = (weights.ravel() > 0) & (listed >= 0)
    new = listing[kept], listed[kept], weights.ravel()[kept], found.lengths.ravel()[kept]
    old = sources[touched], targets[touched], graph.weights[touched], graph.lengths[touched]
    back = new[1], new[0], *new[2:]
    first, second, weight, length = map(np.concatenate, zip(old, new, back, strict=True))
    order = np.lexsort((-weight, second, first))
    pairs = first[order].astype(np.int64) * n + second[order]
    order = order[(np.diff(pairs, prepend=-1) > 0) & (first != second)[order]]

    plain = ~touched
    slots = np.searchsorted(sources[plain], first[order])
    columns = (targets, second), (graph.weights, weight), (graph.lengths, length)
    edges = (np.insert(before[plain], slots, added[order]) for before, added in columns)
    degrees = np.bincount(sources[plain], minlength=n) + np.bincount(first[order], minlength=n)
    return Graph(*map(read_only, (np.append(0, degrees.cumsum()), *edges)))
