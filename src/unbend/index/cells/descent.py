"""Improves neighbour lists by offering each row its neighbours' neighbours."""

from itertools import pairwise
from typing import Any

import numpy as np

from unbend.index.pairs import squared_distance
from unbend.runtime.jit import Array, inline, kernel
from unbend.runtime.lanes.top_k import insert, pack
from unbend.runtime.threads import Workers, block_rows, serially

_MOST_LINKS = 32  # followed from a row in each direction; the work grows with their square
_SEEN_SLOTS = 1 << 14  # a forgetful table of the candidates met; it stays in cache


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
def _descent_round(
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


def nn_descent(rows: Array, lists: Array, k: int, n_links: int, workers: Workers) -> None:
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
        _descent_round(lo, hi, rows, links, counts, lists, k, seen, candidates)

    workers.run(task, len(rows), block_rows(4 * descent_work(width) * rows.shape[1]))
