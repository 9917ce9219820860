"""Rounds of blocks, in which a round needs the one before, without a return to Python in between.

Waking a thread takes as long as a round of a mid-sized layout on many cores. So threads stay in the
kernel, take numbered tickets, and spin briefly until the blocks of earlier rounds are done.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline
from unbend.runtime.lanes.memory import Memory
from unbend.runtime.lanes.vector import vector_op
from unbend.runtime.threads import Workers, cores

_TAKEN, _DONE = 0, 16  # places of the counters, a cache line apart
_SPINS = 50_000  # some 100 microseconds; a thread that keeps others longer has lost its core
_NAP = 2e-4  # seconds


class Tickets(NamedTuple):
    """Ticket `t` stands for block `t % per_round` of round `t // per_round`."""

    counters: Array
    per_round: int
    end: int


def _atomic(counters: Any, operation: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, data: Any, index: Any, *values: Any) -> Any:
        pointer = builder.gep(Memory(context, builder, counters, data).array.data, [index])
        return operation(builder, pointer, *values)

    return types.int64, generate


@vector_op
def _read(_: Any, counters: Any, at: Any) -> Any:
    return _atomic(counters, lambda b, pointer: b.load_atomic(pointer, "acquire", 8))


@vector_op
def _count_up(_: Any, counters: Any, at: Any) -> Any:
    one = ir.IntType(64)(1)
    return _atomic(counters, lambda b, pointer: b.atomic_rmw("add", pointer, one, "release"))


@vector_op
def _raise_from(_: Any, counters: Any, at: Any, expected: Any) -> Any:
    """Add 1 if the counter has the expected value. Return the value that it had."""

    def swap(builder: Any, pointer: Any, value: Any) -> Any:
        pair = builder.cmpxchg(pointer, value, builder.add(value, value.type(1)), "seq_cst")
        return builder.extract_value(pair, 0)

    return _atomic(counters, swap)


@inline
def take(tickets: Tickets) -> int:
    """Return a ticket whose earlier rounds are done, or -1 if none comes soon."""
    for _ in range(_SPINS):
        ticket = _read(tickets.counters, _TAKEN)
        if ticket >= tickets.end:
            break
        is_due = _read(tickets.counters, _DONE) >= ticket - ticket % tickets.per_round
        if is_due and _raise_from(tickets.counters, _TAKEN, ticket) == ticket:
            return ticket
    return -1


@inline
def hand_in(tickets: Tickets) -> None:
    _count_up(tickets.counters, _DONE)


def run_rounds(
    task: Callable[[Tickets], None], first: int, end: int, per_round: int, workers: Workers
) -> None:
    """Work off the tickets from `first` to `end`, by calls of `task(tickets)`."""
    tickets = Tickets(counters := np.full(_DONE + 1, first, np.int64), per_round, end)

    def work(*_: int) -> None:
        try:
            task(tickets)
            while counters[_TAKEN] < end:
                time.sleep(_NAP)
                task(tickets)
        finally:  # after a failure or Ctrl-C, the others stop too
            counters[_TAKEN] = end

    workers.run(work, min(workers.count, cores(), per_round), 1)
