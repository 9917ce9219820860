"""The scan of sketches. In integers nothing cancels, so a distance may come from products."""

import numpy as np

from unbend.data.measures import TILE
from unbend.index.scans.panel import Panel, fill_panel, new_panel, offer_tile
from unbend.runtime.arrays import Array, aligned
from unbend.runtime.jit import inline, kernel
from unbend.runtime.lanes.distance import (
    SHORT_SUMS,
    add_partial,
    add_products,
    add_squares,
    as_floats,
    lifted,
    no_squares,
    same_bits_as,
    wrapped,
)
from unbend.runtime.lanes.memory import broadcast_column, load, load_some, store
from unbend.runtime.lanes.top_k import NO_ROW, distance_of, sift
from unbend.runtime.lanes.vector import ONE, WIDTH, Lanes, at_most, full, total

# A distance keeps 14 bits of its float. The other 10 can then number the rows, in 32-bit keys.
_NUMBERED = 1024
_NO_KEY = 2**31 - 1
_SAFE_COLUMNS = 2  # whose products always fit 16 bits
SHORT_NORM = 2**15 - 1  # sketches of no greater squared length have products that fit too
_NORM, _LIFTED = range(2)  # the columns of the rows' terms


@kernel
def _fill_terms(rows: Array, terms: Array) -> None:
    nothing = no_squares(rows, ONE)
    for row in range(len(rows)):
        squares = sums = nothing
        for column in range(0, rows.shape[1], WIDTH):
            values = load_some(rows, (row, column), rows.shape[1] - column)
            squares = add_squares(values, nothing, squares)
            sums = add_partial(add_products(lifted(nothing), values, nothing), sums)
        terms[row, _NORM], terms[row, _LIFTED] = total(squares), total(sums)


def terms_of(rows: Array) -> Array:
    """Return what each sketch adds to any distance: its squared length, and its lifted sum."""
    _fill_terms(rows, terms := np.empty((len(rows), 2), np.int32))
    return terms


@inline
def _lift(panel: Panel) -> Lanes:
    """Make the queries' bytes positive, and return their squared lengths."""
    own = nothing = no_squares(panel.columns, ONE)
    for column in range(len(panel.columns)):
        values = load(panel.columns, column, ONE)
        own = add_squares(values, nothing, own)
        store(panel.columns, column, lifted(values))
    return own


@inline
def _products(panel: Panel, rows: Array, first_row: int, stretch: int) -> Lanes:
    sums = no_squares(rows, TILE)
    for first in range(0, rows.shape[1], stretch):
        partial = no_squares(rows, TILE)
        for column in range(first, min(first + stretch, rows.shape[1])):
            theirs = broadcast_column(rows, first_row, column, TILE)
            partial = add_products(load(panel.columns, column, ONE), theirs, partial)
        sums = add_partial(partial, sums)
    return sums


@inline
def _hand_over(
    ranked: Array, lo: int, panel: Panel, group: Array, first: int, lists: Array
) -> None:
    """Turn the lanes' sorted keys into the first entries of their queries' lists."""
    for lane in range(WIDTH):
        if panel.bounds[lane] >= 0:
            query = group[first + lane]
            for slot in range(len(ranked)):
                key = np.int64(ranked[slot, lane])
                whole = (key & -_NUMBERED) << 32 | lo + (key & _NUMBERED - 1)
                lists[query, slot] = NO_ROW if key == _NO_KEY else whole
            panel.bounds[lane] = distance_of(lists[query, len(ranked) - 1])


@kernel
def _scan(
    queries: Array,
    groups: Array,
    spans: Array,
    rows: Array,
    starts: Array,
    lists: Array,
    panel: Panel,
    terms: Array,
    numbers: Array,
    ranked: Array,
) -> None:
    for cell in range(len(spans)):
        lo, hi, begin, end = starts[cell], starts[cell + 1], spans[cell, 0], spans[cell, 1]
        if lo == hi or begin == end:
            continue
        widest = 1
        for row in range(lo, hi if SHORT_SUMS else lo):
            widest = max(widest, terms[row, _NORM])
        for at in range(min(hi - lo + len(TILE), _NUMBERED)):
            numbers[at, 0] = at if lo + at < hi else _NO_KEY
        room = np.float32(SHORT_NORM**2 / (widest + 1))
        for first in range(begin, end, WIDTH):
            fill_panel(panel, queries, groups, first, end - first, lists, len(ranked))
            own, stretch, wrap = _lift(panel), rows.shape[1], 0
            if SHORT_SUMS:
                fits = at_most(as_floats(own), full(room, ONE), 0) == 2**WIDTH - 1
                stretch, wrap = (stretch, 16) if fits else (_SAFE_COLUMNS, 0)
            # While lists are empty nearly every row enters them, so all lanes are sorted at once.
            sorted_rows = min(hi - lo, _NUMBERED)
            for lane in range(min(end - first, WIDTH)):
                sorted_rows *= lists[groups[first + lane], 0] == NO_ROW
            for slot in range(len(ranked) if sorted_rows else 0):
                store(ranked, slot, full(np.int32(_NO_KEY), ONE))
            for at in range(0, hi - lo, len(TILE)):
                products = _products(panel, rows, lo + at, stretch)
                products -= broadcast_column(terms, lo + at, _LIFTED, TILE)
                products = wrapped(products, wrap) if SHORT_SUMS else products
                squared = own + broadcast_column(terms, lo + at, _NORM, TILE) - products - products
                keys = same_bits_as(as_floats(squared), rows) & _NO_KEY + 1 - _NUMBERED
                if at >= sorted_rows:
                    rounded = same_bits_as(keys, panel.tile)
                    offer_tile(rounded, panel, groups, first, lo + at, hi, lists, len(ranked))
                    continue
                keys = keys | broadcast_column(numbers, at, 0, TILE)
                for slot in range(min(len(ranked), at + len(TILE))):
                    keys = sift(ranked, slot, keys)
                if at + len(TILE) >= sorted_rows:
                    _hand_over(ranked, lo, panel, groups, first, lists)


def scan_sketches(
    queries: Array,
    groups: Array,
    spans: Array,
    rows: Array,
    starts: Array,
    lists: Array,
    k: int,
    terms: Array | None,
) -> None:
    scratch = np.empty((_NUMBERED, 1), np.int32), aligned((k, WIDTH), np.int32)
    terms = terms_of(rows) if terms is None else terms
    _scan(queries, groups, spans, rows, starts, lists, new_panel(rows), terms, *scratch)
