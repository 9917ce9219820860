"""Finds near copies, such as replicates, boilerplate texts or augmented images.

They fill each other's lists, so that their graph has no edge to the rest, or hardly any. A map is
better if each group of them counts as one row, as repeats do.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.index.exact import ExactIndex
from unbend.index.rows import IndexedRows, NeighborLists, radii_of
from unbend.index.subset import nearest_among, searchable, unit_of
from unbend.linalg.union_find import pieces_of
from unbend.runtime.arrays import Array
from unbend.runtime.jit import kernel
from unbend.runtime.threads import Workers, block_rows

# In a plane, a list's length grows by the s-th root of this after its s-th row once in 64 times.
_JUMP = 8.0
_ALIKE = 2.0  # rows of one group have cores within this factor
_LEAST_NEIGHBORS = 4  # shorter lists close into small groups in any data
_CROWDED = 2 / 3  # of its length; a list that names fewer groups is searched anew
_BY_CHANCE = 0.02  # of the rows; so few small groups arise in any data, and their edges hold them
_CLUSTER_SHARE = 0.5  # of the rows that would be left; a larger group is a cluster, however tight
# Copies lie within these shares of the radius of the rows around them. Among many other groups
# they are surely copies. Among single rows they may be a dense cluster, the more so the larger.
_AMONG_GROUPS, _AMONG_ROWS, _SIZE_POWER = 0.85, 0.5, 1.0


@dataclass(frozen=True)
class _Chosen:
    """Some stored rows, not copied, since the usual start reads few of them."""

    rows: Array
    numbers: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, some: Any) -> Array:
        return self.rows[self.numbers[some]]


@dataclass(frozen=True)
class NearCopies:
    """Groups of near copies. Every other row is a group of its own."""

    groups: Array  # of the rows, numbered in the order of their first rows
    firsts: Array  # the row that stands for each group
    searched: Array  # the groups whose lists were crowded
    lists: NeighborLists  # their nearest other groups, in the units of the first lists
    radii: Array  # of the groups' neighbourhoods
    widths: Array  # of the groups, as shares of those radii

    def of(self, data: IndexedRows) -> IndexedRows:
        """Return the data as if the copies were repeats."""
        rows: Any = _Chosen(data.index.rows, self.firsts)
        return IndexedRows(data.space, ExactIndex(rows), self.groups[data.places])


@kernel
def _measure_cores(lo: int, hi: int, lengths: Array, jumps: Array, cores: Array) -> None:
    """A row's core ends at the widest jump in its list, or else with the list."""
    for row in range(lo, hi):
        core, widest = lengths[row, 0], np.float32(0)
        for slot in range(1, lengths.shape[1]):
            before, length = lengths[row, slot - 1], lengths[row, slot]
            if length == np.inf:
                break
            if length > max(jumps[slot], widest) * before:
                core, widest = before, length / before
            elif not widest:
                core = length
        cores[row] = core


def _pieces(lists: NeighborLists, workers: Workers) -> Array:
    """Join each row with the neighbours that get most of its weight, if their cores are alike."""
    n, k = lists.indices.shape
    jumps, cores = (_JUMP ** (1 / np.arange(k).clip(1))).astype(np.float32), np.empty(n, np.float32)
    workers.run(_measure_cores, n, block_rows(16 * k, 1 << 15), lists.lengths, jumps, cores)
    heavy = int(np.log2(k + 1))
    indices, links = np.empty((n, heavy), np.int32), np.empty((n, heavy), bool)

    def link(lo: int, hi: int) -> None:
        near = indices[lo:hi] = lists.indices[lo:hi, :heavy]
        longest = np.minimum(cores[lo:hi, None], _ALIKE * cores.take(near))
        links[lo:hi] = (near >= 0) & (lists.lengths[lo:hi, :heavy] <= longest)

    workers.run(link, n, block_rows(64 * heavy, 1 << 14))
    return pieces_of(np.arange(n + 1) * heavy, indices.ravel(), links.ravel())


def _widths(lists: NeighborLists, pieces: Array) -> Array:
    """Return the width of each piece that may be copies, or infinity."""
    (n, k), sizes = lists.indices.shape, np.bincount(pieces)
    rows = np.flatnonzero(((sizes > 1) & (sizes <= _CLUSTER_SHARE * n))[pieces])
    own, listed, lengths = pieces[rows], lists.indices[rows], lists.lengths[rows]
    inside = (pieces[listed] == own[:, None]) & (listed >= 0)
    widths = np.bincount(own, np.where(inside, lengths, 0).max(axis=1), len(sizes)) / sizes
    widths *= np.sqrt(np.maximum(sizes / k, 1))  # a group that outgrows a list is wider than that
    gaps = np.full(len(sizes), np.inf)
    np.minimum.at(gaps, own, np.where(inside, np.inf, lengths).min(axis=1))
    closed = (sizes > 1) & (widths < gaps)
    kinds, counts = np.unique(sizes[closed], return_counts=True)
    small = kinds[kinds <= _CLUSTER_SHARE * (n - ((kinds - 1) * counts).cumsum())]
    return np.where(closed & (sizes <= small.max(initial=0)), widths, np.inf)


def _crowded(groups: Array, lists: NeighborLists, rows: Array) -> Array:
    """Return whether these rows' lists lose much when each group counts once."""
    listed = lists.indices[rows]
    named = np.sort(np.column_stack([groups[rows], np.where(listed < 0, -1, groups[listed])]))
    others = (np.diff(named, axis=1) > 0).sum(axis=1) - (named[:, 0] < 0)
    return others < _CROWDED * (listed >= 0).sum(axis=1)


def _merged(
    data: IndexedRows, lists: NeighborLists, pieces: Array, widths: Array, workers: Workers
) -> NearCopies:
    """Let each piece of finite width count as one row, and search anew for lists left short."""
    n, k = lists.indices.shape
    everyone, grouped, leaders = np.arange(n), np.isfinite(widths)[pieces], np.full(len(widths), n)
    np.minimum.at(leaders, pieces, everyone)
    leaders = np.where(grouped, leaders[pieces], everyone)
    firsts = np.flatnonzero(leaders == everyone)
    groups = (np.cumsum(leaders == everyone, dtype=np.int32) - 1)[leaders]
    anew = grouped[firsts]
    touched = np.flatnonzero(np.any(grouped[lists.indices], axis=1) & (leaders == everyone))
    anew[groups[touched]] |= _crowded(groups, lists, touched)
    searched = np.flatnonzero(anew)
    found = nearest_among(data, firsts[searched], firsts, k + 1, workers)
    unit = np.float32(unit_of(data, lists, workers))
    found = NeighborLists(found.indices[:, 1:].copy(), unit * found.lengths[:, 1:])
    radii = radii_of(lists)[firsts]
    radii[searched] = radii_of(found)
    shares = np.divide(
        widths[pieces[firsts]],
        radii,
        out=np.zeros(len(firsts)),
        where=grouped[firsts] & (radii > 0),
    )
    return NearCopies(groups, firsts, searched, found, radii, shares)


def _too_wide(copies: NearCopies, merged: Array) -> Array:
    """Return the groups, of those that were `merged`, that are not tight for their surroundings."""
    groups, around = copies.searched, copies.lists.indices
    sizes, radii = np.bincount(copies.groups)[groups], copies.radii[groups]
    surroundings = np.median(copies.radii[around], axis=1)
    room = _AMONG_ROWS * surroundings / np.maximum(sizes / (around.shape[1] + 1), 1) ** _SIZE_POWER
    replicated = merged[copies.groups].mean() > 0.5
    among_groups = (replicated | (merged[around].mean(axis=1) > 0.5)) & (
        sizes <= _CLUSTER_SHARE * merged.sum()
    )
    room = np.where(among_groups, _AMONG_GROUPS * radii, room)
    return groups[merged[groups] & (copies.widths[groups] * radii >= room)]


def near_copies(data: IndexedRows, lists: NeighborLists, workers: Workers) -> NearCopies | None:
    """Return the groups of near copies that crowd their own lists, if they would harm a map."""
    n, k = lists.indices.shape
    if not searchable(data) or k < _LEAST_NEIGHBORS:
        return None
    widths = _widths(lists, pieces := _pieces(lists, workers))
    members, labels = np.flatnonzero(np.isfinite(widths)[pieces]), np.arange(n)
    labels[members] = n + pieces[members]
    crowded = np.bincount(pieces[members], _crowded(labels, lists, members), len(widths))
    if crowded.sum() <= _BY_CHANCE * n and crowded.max() <= k:
        return None
    widths[crowded == 0] = np.inf
    copies = _merged(data, lists, pieces, widths, workers)
    own = pieces[copies.firsts]
    if not len(loose := _too_wide(copies, np.isfinite(widths[own]))):
        return copies
    widths[own[loose]] = np.inf
    return _merged(data, lists, pieces, widths, workers) if np.isfinite(widths).any() else None
