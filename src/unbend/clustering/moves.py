"""The two steps of the Leiden method that move single rows (Traag, Waltman and van Eck 2019).

A row gains its edges' weight in a cluster, less `price` times the product of their degrees.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from unbend.graph.coarse import members_of
from unbend.graph.edges import Graph
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.threads import Workers

_BATCH, _LEAST_BATCHES = 8192, 8  # rows that choose at once; in fewer batches too many would clash
_BLOCK = 1024
_MOST_PASSES = 30
_SETTLED = 1e-3  # the share of the rows that may still be moving in a large graph


class State(NamedTuple):
    edges: tuple[Array, Array, Array]
    degrees: Array  # of the rows, with the weight of the edges inside them
    price: float
    labels: Array
    totals: Array  # of the degrees in each cluster


class _Sums(NamedTuple):
    """Scratch for adding up a row's edges by cluster."""

    by_label: Array  # otherwise 0
    met: Array


@inline
def _best(state: State, row: int, parents: Array, sums: _Sums) -> tuple[int, float]:
    """Return the row's best cluster, and its weight there beyond that in its own.

    If there are `parents`, it looks only within its own.
    """
    (starts, targets, weights), own, count = state.edges, state.labels[row], 0
    for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        other, weight = np.uint32(targets[edge]), weights[edge]
        if len(parents):
            weight *= parents[other] == parents[row]
        if weight > 0:
            label = np.uint32(state.labels[other])
            sums.met[count] = label
            count += sums.by_label[label] == 0
            sums.by_label[label] += weight
    cost, held = state.price * state.degrees[row], sums.by_label[own]
    best, most, lead = own, held - cost * (state.totals[own] - state.degrees[row]), 0.0
    for at in range(count):
        label = sums.met[at]
        gain = sums.by_label[label] - cost * state.totals[label]
        if label != own and gain > most:
            best, most, lead = label, gain, sums.by_label[label] - held
        sums.by_label[label] = 0
    return best, lead


@inline
def _move(state: State, row: int, label: Any) -> None:
    state.totals[state.labels[row]] -= state.degrees[row]
    state.totals[label] += state.degrees[row]
    state.labels[row] = label


@kernel
def _choose(
    lo: int, hi: int, rows: Array, state: State, sums: _Sums, out: tuple[Array, Array]
) -> None:
    for at in range(lo, hi):
        out[0][at], out[1][at] = _best(state, rows[at], state.labels[:0], sums)


@kernel
def _carry_out(
    rows: Array, chosen: tuple[Array, Array], state: State, sums: _Sums, waiting: Array
) -> None:
    """Move the rows in turn, and wake their neighbours. A row that is awake chooses again."""
    starts, targets, _ = state.edges
    for at in range(len(rows)):
        row, label, own = rows[at], chosen[0][at], state.labels[rows[at]]
        if waiting[row]:
            label, waiting[row] = _best(state, row, state.labels[:0], sums)[0], False
        else:
            crowding = state.totals[label] - state.totals[own] + state.degrees[row]
            label = label if chosen[1][at] > state.price * state.degrees[row] * crowding else own
        if label != own:
            _move(state, row, label)
            for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                other = np.uint32(targets[edge])
                waiting[other] |= state.labels[other] != label


@kernel
def _merge(
    lo: int,
    hi: int,
    members: tuple[Array, Array],
    parents: Array,
    state: State,
    sums: _Sums,
    joined: Array,
) -> None:
    for row in members[1][members[0][lo] : members[0][hi]]:
        if not joined[row]:
            label = _best(state, row, parents, sums)[0]
            joined[label] |= label != row
            _move(state, row, label)


class _Scratch(threading.local):
    def __init__(self, n: int) -> None:
        self.sums = _Sums(np.zeros(n, np.float32), np.empty(n + 1, np.int32))


def state_of(graph: Graph, degrees: Array, price: float, labels: Array) -> State:
    edges = graph.starts, graph.targets, graph.weights
    return State(
        edges, degrees, price, labels.astype(np.int32), np.bincount(labels, degrees, len(labels))
    )


def move_rows(state: State, rng: np.random.Generator, workers: Workers) -> None:
    """Move rows to their best clusters, until hardly any moves.

    A batch of rows chooses on all threads, and is then moved on one. A row whose neighbour has
    moved meanwhile chooses again, so every move is a gain, whatever the threads.
    """
    n, scratch = len(state.labels), _Scratch(len(state.labels))
    waiting, chosen = np.ones(n, bool), (np.empty(n, np.int32), np.empty(n))

    def choose(lo: int, hi: int, rows: Array) -> None:
        _choose(lo, hi, rows, state, scratch.sums, chosen)

    for _ in range(_MOST_PASSES):
        if len(awake := np.flatnonzero(waiting)) <= _SETTLED * n:
            break
        if (count := len(awake) // _BATCH) < _LEAST_BATCHES:
            _carry_out(rng.permutation(awake), chosen, state, scratch.sums, waiting)
            continue
        for first in rng.permutation(count):
            waiting[rows := awake[first::count].copy()] = False
            workers.run(choose, len(rows), _BLOCK, rows)
            _carry_out(rows, chosen, state, scratch.sums, waiting)


def refined(graph: Graph, state: State, rng: np.random.Generator, workers: Workers) -> Array:
    """Cut each cluster into connected parts: a row that is still alone joins its best one."""
    n, scratch = len(graph), _Scratch(len(graph))
    parts, joined = state_of(graph, state.degrees, state.price, np.arange(n)), np.zeros(n, bool)
    shuffled = rng.permutation(n) if n < _BATCH else np.arange(n)  # order is quicker in memory
    starts, rows = members_of(state.labels[shuffled])
    members, count = (starts, shuffled[rows]), len(starts) - 1

    def merge(lo: int, hi: int) -> None:
        _merge(lo, hi, members, state.labels, parts, scratch.sums, joined)

    workers.run(merge, count, max(1, count * _BATCH // n))
    return parts.labels
