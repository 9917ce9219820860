"""The Leiden method: move rows, refine the clusters, contract their parts, and begin again."""

from dataclasses import replace

import numpy as np

from unbend.clustering.moves import move_rows, refined, state_of
from unbend.graph.coarse import contracted
from unbend.graph.edges import Graph
from unbend.linalg.union_find import pieces_of
from unbend.runtime.arrays import Array, read_only
from unbend.runtime.rules import number
from unbend.runtime.threads import Workers

RESOLUTION = number(0, 1e9)
ITERATIONS = 2  # of the whole method, each from the clusters of the one before


def numbered(labels: Array) -> Array:
    """Number the labels that occur from 0, in their order."""
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]


def degrees_of(graph: Graph) -> Array:
    return np.diff(np.append(0, graph.weights.cumsum(dtype=float))[graph.starts])


def _iteration(
    graph: Graph,
    degrees: Array,
    price: float,
    labels: Array,
    rng: np.random.Generator,
    workers: Workers,
) -> Array:
    move_rows(state := state_of(graph, degrees, price, labels), rng, workers)
    parts = numbered(refined(graph, state, rng, workers))
    if (count := parts.max() + 1) == len(graph):
        return state.labels
    labels = np.empty(count, np.int32)
    labels[parts] = numbered(state.labels)
    coarse = contracted(graph, parts, workers)
    return _iteration(coarse, np.bincount(parts, degrees), price, labels, rng, workers)[parts]


def leiden(
    graph: Graph,
    resolution: float,
    rng: np.random.Generator,
    workers: Workers,
    degrees: Array | None = None,
    iterations: int = ITERATIONS,
) -> Array:
    """Return connected clusters of high modularity. `degrees` may be those of a fuller graph."""
    degrees, labels = degrees_of(graph) if degrees is None else degrees, np.arange(len(graph))
    price = resolution / (degrees.sum() or 1)
    for _ in range(iterations):
        labels = _iteration(graph, degrees, float(price), labels, rng, workers)
    return pieces_of(graph.starts, graph.targets, within(graph, labels))


def within(graph: Graph, labels: Array) -> Array:
    """Return which edges lie within a cluster, and have any weight."""
    return (np.repeat(labels, np.diff(graph.starts)) == labels[graph.targets]) & (graph.weights > 0)


def with_weights(graph: Graph, kept: Array) -> Graph:
    return replace(graph, weights=read_only(graph.weights * kept))


def coarser(
    graph: Graph, labels: Array, resolution: float, rng: np.random.Generator, workers: Workers
) -> Array:
    """Return clusters that are made of whole ones."""
    degrees = np.bincount(labels, degrees_of(graph))
    return leiden(
        contracted(graph, labels.astype(np.int32), workers), resolution, rng, workers, degrees
    )[labels]


def finer(
    graph: Graph, labels: Array, resolution: float, rng: np.random.Generator, workers: Workers
) -> Array:
    """Return clusters that each lie within one."""
    return leiden(
        with_weights(graph, within(graph, labels)), resolution, rng, workers, degrees_of(graph)
    )
