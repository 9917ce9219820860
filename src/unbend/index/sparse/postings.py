"""The approximate search among sparse rows, which does not meet every pair.

The holders of each column are sorted by a weighted min-hash of their other columns (Broder 1997),
and a row meets those that stand beside it. That is all holders of a rare column, and of a common
one those that share further columns. Descent finds the rest. New rows are searched exactly.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from unbend.data.measures import Measure
from unbend.data.sparse_rows import Compressed, compressed
from unbend.index.descent import SEEN_SLOTS, Links, insert_if_new, is_new, linked, two_steps_away
from unbend.index.recall import RECALL, TIE, first_good_enough, shortfall
from unbend.index.sparse.inverted import InvertedIndex, add_values, correction, measure_shortlists
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.memory import prefetch
from unbend.runtime.lanes.top_k import empty_lists, pack, unpack
from unbend.runtime.seeds import mix, new_key
from unbend.runtime.threads import Workers, block_rows, serially

_BUDGET, _GROWTH = 8.0, 1.5  # holders to meet in a round for each neighbour wanted; its growth
_SAMPLE = 512
_FIRST_ROUNDS = 2  # of holders, before any descent
_WORTHWHILE = 0.3  # of the recall that is missing; if descent gains less, more holders do better
_CANCELLED = 1e-8  # of a row's own sum
_WIDE, _MOST_WIDE = 20, 2048  # one row in so many is searched exactly, up to this count
_SIGNED = 3  # columns that make a row's signature
_LONG = 16  # times a row's values; a longer candidate is bisected rather than read
_AHEAD = 8  # candidates that are fetched before their turn
# Meeting a row costs as much as this many of its values more. An exact search gets through so many
# times as many rows in that time, and an approximate one meets about so many for each neighbour.
_PAIR_OVERHEAD, _EXACT_LEAD, _USUAL_MEETINGS = 12, 3.0, 75


class _Table(NamedTuple):
    rows: Compressed
    pairs: Array  # their columns and the bits of their values side by side, for one fetch
    negated: int
    sums: Array  # of each row against a row of zeros


class _Sample(NamedTuple):
    rows: Array
    truth: Array  # the measure's values to their true neighbours

    def shortfall(self, found: Array) -> float:
        return shortfall(found[:, 1:] <= self.truth[:, -1:] * TIE)


class _Scratch(NamedTuple):
    values: Array  # of one row, by column; otherwise 0
    seen: Array
    candidates: Array


@inline
def _with_long_row(measure: Measure, table: _Table, row: int, other: Any) -> tuple[float, float]:
    """Return what `other` adds to the row's own sums, by looking up the row's columns in it."""
    starts, columns, values = table.rows
    first = table.sums[0, other]
    second = table.sums[1, other]
    for at in range(starts[row], starts[row + 1]):
        lo, hi = np.int64(starts[other]), np.int64(starts[other + 1]) - 1
        while lo < hi:
            middle = (lo + hi) // 2
            lo, hi = (middle + 1, hi) if columns[middle] < columns[at] else (lo, middle)
        if columns[lo] == columns[at]:
            x, y = np.float64(values[at]), np.float64(values[lo])
            above, below = correction(measure, columns[at] == table.negated, x, y, 0.0)
            first, second = first + above, second + below
    return first, second


@inline
def _offer(
    measure: Measure, table: _Table, row: int, count: int, lists: Array, k: int, scratch: _Scratch
) -> None:
    """Measure the candidates by correcting the row's own sums in each of their columns."""
    (starts, columns, values), dense, candidates = table.rows, scratch.values, scratch.candidates
    own = 0.0, 0.0
    for at in range(starts[row], starts[row + 1]):
        dense[columns[at]] = values[at]
        own = add_values(
            measure, columns[at] == table.negated, np.float64(values[at]), 0.0, own[0], own[1]
        )
    for i in range(count):
        prefetch(starts, candidates[i])
    for i in range(-_AHEAD, count):
        coming = candidates[min(i + _AHEAD, max(count - 1, 0))] if count else row
        prefetch(table.pairs, starts[coming])
        prefetch(table.pairs, starts[coming + 1])
        if i < 0:
            continue
        (first, second), other = own, np.int64(candidates[i])
        end = starts[other + 1]
        if end - starts[other] > _LONG * (starts[row + 1] - starts[row] + 1):
            more, end = _with_long_row(measure, table, row, other), starts[other]
            first, second = first + more[0], second + more[1]
        for at in range(np.uint64(starts[other]), np.uint64(end)):
            column = table.pairs[at, 0]
            y = np.float64(np.uint32(table.pairs[at, 1]).view(np.float32))
            x, negated = np.float64(dense[column]), column == table.negated
            both = add_values(measure, negated, x, y, 0.0, 0.0)
            alone = add_values(measure, negated, x, 0.0, 0.0, 0.0)
            first, second = first + (both[0] - alone[0]), second + (both[1] - alone[1])
        insert_if_new(lists, row, k, pack(max(first, 0.0) / (second + measure.divisor), other))
    for at in range(starts[row], starts[row + 1]):
        dense[columns[at]] = 0


@kernel
def _sign(lo: int, hi: int, table: _Table, key: np.uint64, draws: Array, signatures: Array) -> None:
    """Draw a few of each row's columns by their squares, alike for rows that are alike."""
    starts, columns, values = table.rows
    for row in range(lo, hi):
        for at in range(starts[row], starts[row + 1]):
            column = np.int64(columns[at])
            draw = np.float64(mix(key, column) >> np.uint64(32)) / np.float64(values[at]) ** 2
            for slot in range(_SIGNED):
                if draw < draws[row, slot]:
                    draws[row, slot], draw = draw, draws[row, slot]
                    signatures[row, slot], column = column, signatures[row, slot]


def _signatures(table: _Table, key: np.uint64, workers: Workers) -> Array:
    shape = len(table.rows[0]) - 1, _SIGNED
    workers.run(
        _sign, shape[0], 1 << 14, table, key, np.full(shape, np.inf), found := np.full(shape, -1)
    )
    return found


@kernel
def _key_holders(
    lo: int, hi: int, table: _Table, signatures: Array, bits: tuple[int, int], keys: Array
) -> None:
    """A key is a column, hashes of two other columns of the signature, and the row."""
    (starts, columns, _), (hash_bits, row_bits) = table.rows, bits
    for row in range(lo, hi):
        for at in range(starts[row], starts[row + 1]):
            key, slot = np.int64(columns[at]), 0
            for _ in range(_SIGNED - 1):
                slot += signatures[row, slot] == columns[at]
                hashed = np.int64(mix(1, signatures[row, slot]) >> np.uint64(1))
                key, slot = key << hash_bits | hashed >> 63 - hash_bits, slot + 1
            keys[at] = key << row_bits | row


@kernel
def _find_places(lo: int, hi: int, holders: Array, ends: Array, places: Array) -> None:
    for place in range(lo, hi):
        places[ends[holders[place]]] = place
        ends[holders[place]] += 1


def _sorted_holders(
    table: _Table, n_columns: int, key: np.uint64, workers: Workers
) -> tuple[Array, Array]:
    """Return each column's holders in turn, and where each stored value stands among them."""
    n, keys = len(table.rows[0]) - 1, np.empty(len(table.rows[1]), np.int64)
    bits = (63 - n_columns.bit_length() - n.bit_length()) // (_SIGNED - 1), n.bit_length()
    workers.run(_key_holders, n, 1 << 14, table, _signatures(table, key, workers), bits, keys)
    keys.sort()
    holders = (keys & 2 ** bits[1] - 1).astype(np.int32)
    serially(_find_places, len(holders), holders, table.rows[0].copy(), keys)
    return holders, keys


@kernel
def _meet_holders(
    lo: int,
    hi: int,
    measure: Measure,
    table: _Table,
    postings: tuple[Array, Array, Array, Array],
    budget: int,
    lists: Array,
    k: int,
    scratch: _Scratch,
) -> None:
    """`postings`: the columns' starts, their holders, each value's place there, and small rows."""
    (starts, columns, values), (firsts, holders, places, smallest) = table.rows, postings
    for row in range(lo, hi):
        count, total = 0, 0.0
        for slot in range(k):
            is_new(scratch.seen, row, lists[row, slot])
        scratch.candidates[0] = row
        count += is_new(scratch.seen, row, row)
        for other in smallest:  # rows that share nothing are nearest if they are small
            scratch.candidates[count] = other
            count += is_new(scratch.seen, row, other)
        for at in range(starts[row], starts[row + 1]):
            total += np.float64(values[at]) ** 2
            prefetch(holders, places[at])
        spare, rest = budget, total  # what rare columns leave goes to the others
        for at in range(starts[row], starts[row + 1]):
            size = firsts[columns[at] + 1] - firsts[columns[at]]
            square = np.float64(values[at]) ** 2
            if size * total <= budget * square:
                spare, rest = spare - size, rest - square
        each = max(budget / total, spare / max(rest, _CANCELLED * total))
        for at in range(starts[row], starts[row + 1]):
            share = int(min(each * np.float64(values[at]) ** 2, budget)) + 1
            first, end = firsts[columns[at]], firsts[columns[at] + 1]
            begin = max(min(places[at] - share // 2, end - share), first)
            for place in range(begin, min(begin + share, end)):
                scratch.candidates[count] = holders[place]
                count += is_new(scratch.seen, row, holders[place])
        _offer(measure, table, row, count, lists, k, scratch)


@kernel
def _descent_round(
    lo: int,
    hi: int,
    measure: Measure,
    table: _Table,
    links: Links,
    lists: Array,
    k: int,
    scratch: _Scratch,
) -> None:
    for row in range(lo, hi):
        for slot in range(k):
            is_new(scratch.seen, row, lists[row, slot])
        count = two_steps_away(row, links, scratch.seen, scratch.candidates)
        _offer(measure, table, row, count, lists, k, scratch)


def _table_of(index: InvertedIndex) -> _Table:
    rows = compressed(index.rows.matrix)
    return _Table(
        rows, np.column_stack([rows[1], rows[2].view(np.uint32)]), index.negated, index.tables[2]
    )


def _affordable(index: InvertedIndex) -> float:
    """Return how many rows each may meet in the time of an exact search."""
    n = len(index.rows)
    return n / (_EXACT_LEAD * (index.rows.matrix.nnz / n + _PAIR_OVERHEAD))


def is_worthwhile(index: InvertedIndex, k: int) -> bool:
    return _affordable(index) > _USUAL_MEETINGS * k


def _attempts(
    index: InvertedIndex, k: int, sample: _Sample, rng: np.random.Generator, workers: Workers
) -> Iterator[tuple[float, Array]]:
    """Yield each shortfall and its lists, while more effort gains more than exact searches."""
    table, (n, n_columns) = _table_of(index), index.rows.shape
    rows, lists, longest = table.rows, empty_lists(n, k), int(np.diff(table.rows[0]).max())
    firsts = index.tables[1][0]
    smallest = np.argsort(index.tables[2][0], kind="stable")[:k].astype(np.int32)

    def shortfall_after(step: Callable[..., None], room: int, *arguments: Any) -> float:
        def task(lo: int, hi: int) -> None:
            scratch = _Scratch(
                np.zeros(n_columns, np.float32), np.full(SEEN_SLOTS, -1), np.empty(room, np.int32)
            )
            step(lo, hi, index.measure, table, *arguments, lists, k, scratch)

        workers.run(
            task, n, block_rows(16 * room * (len(rows[1]) / n + _PAIR_OVERHEAD), multiple=1)
        )
        return sample.shortfall(unpack(lists[sample.rows], k)[1])

    links, missing = None, 1.0
    for turn in itertools.count():
        budget, at_first = int(_BUDGET * k * _GROWTH ** max(turn - _FIRST_ROUNDS, 0)), missing
        postings = (
            firsts,
            *_sorted_holders(table, n_columns, new_key(rng), workers),
            smallest[: k * (not turn)],
        )
        missing = shortfall_after(_meet_holders, 2 * budget + longest + k + 2, postings, budget)
        before = np.inf if turn + 1 >= _FIRST_ROUNDS else 0
        yield missing, lists
        while missing < (1 - _WORTHWHILE) * before:
            links = linked(lists, min(k, n) - 1, links, workers)
            room = (links.rows.shape[1] + 1) ** 2
            before, missing = missing, shortfall_after(_descent_round, room, links)
            yield missing, lists
        exact_gain = (missing + 1 - RECALL) * _GROWTH * budget / _affordable(index)
        if turn >= _FIRST_ROUNDS and at_first - missing < exact_gain:
            return


def approximate_sparse(
    index: InvertedIndex, k: int, rng: np.random.Generator, workers: Workers
) -> tuple[InvertedIndex, Array, tuple[Array, Array]]:
    """Return an index in which like rows lie together, their order, and each one's `k` nearest."""
    order = np.lexsort(_signatures(_table_of(index), new_key(rng), workers).T[::-1])
    index = replace(index, rows=index.rows[order])
    drawn = rng.choice(len(order), min(len(order), _SAMPLE), False)
    sample = _Sample(drawn, index.query(index.rows[drawn], k, workers)[1])
    indices, measured = unpack(first_good_enough(_attempts(index, k, sample, rng, workers)), k)
    # Corrected sums lose the digits of rows that are nearly equal, so those are measured again.
    rows, _, own = index.tables
    again = np.flatnonzero(measured[:, 1] <= _CANCELLED * own[0])
    exact, some = empty_lists(len(again), k), compressed(index.rows.matrix[again])
    measure_shortlists(index.measure, index.negated, some, rows, indices[again], exact)
    indices[again], measured[again] = unpack(exact, k)
    # The sample may miss a rare group. Its rows have the widest neighbourhoods, so they meet all.
    # Such rows also miss most, so further ones follow for as long as the recall falls short.
    widest, step = np.argsort(-measured[:, -1], kind="stable"), min(len(order) // _WIDE, _MOST_WIDE)
    for first in range(0, len(order), step):
        wide = np.sort(widest[first : first + step])
        indices[wide], measured[wide] = index.query(index.rows[wide], k, workers)
        if sample.shortfall(measured[sample.rows]) <= 0:
            break
    return index, order, (indices, measured)
