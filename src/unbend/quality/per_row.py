"""How far each row's place in a map can be trusted.

A row is compared with some partners, each ranked by its distance in the data and in the map. Exact
ranks would take all pairs, so they are read off a ladder: the row's distances at a few known ranks.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbend.index.exact import ExactIndex
from unbend.index.search import search
from unbend.methods.standalone import nearest_neighbors
from unbend.quality.distances import Distances, MapDistances, distances_of
from unbend.quality.inputs import RULES, Mapped, admit, fitting
from unbend.quality.sampling import some_rows
from unbend.runtime.arrays import Array
from unbend.runtime.jit import kernel
from unbend.runtime.rules import checked
from unbend.runtime.threads import Workers, start_workers

_REFERENCES = 128  # rows whose distances give the rungs; only a rank's order of magnitude matters
# A row's surroundings are its nearest among one row in this many. They reach past a small group
# that is misplaced as a whole, and past a few intruders beside a well-placed row.
_THINNING = 16
_WIDEST = 1 / 16  # the most of the rows that they span, so that they stay within a cluster
# Rows beyond twice the surroundings' usual radius (squared here) are not seen as beside a row, so
# a small island is not blamed for what lies across the gap.
_REACH = 4.0
_GRID = 2.0**23  # steps across the map that float32 holds exactly
_LEAST = 1e-300  # stands in for a distance of 0 under the logarithm
_BLOCK = 2048  # rows


@kernel
def _climb(rungs: Array, ranks: Array, distances: Array, ties_last: bool, out: Array) -> None:
    """Interpolate each row's ladder at its distances. All three are logarithms."""
    for row in range(len(distances)):
        for slot in range(distances.shape[1]):
            distance, passed = distances[row, slot], 0
            for rung in rungs[row]:
                passed += rung <= distance if ties_last else rung < distance
            if 0 < passed < len(ranks):
                low, high = rungs[row, passed - 1], rungs[row, passed]
                step = ranks[passed] - ranks[passed - 1]
                out[row, slot] = ranks[passed - 1] + step * (distance - low) / (high - low)
            else:
                out[row, slot] = ranks[max(passed - 1, 0)]


def _logs(distances: Array) -> Array:
    return np.log(np.maximum(distances, _LEAST, dtype=float))


def _to_partners(distances: Distances, rows: Array, partners: Array) -> Array:
    found = distances.between(np.repeat(rows, partners.shape[1]), partners.ravel())
    return found.reshape(partners.shape)


class _Ladder:
    """Estimates ranks among `n` rows. The lowest rung is a row's `k`-th neighbour."""

    def __init__(self, distances: Distances, references: Array, n: int, k: int) -> None:
        self._table, self._references = distances.to(references), references
        # The nearest reference is too erratic for a rung, and one may be the row itself.
        last = len(references) - 1
        steps = np.unique(np.minimum(2 ** np.arange(1, last.bit_length() + 1), last))
        self._steps = steps[steps * n > k * len(references)]
        self._ranks = np.log(np.append(k, self._steps * n / len(references)))

    def rungs(self, rows: Array, originals: Array, radii: Array) -> Array:
        distances = self._table(rows)
        distances[originals[:, None] == self._references] = np.inf
        distances.sort(axis=1)
        rungs = np.column_stack([radii, distances[:, self._steps - 1]])
        return _logs(np.maximum(rungs, radii[:, None], order="C"))

    def log_ranks(self, rungs: Array, distances: Array, ties_last: bool) -> Array:
        out = np.empty(distances.shape)
        _climb(rungs, self._ranks, _logs(distances), ties_last, out)
        return out


def _credit(claimed: Array | float, found: Array, counted: Array, n: int) -> Array:
    """Average 1 for a partner that keeps its rank down to 0 for one as far as a random row."""
    room = np.maximum(np.log(n / 2) - claimed, np.log(2))
    faults = ((found - claimed) / room).clip(0, 1)
    return 1 - (faults * counted).sum(axis=1) / counted.sum(axis=1).clip(1)


@dataclass(frozen=True)
class _MapPartners:
    last: Array  # each row's k-th neighbour
    around: Array  # its surroundings
    reach: float

    @classmethod
    def find(
        cls, points: Array, kept: Array, k: int, rng: np.random.Generator, n_jobs: int
    ) -> "_MapPartners":
        # On a grid, so that the search takes no offence at clumps too tight for float32.
        grid = points - points.min(axis=0)
        grid = np.rint(grid / (grid.max() or 1) * _GRID).astype(np.float32)

        def nearest(among: Array) -> Array:
            index = nearest_neighbors(grid[among], k + 1, n_jobs=n_jobs)
            found = index if len(among) == len(grid) else index.query(grid, n_jobs=n_jobs)
            return among.astype(np.int32)[found.indices]

        last = nearest(kept)[:, -1].copy()
        thinning = np.clip(_WIDEST * len(kept) / k, 1, _THINNING)
        around = nearest(np.sort(kept[some_rows(len(kept), int(len(kept) / thinning), rng)]))
        radii = MapDistances(points).between(kept, around[kept, -1])
        return cls(last, around, _REACH * float(np.median(radii)))


def reliability_of(mapped: Mapped, n_neighbors: int, workers: Workers) -> Array:
    """The search reorders the stored rows, so `mapped` is spent afterwards."""
    n, rng = len(mapped.data), np.random.default_rng(0)  # repeats count once
    result, k = np.ones(len(mapped.points)), fitting(n_neighbors, n)
    if n < 3:  # no order of distances to get wrong
        return result
    data, lists = search(mapped.data, k, "auto", rng, workers)
    truth, shown = distances_of(data, mapped.given), MapDistances(mapped.points)
    kept, rng = np.sort(data.firsts), np.random.default_rng(0)
    references = kept[some_rows(n, _REFERENCES, rng)]
    partners = _MapPartners.find(mapped.points, kept, k, rng, workers.count)
    in_map = _Ladder(shown, references, n, k)
    in_data = None if truth is None else _Ladder(truth, references, n, k)

    def task(lo: int, hi: int) -> None:
        rows, originals = np.arange(lo, hi), data.firsts[data.places[lo:hi]]
        listed = lists.indices[data.places[lo:hi]]
        near = np.where(listed < 0, originals[:, None], data.firsts[listed])
        map_rungs = in_map.rungs(rows, originals, shown.between(rows, partners.last[lo:hi]))
        found = in_map.log_ranks(map_rungs, _to_partners(shown, rows, near), False)
        if truth is None or in_data is None:  # a graph tells only which rows are near
            result[lo:hi] = _credit(np.log(k), found, listed >= 0, n)
            return
        lengths = _to_partners(truth, rows, near)
        rungs = in_data.rungs(rows, originals, lengths.max(axis=1))
        together = _credit(in_data.log_ranks(rungs, lengths, True), found, listed >= 0, n)
        around = partners.around[lo:hi]
        gaps = _to_partners(shown, rows, around)
        at_home = _credit(
            in_map.log_ranks(map_rungs, gaps, False),
            in_data.log_ranks(rungs, _to_partners(truth, rows, around), False),
            (gaps <= partners.reach) & (around != originals[:, None]),
            n,
        )
        result[lo:hi] = np.sqrt(together * at_home)

    workers.run(task, len(result), _BLOCK)
    return result


def spare(mapped: Mapped) -> Mapped:
    """Copy what `reliability_of` would spend."""
    if not isinstance(index := mapped.data.index, ExactIndex):
        return mapped
    return replace(mapped, data=replace(mapped.data, index=replace(index, rows=index.rows.copy())))


@checked(**RULES)
def reliability(
    X: Any,
    embedding: Any,
    *,
    metric: Any = "euclidean",
    metric_kwds: dict[str, Any] | None = None,
    n_neighbors: int = 15,
    n_jobs: int | None = -1,
) -> Array:
    """Say for every row how far its place in the map can be trusted.

    The value is the geometric mean of two parts: how near the row's true neighbours are in the map,
    and how near the rows around it in the map are in the data.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
    embedding : array-like of shape (n_rows, n_components)
    metric, metric_kwds
        As in `UMAP`.
    n_neighbors : int, default=15
        Other rows in a neighbourhood. It is lowered to below half of the distinct rows.
    n_jobs : int, default=-1
        Threads to use; -1 means all cores. The result does not depend on it.

    Returns
    -------
    float64 array of shape (n_rows,)
        From 1, where the map keeps the ranks of distances around a row, to 0, where its place is no
        better than a random one.

    Examples
    --------
    >>> import unbend
    >>> X, sheet = unbend.datasets.swiss_roll(1000)
    >>> sheet[7] = sheet[((sheet - sheet[7]) ** 2).sum(axis=1).argmax()]
    >>> int(unbend.quality.reliability(X, sheet).argmin())
    7
    """
    with start_workers(n_jobs) as workers:
        mapped = admit(X, embedding, metric, metric_kwds, n_neighbors, workers)
        return reliability_of(mapped, n_neighbors, workers)
