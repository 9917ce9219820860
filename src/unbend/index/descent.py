"""Improves neighbour lists by offering each row its neighbours' neighbours."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from unbend.index.scans.pairs import fetch_early, squared_distance
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.top_k import insert, pack
from unbend.runtime.threads import Workers, block_rows, serially

_MOST_LINKS = 32  # followed from a row in each direction; the work grows with their square
_AHEAD, _MOST_FETCHED = 4, 128  # candidates; values of each
SEEN_SLOTS = 1 << 14  # a forgetful table of the candidates met; it stays in cache


class Links(NamedTuple):
    """Each row's nearest, and some of the rows that list it."""

    rows: Array
    counts: Array
    fresh: Array  # whether the last round lacked the link


@inline
def insert_if_new(lists: Array, row: int, k: int, key: Any) -> None:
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
            insert_if_new(lists, row, k, found[row, slot])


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


@inline
def is_new(seen: Array, row: int, other: Any) -> bool:
    """Whether a row has not lately met another, which it has now."""
    slot, mark = other & (SEEN_SLOTS - 1), row << 32 | other & 0xFFFFFFFF
    fresh, seen[slot] = seen[slot] != mark, mark
    return fresh


@inline
def two_steps_away(row: int, links: Links, seen: Array, candidates: Array) -> int:
    """List the rows that a fresh link has brought within two steps, and return their number."""
    found = 0
    for step in range(links.counts[row] + 1):
        is_link = step < links.counts[row]
        via, fresh = (links.rows[row, step], links.fresh[row, step]) if is_link else (row, False)
        for slot in range(links.counts[via]):
            if fresh or links.fresh[via, slot]:
                candidates[found] = links.rows[via, slot]
                found += is_new(seen, row, links.rows[via, slot])
    return found


@kernel
def _mark_old(lo: int, hi: int, links: Links, before: Links) -> None:
    for row in range(lo, hi):
        for slot in range(links.counts[row]):
            known = False
            for other in range(before.rows.shape[1]):
                known |= before.rows[row, other] == links.rows[row, slot]
            links.fresh[row, slot] = not known


@kernel
def _descent_round(
    lo: int,
    hi: int,
    rows: Array,
    links: Links,
    lists: Array,
    k: int,
    seen: Array,
    candidates: Array,
) -> int:
    """Return the number of distances, which the benchmarks count."""
    measured = 0
    for row in range(lo, hi):
        for slot in range(k):
            is_new(seen, row, lists[row, slot])
        count = two_steps_away(row, links, seen, candidates)
        for i in range(count):
            other = candidates[i]
            fetch_early(rows, candidates[min(i + _AHEAD, count - 1)], _MOST_FETCHED)
            insert_if_new(lists, row, k, pack(squared_distance(rows, row, rows, other), other))
            measured += 1
    return measured


def descent_work(n_links: int) -> int:
    """Return about how many distances one round computes for a row."""
    return 2 * min(n_links, _MOST_LINKS) ** 2


def linked(lists: Array, n_links: int, before: Links | None, workers: Workers) -> Links:
    n, width = len(lists), min(n_links, _MOST_LINKS)
    links, counts = np.full((n, 2 * width), -1, np.int32), np.full(n, width, np.int32)
    one_way = np.empty((n, width), bool)
    workers.run(_link, n, block_rows(16 * width**2), lists, links, one_way)
    for first, last in pairwise((0, width // 4, width // 2, width)):  # near ranks get the room
        serially(_link_back, n, first, last, one_way, links, counts)
    result = Links(links, counts, np.ones(links.shape, bool))
    if before is not None:
        workers.run(_mark_old, n, block_rows(16 * width**2), result, before)
    return result


def nn_descent(rows: Array, lists: Array, k: int, links: Links, workers: Workers) -> None:
    """Offer each row its neighbours' neighbours (Dong, Charikar and Li 2011), in place.

    A row reads the links of the last round and writes only its own list, so threads cannot race.
    """
    room = (links.rows.shape[1] + 1) ** 2

    def task(lo: int, hi: int) -> None:
        seen = np.full(SEEN_SLOTS, -1, np.int64)
        candidates = np.empty(room, np.int32)
        _descent_round(lo, hi, rows, links, lists, k, seen, candidates)

    workers.run(task, len(rows), block_rows(2 * room * rows.shape[1]))
