"""Lets clusters gather on coarser graphs first.

A start can lay one cluster across another. In an epoch a row only meets its neighbours, so the two
parts would stay apart, and be drawn as two clusters. Groups of rows cross that way in a few steps,
at a fraction of the cost, and nothing is in their way while repulsion grows from nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from unbend.graph.edges import Graph
from unbend.layout.plan import LayoutPlan
from unbend.linalg.aggregate import means_by
from unbend.runtime.arrays import Array
from unbend.runtime.seeds import noise
from unbend.stages.layout import Layout
from unbend.stages.run import Run
from unbend.start.homes import Homes
from unbend.start.scale import enlarged


class _Recipe(NamedTuple):
    """How a level is laid out. The repulsion and the rate are multiples of the rows' own."""

    n_epochs: float
    warm_up: float
    repulsion: float
    rate: float
    least_size: float  # of the result, as a multiple of the smallest start's

    def towards(self, other: "_Recipe", share: float) -> "_Recipe":
        return _Recipe(*(a + share * (b - a) for a, b in zip(self, other, strict=True)))


# A group is stiffer than its rows, and has further to go.
_GATHERING = _Recipe(180, 0.8, 1.5, 1.3, 0.0)
_GATHERING_AFTER_PCA = _GATHERING._replace(rate=4.0)  # a projection crosses many long clusters
# In a large map, whole clusters need more time and more room to pass each other.
_BROAD_GATHERING = _Recipe(400, 0.8, 0.7, 1.3, 1.0)
# Gathering shrinks a map. A large one spreads out too slowly to recover, and its clusters would be
# left lying on each other. So a level below another gathers briefly, and is then enlarged.
# Any larger, and solid shapes would be stretched thin in their middle.
_REFINING = _Recipe(100, 0.5, 1.5, 1.3, 1.1)
_GATHERING_AGAIN = _GATHERING._replace(n_epochs=54)  # each level untangles more of a random start
_SAMPLE_RATE = 2  # of repelling rows; for the broad shape, a few strong ones do
_ANCHOR = 5.0  # times that of the rows: it leads the gathered clusters back as they spread out
# A level fades in between these numbers of rows below it, so that no size makes the map jump. A
# small map gathers by itself, and its groups would straddle folds. Groups of groups cost some of
# the start's broad shape, which only a large map repays.
_FIRST_LEVEL, _FURTHER_LEVELS = (300, 5000), (6500, 13_000)
_BROAD_MAPS = (20_000, 40_000)  # rows, faded in alike; enlarging a smaller map would fray it
_LEAST_UNORDERED = 100  # a random start has no shape to lose, and is coarsened down to this
_SMOOTHING_PASSES, _JITTER = 4, 0.01  # part the rows of a group again


def _faded_in(n: int, between: tuple[int, int]) -> float:
    return float(np.interp(np.log(n), np.log(between), (0, 1)))


def _share(n: int, init: str, grouped: bool) -> float:
    """Return how far the level above so many rows has faded in. `grouped` rows are groups."""
    if init == "random":
        return float(n > _LEAST_UNORDERED)
    return _faded_in(n, _FURTHER_LEVELS if grouped else _FIRST_LEVEL)


def _recipe(n: int, n_groups: int, init: str, grouped: bool, has_homes: bool) -> _Recipe:
    above = _share(n_groups, init, grouped=True)
    if init == "random":
        return _GATHERING.towards(_GATHERING_AGAIN, above)
    usual = _GATHERING_AFTER_PCA if init == "pca" else _GATHERING
    # Where homes hold the broad shape, there is little for a first level to rearrange.
    breadth = 1.0 if grouped else 0.0 if has_homes else _faded_in(n, _BROAD_MAPS)
    return usual.towards(_BROAD_GATHERING, breadth).towards(_REFINING, above)


def _sharpened(weights: Any) -> Any:
    """Firm bundles of edges count for more, so that stray ones cannot hold a cluster open."""
    return weights * (weights * (len(weights) / (float(weights.sum()) or 1))) ** 0.5


def _coarser(
    graph: Graph, init: str, run: Run, homes: Homes | None, grouped: bool
) -> tuple[Array, Graph]:
    sharp = not (grouped or init == "random" or homes)  # no gain was seen elsewhere

    def make(graph: Graph) -> tuple[Array, Graph]:
        groups, coarse = run.backend.coarsened(graph)
        return groups, coarse.reweighted(_sharpened) if sharp else coarse

    return graph.form("sharp coarse" if sharp else "coarse", make)


def coarsen_ahead(
    graph: Graph, init: str, run: Run, homes: Homes | None = None, grouped: bool = False
) -> None:
    """Make the coarser graphs, which need no start, so that other threads may make one."""
    if _share(len(graph), init, grouped):
        coarse = _coarser(graph, init, run, homes, grouped)[1]
        if 1 < len(coarse) < len(graph) / 2:
            coarsen_ahead(coarse, init, run, grouped=True)
        run.backend.arrange(coarse)


def coarse_to_fine(
    graph: Graph,
    start: Array,
    plan: LayoutPlan,
    init: str,
    run: Run,
    homes: Homes | None = None,
    grouped: bool = False,
) -> Array:
    """Return a better start. `plan` is that of the rows, and `init` names the kind of start."""
    if not (share := _share(len(graph), init, grouped)):
        return start
    groups, coarse = _coarser(graph, init, run, homes, grouped)
    if not 1 < len(coarse) < len(graph):
        return start
    points = centres = means_by(groups, start)
    held = homes and homes.of_groups(groups, start)
    if len(coarse) < len(graph) / 2:
        points = coarse_to_fine(coarse, centres, plan, init, run, held, grouped=True)
    recipe = _recipe(len(graph), len(coarse), init, grouped, homes is not None)
    n_epochs, rate = round(recipe.n_epochs), plan.learning_rate * share * recipe.rate
    push = plan.repulsion_strength * recipe.repulsion * plan.negative_sample_rate / _SAMPLE_RATE
    gentle = LayoutPlan(
        plan.curve, n_epochs, rate, push, _SAMPLE_RATE, recipe.warm_up, plan.anchor * _ANCHOR
    )
    points = Layout(coarse, points, gentle.terms(centres, held), run, n_epochs, rate).advance(run)
    if recipe.least_size and held is None:  # homes set the size themselves
        points = enlarged(points, recipe.least_size * float(plan.curve.spread))

    def parted(kept: np.float32) -> Array:
        """`kept` is the share that is left of the start's order within a group."""
        moved = run.backend.smooth(
            graph, (points - kept * centres).take(groups, 0), _SMOOTHING_PASSES
        )
        return moved + kept * start

    fresh = parted(np.float32(1 - share)) + noise(
        run.rng, start.shape, _JITTER * float(plan.curve.spread)
    )
    return (
        fresh if held is None else np.where(held.held[groups, None], parted(np.float32(1)), fresh)
    )
