"""How far rows lie from the training rows, on a scale that those rows set."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbend.backends.protocol import Backend
from unbend.graph.near_copies import NearCopies
from unbend.index.rows import IndexedRows, NeighborLists, radii_of
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array

# Few neighbours, so that a small cluster is not novel; more than one, so that the score is steady.
NEAREST = 3
ORDINARY = 0.99  # the share of new rows from the same source that score at most 1
# A scale that is wholly local misses new kinds of row in diffuse regions. So it only takes over
# where a row lies this many times further out, for its surroundings, than ordinary rows do.
_LOCAL_SLACK = 1.5
_TIGHT = 0.1  # of its neighbourhood's radius; near copies this close are one row in any number
_SAMPLE, _SEARCHED_SAMPLE = 5000, 1000  # rows that set the scale; fewer if they need a search


def _nearest_rows(lists: NeighborLists, counts: Array) -> NeighborLists:
    """Return the first three of each list, in which a row stands as often as it occurs."""
    indices, lengths = lists.indices[:, :NEAREST], lists.lengths[:, :NEAREST]
    reached = counts[indices].cumsum(axis=1)
    slots = (reached[:, :-1, None] <= np.arange(min(NEAREST, counts[:NEAREST].sum()))).sum(axis=1)
    return NeighborLists(*(np.take_along_axis(part, slots, 1) for part in (indices, lengths)))


def _ratios(remoteness: Array, units: Array) -> Array:
    return np.divide(remoteness, units, out=np.where(remoteness > 0, np.inf, 0.0), where=units > 0)


def _quantile(values: Array) -> float:
    finite = values[np.isfinite(values)]  # a given graph may leave a row without neighbours
    return float(np.quantile(finite, ORDINARY)) if len(finite) else 0.0


def _searched(data: IndexedRows, queries: Any, k: int, backend: Backend) -> NeighborLists:
    indices, measured = backend.query(data, queries, min(k, len(data)))
    return NeighborLists(indices, data.space.lengths(measured))


@dataclass(frozen=True)
class NoveltyScale:
    units: Array  # beside each distinct row, the sum of three distances that scores 1
    counts: Array  # how often each occurs, up to three times

    def scores_of(self, nearest: NeighborLists) -> Array:
        remoteness = nearest.lengths.astype(float).cumsum(axis=1)[:, -1]
        return _ratios(remoteness, self.units[nearest.indices].max(axis=1))

    def scores_from(self, lists: NeighborLists) -> Array:
        return self.scores_of(_nearest_rows(lists, self.counts))

    def scores(self, data: IndexedRows, queries: Any, backend: Backend) -> Array:
        return self.scores_from(_searched(data, queries, NEAREST, backend))

    def times(self, factor: float) -> "NoveltyScale":
        return replace(self, units=self.units * factor)

    @classmethod
    def of(
        cls,
        data: IndexedRows,
        lists: NeighborLists,
        unit: float | None,
        copies: NearCopies | None,
        backend: Backend,
    ) -> "NoveltyScale":
        """Score training rows as new ones, each left out with its repeats and near copies.

        `unit` is that of lists from elsewhere, which are trusted only with the local scale.
        """
        counts = np.bincount(data.places).clip(max=NEAREST).astype(np.uint8)
        if len(data) == 1:
            return cls(np.zeros(1), counts)
        firsts = np.arange(len(data)) if copies is None else copies.firsts
        if unit is None and lists.indices.shape[1] >= NEAREST:
            sample = firsts[:: -(-len(firsts) // _SAMPLE)]
            found = NeighborLists(lists.indices[sample, :NEAREST], lists.lengths[sample, :NEAREST])
        else:
            sample = firsts[:: -(-len(firsts) // _SEARCHED_SAMPLE)]
            found = _searched(data, data.index.rows[sample], NEAREST + 1, backend)
            found = NeighborLists(found.indices[:, 1:], found.lengths[:, 1:])
        nearest, radii = _nearest_rows(found, counts), radii_of(lists)
        if copies is not None:
            # Many groups that are both large and loose are more likely clusters than replicates.
            sure = (np.bincount(copies.groups) <= lists.indices.shape[1] + 1) | (
                copies.widths < _TIGHT
            )
            radii = np.where(sure[copies.groups], copies.radii[copies.groups], radii)
            anew = np.isin(copies.groups[sample], copies.searched) & sure[copies.groups[sample]]
            outside = _nearest_rows(copies.lists, np.bincount(copies.groups, counts).astype(int))
            at = np.searchsorted(copies.searched, copies.groups[sample[anew]])
            slots = np.arange(nearest.indices.shape[1]).clip(max=outside.indices.shape[1] - 1)
            nearest.indices[anew] = firsts[outside.indices[at][:, slots]]
            nearest.lengths[anew] = outside.lengths[at][:, slots] / (unit or 1)

        overall = _quantile(cls(np.ones(len(data)), counts).scores_of(nearest))
        local = cls(np.where(radii > 0, radii, np.inf).astype(float), counts)
        local = local.times(_LOCAL_SLACK * _quantile(local.scores_of(nearest)) or np.inf)
        scale = cls(np.minimum(local.units, overall), counts)
        return scale.times(_quantile(scale.scores_of(nearest)))

    def entries(self) -> dict[str, Any]:
        return {"novelty.units": self.units, "novelty.counts": self.counts}

    @classmethod
    def read(cls, archive: Archive, n: int) -> "NoveltyScale":
        return cls(
            archive.array("novelty.units", np.float64, (n,), 0),
            archive.array("novelty.counts", np.uint8, (n,), 1, NEAREST),
        )
