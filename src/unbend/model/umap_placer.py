"""Places new rows in a finished UMAP: each alone, among training rows that stay put."""

import functools
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from unbend.backends.protocol import Backend
from unbend.data.checks import LARGEST_COORDINATE
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.pruning import connected
from unbend.graph.tiles import padded
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.layout.adam import schedule_of
from unbend.layout.curve import AnyCurve, Curve, attraction, repulsion
from unbend.layout.epoch import Schedule
from unbend.layout.plan import LayoutPlan
from unbend.layout.terms import Objective
from unbend.model.placers import Placer
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array
from unbend.start.homes import densest

MOST_EPOCHS = 1_000_000
# A new row starts beside its neighbours, so it needs fewer and smaller steps than a fit.
_PLACING_EPOCHS, _PLACING_RATE = 1 / 3, 1 / 8
# It is also an extra among rows already in balance: full repulsion would push it to their rim.
_PLACING_REPULSION = 0.8
_OFF_THE_MAP = 0.1  # of its width
_PAIRS = 20_000  # sampled to weigh attraction against repulsion
_SIZES = np.geomspace(0.5, 500, 61)  # deviations, in spreads, at which a map may be in balance


@dataclass(frozen=True)
class UmapPlacer(Placer):
    points: Array  # of the indexed rows
    unit: float  # the length in the map that is 1 to the curve
    plan: LayoutPlan
    key: int
    fuzzy: Fuzzy
    limit: float | None  # the distance at which rows are disconnected

    @staticmethod
    def plan_after(fit: LayoutPlan) -> LayoutPlan:
        """Return the plan for new rows in a map that was made by this one."""
        steps = int(fit.n_epochs * _PLACING_EPOCHS), fit.learning_rate * _PLACING_RATE
        push = fit.repulsion_strength * _PLACING_REPULSION, fit.negative_sample_rate
        return LayoutPlan(fit.curve, *steps, *push)

    @functools.cached_property
    def _reference(self) -> Array:
        return padded(self.points / np.float32(self.unit))

    @functools.cached_property
    def _schedule(self) -> Schedule:
        plan, n, key = self.plan, len(self.points), np.uint64(self.key)
        objective = Objective(plan.terms(self.points))
        return schedule_of(objective, plan.n_epochs, plan.learning_rate, n, key, placing=True)

    @functools.cached_property
    def _nowhere(self) -> Array:
        """The place of rows without any neighbour: off a corner of the map, in no cluster."""
        return self.points.max(axis=0) + _OFF_THE_MAP * np.ptp(self.points, axis=0).max()

    def place(
        self, data: IndexedRows, queries: Any, lists: NeighborLists, backend: Backend
    ) -> Array:
        lists = connected(lists, data.space, self.limit)
        indices, weights = lists.indices, backend.memberships(self.fuzzy, lists.lengths)
        alone, indices = indices[:, 0] < 0, np.where(indices < 0, indices[:, :1].clip(0), indices)
        reference = self._reference
        start = reference[
            densest(indices, weights, reference, backend.workers), : self.points.shape[1]
        ]
        points = backend.settle(indices, weights, start, reference, self.plan.curve, self._schedule)
        points = points * np.float32(self.unit)
        if alone.any():
            points[alone] = self._nowhere
        return points

    def among(self, kept: Array) -> Placer:
        return replace(self, points=self.points[kept])

    def entries(self) -> dict[str, Any]:
        """The curve is left to the map's report."""
        return {
            "fuzzy.local_connectivity": self.fuzzy.local_connectivity,
            "fuzzy.bandwidth": self.fuzzy.bandwidth,
            "fuzzy.limit": self.limit,
            "place.unit": self.unit,
            "place.key": self.key,
            "place.n_epochs": self.plan.n_epochs,
            "place.learning_rate": self.plan.learning_rate,
            "place.repulsion_strength": self.plan.repulsion_strength,
            "place.negative_sample_rate": self.plan.negative_sample_rate,
        }

    @classmethod
    def read(cls, archive: Archive, points: Array, curve: AnyCurve) -> Placer:
        value = archive.value
        plan = LayoutPlan(
            curve,
            value("place.n_epochs", int, 0, MOST_EPOCHS),
            value("place.learning_rate", float, 0, 1e3),
            value("place.repulsion_strength", float, 0, 1e15),
            value("place.negative_sample_rate", int, 0, 2**20),
        )
        unit = value("place.unit", float, 1 / LARGEST_COORDINATE, LARGEST_COORDINATE)
        fuzzy = Fuzzy(
            value("fuzzy.local_connectivity", float, 0), value("fuzzy.bandwidth", float, 0)
        )
        key, limit = value("place.key", int, 0, 2**64 - 1), value("fuzzy.limit", int | float | None)
        return cls(points, unit, plan, key, fuzzy, limit)


def balanced_unit(graph: Graph, points: Array, plan: LayoutPlan, rng: np.random.Generator) -> float:
    """Return the unit at which the forces neither shrink nor stretch a map made elsewhere."""
    radii = np.linalg.norm(points.astype(float) - np.median(points, axis=0), axis=1)
    deviation = float(np.median(radii) or radii.max())  # which a stray point cannot move
    if not deviation or not graph.weights.any():
        return deviation or 1.0
    sources, targets, weights = graph.sample_edges(_PAIRS)
    near, far = (
        (((points[first] - points[second]) / deviation).astype(float) ** 2).sum(axis=1)
        for first, second in (
            (sources, targets),
            rng.integers(0, len(points), (2, _PAIRS)),
        )
    )
    weights = weights / (weights.sum() or 1)
    curve, strength = cast(Curve, plan.curve), plan.repulsion_strength * plan.negative_sample_rate

    def imbalance(size: float) -> float:
        pulled, pushed = near * size**2 + curve.touching, far * size**2 + curve.softening
        inward = weights @ (attraction(curve, pulled, pulled**curve.b) * pulled)
        return inward - strength * np.mean(repulsion(curve, pushed, pushed**curve.b) * pushed)

    sizes = _SIZES * float(curve.spread)
    return deviation / next(
        (float(size) for size in sizes if imbalance(size) >= 0), float(sizes[-1])
    )
