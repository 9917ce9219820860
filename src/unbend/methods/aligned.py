"""Maps of several slices of data, in which the rows of one item lie at about one place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from unbend.index.rows import NeighborLists
from unbend.methods import umap
from unbend.methods.pipeline import fit_map
from unbend.methods.umap_settings import UmapSettings
from unbend.model.fitted import FittedMap
from unbend.model.growth import Growth
from unbend.runtime.arrays import Array
from unbend.runtime.text import spelt
from unbend.stages.neighbors import NeighborGraph, neighbor_graph
from unbend.stages.run import Run, start_run
from unbend.start.homes import Homes

# Strengths of an item's home, for each unit of `alignment_regularisation`. The first is no match
# for a row's edges, so an item that has changed leaves. The second holds those that have stayed.
_FIRST_HOLD, _HOLD = 1.5, 15.0
_CHANGED = 4.0  # spreads from its home to its neighbours', on average
_STAYED = 2.0  # spreads from its home
_LOOSE = 0.1  # of the second, for a row of no other slice to the place that it has
_REPULSION = 1.4  # a mean of several maps is smaller and more blurred than each, which this undoes


@dataclass(frozen=True)
class Items:
    """Which item each row of each slice shows. Items are numbered from 0."""

    numbers: tuple[Array, ...] = ()
    ids: list[str] | None = None  # of the items, if the caller named them

    @property
    def count(self) -> int:
        return max((int(one.max()) + 1 for one in self.numbers), default=0)

    def with_relation(self, n: int, relation: Any) -> "Items":
        """Add a slice of `n` rows, given a dict from rows of the last slice to rows of this one."""
        if self.ids is not None:
            raise ValueError("The earlier slices have ids, so this one needs ids too.")
        numbers = np.full(n, -1)
        if self.numbers:
            if not isinstance(relation, Mapping):
                raise ValueError(
                    "Give ids, or relations: dicts from each slice's rows to those of the next."
                )
            pairs = np.array([*relation.items()] or np.empty((0, 2), int))
            sizes = (len(self.numbers[-1]), n)
            if pairs.dtype.kind not in "iu" or ((pairs < 0) | (pairs >= sizes)).any():
                raise ValueError(
                    f"The relation into slice {len(self.numbers)} must lead from row numbers below "
                    f"{sizes[0]} to row numbers below {sizes[1]}."
                )
            numbers[pairs[:, 1]] = self.numbers[-1][pairs[:, 0]]
        numbers[numbers < 0] = self.count + np.arange(np.count_nonzero(numbers < 0))
        return Items((*self.numbers, numbers))

    def with_ids(self, n: int, ids: Any) -> "Items":
        if self.numbers and self.ids is None:
            raise ValueError("The earlier slices have no ids, so this one needs relations.")
        if (ids := np.asarray(ids, object)).shape != (n,):
            raise ValueError(
                f"Slice {len(self.numbers)} has {n} rows, but its ids have shape {ids.shape}."
            )
        if any(str(one) in ("None", "nan", "<NA>") for one in ids):
            raise ValueError(
                f"Slice {len(self.numbers)} has a missing id. Give that row one of its own."
            )
        known = {name: number for number, name in enumerate(self.ids or ())}
        numbers = np.array([known.setdefault(spelt(one), len(known)) for one in ids])
        return Items((*self.numbers, numbers), list(known))


@dataclass(frozen=True)
class Alignment:
    regularisation: float
    window: int  # slices on either side that draw a slice's rows

    def homes(
        self, maps: Sequence[FittedMap], items: Items, at: int, places: Array
    ) -> Homes | None:
        """Return the mean position of each row's item in nearby slices, the nearest foremost."""
        others = [i for i in range(len(maps)) if 0 < abs(i - at) <= self.window]
        if not others or not self.regularisation:
            return None
        numbers = np.concatenate([items.numbers[i] for i in others])
        weights = np.concatenate(
            [np.full(len(items.numbers[i]), 0.5 ** abs(i - at)) for i in others]
        )
        points, own = np.concatenate([maps[i].embedding() for i in others]), items.numbers[at]
        total, *sums = (np.bincount(numbers, weights * x, items.count)[own] for x in (1, *points.T))
        means = np.column_stack(sums) / np.where(total > 0, total, np.nan)[:, None]
        homes = Homes.of(means, _FIRST_HOLD * self.regularisation, places)
        return homes if homes.held.any() else None


def _loosened(homes: Homes, indices: Array, spread: float) -> Homes:
    """Let go of the items whose neighbours have their homes far from theirs.

    An edge pulls less with its length and a spring more, so they would be stranded on the way.
    """
    total, count = np.zeros((2, len(indices)), np.float32)
    for others in indices.T:
        known = homes.held[others] & (others >= 0)
        total += known * np.linalg.norm(homes.points[others] - homes.points, axis=1)
        count += known
    squared = np.square(total / count.clip(1) / np.float32(_CHANGED * spread))
    return Homes(homes.points, homes.strengths / (1 + squared * squared))


def _fit_slice(
    X: Any,
    settings: UmapSettings,
    y: Any,
    maps: Sequence[FittedMap],
    items: Items,
    alignment: Alignment,
) -> FittedMap:
    def fit(neighbors: NeighborGraph, settings: UmapSettings, run: Run, y: Any) -> FittedMap:
        homes = alignment.homes(maps, items, len(maps), neighbors.data.places)
        homes = homes and _loosened(homes, neighbors.lists.indices, settings.spread)
        return umap.fit(neighbors, settings, run, y, homes=homes)

    return fit_map(X, settings, y, fit)


def _refined(
    maps: Sequence[FittedMap], at: int, settings: UmapSettings, items: Items, alignment: Alignment
) -> FittedMap:
    """Lay a slice out again, now that all of the others are known."""
    fitted, growth = maps[at], cast(Growth, maps[at].growth)
    if (homes := alignment.homes(maps, items, at, fitted.data.places)) is None:
        return fitted
    with start_run(settings.random_state, settings.n_jobs, settings.device) as run:
        neighbors = neighbor_graph(fitted.data, cast(NeighborLists, growth.lists), run)
        offsets = (homes.points - fitted.points) * homes.held[:, None]
        stayed = 1 / (1 + (np.square(offsets).sum(axis=1) / (_STAYED * settings.spread) ** 2) ** 2)
        strengths = _HOLD * alignment.regularisation * (stayed * homes.held).clip(_LOOSE)
        homes = Homes(
            (fitted.points + stayed[:, None] * offsets).astype(np.float32),
            strengths.astype(np.float32),
        )
        settings = replace(settings, repulsion_strength=_REPULSION * settings.repulsion_strength)
        return umap.fit(neighbors, settings, run, growth.targets, homes=homes)


def with_slices(
    maps: Sequence[FittedMap],
    slices: Sequence[tuple[Any, UmapSettings, Any]],
    items: Items,
    alignment: Alignment,
) -> list[FittedMap]:
    """Add slices, each with its settings and labels. Earlier maps stay as they are."""
    result = list(maps)
    for X, settings, y in slices:
        result.append(_fit_slice(X, settings, y, result, items, alignment))
    for at in reversed(range(len(maps), len(result))):
        result[at] = _refined(result, at, slices[at - len(maps)][1], items, alignment)
    return result
