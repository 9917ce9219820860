"""Improve neighbour lists with distances between single pairs of rows."""

from itertools import pairwise
from typing import Any

import numpy as np

from unbend.neighbors.keys import empty_lists, insert, pack
from unbend.neighbors.measures import ONE
from unbend.runtime.jit import Array, inline, kernel
from unbend.runtime.lanes import WIDTH, depth_of, total
from unbend.runtime.lanes_distance import add_squares, as_floats, no_squares
from unbend.runtime.lanes_memory import load, load_some
from unbend.runtime.threads import Workers, block_rows, serially

_STRIDE = depth_of(4)  # independent sums, to keep the multiply-add units busy
_MOST_LINKS = 32  # followed from a row in each direction; the work grows with their square
_SEEN_SLOTS = 1 << 14  # a forgetful table of the candidates met; it stays in cache


@inline
def squared_distance(left: Array, i: int, right: Array, j: int) -> Any:
    columns, column = left.shape[1], 0
    wide, narrow = no_squares(left, _STRIDE), no_squares(left, ONE)
    while column + WIDTH * len(_STRIDE) <= columns:
        wide = add_squares(
            load(left, (i, column), _STRIDE), load(right, (j, column), _STRIDE), wide
        )
        column += WIDTH * len(_STRIDE)
    while column + WIDTH <= columns:
        narrow = add_squares(load(left, (i, column), ONE), load(right, (j, column), ONE), narrow)
        column += WIDTH
    rest = columns - column
    narrow = add_squares(
        load_some(left, (i, column), rest), load_some(right, (j, column), rest), narrow
    )
    return total(as_floats(wide)) + total(as_floats(narrow))


@kernel
def _rerank(queries: Array, shortlists: Array, rows: Array, lists: Array) -> None:
    for query in range(len(queries)):
        for slot in range(shortlists.shape[1]):
            row = shortlists[query, slot]
            if row >= 0:
                insert(lists, query, pack(squared_distance(queries, query, rows, row), row))


def rerank(queries: Array, shortlists: Array, rows: Array, k: int) -> Array:
    """Return lists of the `k` shortlisted rows that are nearest in all columns."""
    lists = empty_lists(len(queries), k)
    _rerank(queries, shortlists, rows, lists)
    return lists


@inline
def _insert_if_new(lists: Array, row: int, k: int, key: Any) -> None:
    if key < lists[row, k - 1]:
        known = False
        for slot in range(lists.shape[1]):
            known |= (lists[row, slot] ^ key) & 0xFFFFFFFF == 0
        if not known:
            insert(lists, row, key)


@kernel
def merge(found: Array, lists: Array, k: int) -> None:
    for row in range(len(lists)):
        for slot in range(k):
            _insert_if_new(lists, row, k, found[row, slot])


@kernel
def _link(lo: int, hi: int, lists: Array, links: Array, one_way: Array) -> None:
    """List each row's nearest, and mark those that do not list it in turn."""
    width = one_way.shape[1]
    for row in range(lo, hi):
        for slot in range(width):
            other = np.int32(lists[row, slot + 1])
            links[row, slot], mutual = other if other >= 0 else row, other < 0
            for back in range(1, width + 1):
                mutual |= np.int32(lists[np.uint32(links[row, slot]), back]) == row
            one_way[row, slot] = not mutual


@kernel
def _link_back(
    lo: int, hi: int, first: int, last: int, one_way: Array, links: Array, counts: Array
) -> None:
    for row in range(lo, hi):
        for slot in range(first, last):
            other = links[row, slot]
            if one_way[row, slot] and counts[other] < links.shape[1]:
                links[other, counts[other]] = row
                counts[other] += 1


@kernel
def _descend(
    lo: int,
    hi: int,
    rows: Array,
    links: Array,
    counts: Array,
    lists: Array,
    k: int,
    seen: Array,
    candidates: Array,
) -> None:
    for row in range(lo, hi):
        stamp, found = row << 32, 0
        for slot in range(k):
            seen[lists[row, slot] & (_SEEN_SLOTS - 1)] = stamp | (lists[row, slot] & 0xFFFFFFFF)
        for step in range(counts[row] + 1):
            via = links[row, step] if step < counts[row] else row
            for slot in range(counts[via]):
                other = links[via, slot]
                candidates[found] = other
                found += seen[other & (_SEEN_SLOTS - 1)] != stamp | other
                seen[other & (_SEEN_SLOTS - 1)] = stamp | other
        for i in range(found):
            other = candidates[i]
            _insert_if_new(lists, row, k, pack(squared_distance(rows, row, rows, other), other))


def descent_work(n_links: int) -> int:
    """Return about how many distances one round computes for a row."""
    return 2 * min(n_links, _MOST_LINKS) ** 2


def descend(rows: Array, lists: Array, k: int, n_links: int, workers: Workers) -> None:
    """Offer each row its neighbours' neighbours (Dong, Charikar and Li 2011), in place.

    A row reads the links of the last round and writes only its own list, so threads cannot race.
    """
    width = min(n_links, _MOST_LINKS)
    n, one_way = len(rows), np.empty((len(rows), width), bool)
    links, counts = np.empty((n, 2 * width), np.int32), np.full(n, width, np.int32)
    workers.run(_link, n, block_rows(16 * width**2), lists, links, one_way)
    for first, last in pairwise((0, width // 4, width // 2, width)):  # near ranks get the room
        serially(_link_back, n, first, last, one_way, links, counts)

    def task(lo: int, hi: int) -> None:
        seen = np.full(_SEEN_SLOTS, -1, np.int64)
        candidates = np.empty((2 * width + 1) ** 2, np.int32)
        _descend(lo, hi, rows, links, counts, lists, k, seen, candidates)

    workers.run(task, len(rows), block_rows(4 * descent_work(width) * rows.shape[1]))
