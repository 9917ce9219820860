"""Uniform Manifold Approximation and Projection (McInnes, Healy and Melville 2018)."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from unbend.clustering.leiden import leiden
from unbend.data.checks import as_map
from unbend.graph import supervised
from unbend.graph.edges import Graph
from unbend.graph.near_copies import NearCopies
from unbend.graph.surroundings import Surroundings
from unbend.index.rows import IndexedRows
from unbend.layout.curve import Curve, quickened
from unbend.layout.density import Density, data_radii
from unbend.layout.islands import with_islands_placed
from unbend.layout.near_copies import with_copies
from unbend.layout.newcomers import with_newcomers_clear
from unbend.layout.plan import LayoutPlan
from unbend.layout.terms import Term
from unbend.methods.umap_settings import UmapSettings
from unbend.model.fitted import FittedMap
from unbend.model.growth import Growth, Targets
from unbend.model.umap_placer import UmapPlacer, balanced_unit
from unbend.runtime.arrays import Array
from unbend.runtime.progress import Advance
from unbend.runtime.seeds import new_key
from unbend.runtime.warn import warn
from unbend.stages.affinities import fuzzy_affinities
from unbend.stages.layout import Layout
from unbend.stages.levels import coarse_to_fine, coarsen_ahead
from unbend.stages.neighbors import NeighborGraph
from unbend.stages.radii import local_radii
from unbend.stages.run import Run
from unbend.stages.starts import is_rough, unscaled_start
from unbend.start.homes import Homes
from unbend.start.scale import scaled

Settings = UmapSettings


def fit(
    neighbors: NeighborGraph,
    settings: UmapSettings,
    run: Run,
    y: Any = None,
    graph: Graph | None = None,
    homes: Homes | None = None,
    unit: float = 1.0,
) -> FittedMap:
    """`graph` may give affinities that were made elsewhere, and `homes` stand in for the pins.

    `unit` is the length among the homes that is 1 to the curve.
    """
    graph = _affinities(neighbors, settings, run) if graph is None else graph
    targets = _targets(y, neighbors, settings)
    pins = None if homes else settings.homes(neighbors.data.places)
    if (homes := homes or pins) and (pins or not homes.cover_most):  # a free map guides the rest
        free = _fit(
            neighbors, graph, targets, None, 1.0, replace(settings, callback=None), run
        ).points
        unit = pins.unit_beside(free) if pins else unit
        if not homes.cover_most:
            homes = homes.around(unit * free, graph, leiden(graph, 1.0, run.rng, run.workers))
    return _fit(neighbors, graph, targets, homes, unit, settings, run)


def _fit(
    neighbors: NeighborGraph,
    whole: Graph,
    targets: Targets | None,
    homes: Homes | None,
    unit: float,
    settings: UmapSettings,
    run: Run,
) -> FittedMap:
    _, points, graph, plan = arranged(neighbors, whole, settings, run, targets, homes, unit)
    return _fitted(neighbors, graph, points, plan, unit, targets, settings, run)


def arranged(
    neighbors: NeighborGraph,
    whole: Graph,
    settings: UmapSettings,
    run: Run,
    targets: Targets | None = None,
    homes: Homes | None = None,
    unit: float = 1.0,
) -> tuple[Array, Array, Graph, LayoutPlan]:
    """Return the start and the map of the indexed rows, their graph, and the plan."""
    # Near copies are mapped as one row, and remote rows lose their edges.
    copies = _copies_to_merge(neighbors, settings, targets)
    around = Surroundings(neighbors.data, neighbors.lists, copies, settings.limit)
    data, mapped = around.merged(whole, settings.fuzzy, run.workers)
    held = homes and homes.scaled_down(unit, None if copies is None else copies.groups)
    if settings.moves_islands:
        mapped = around.without_remote_edges(mapped, run.backend)
    graph, classes = _with_labels(mapped, data, targets, settings, run)
    with run.progress.stage("start"):
        start, plan = _start(data, graph, classes, held, settings, run)
    with run.progress.stage("layout", plan.n_epochs) as report:
        terms = [_density(mapped, settings)] if settings.densmap else []
        points = _lay_out(data, graph, start, plan, terms, held, settings, run, report)
        if settings.moves_islands:
            spread, fixed = float(settings.spread), held.held if held else None
            points = with_islands_placed(points, graph, around, spread, run.backend, fixed)
    if copies is not None:
        start = start[copies.groups]
        points = with_copies(points, copies, neighbors.data, run.rng, run.workers)
    if homes is not None:
        points = homes.pinned_in(points * np.float32(unit))
    elif settings.own_start or plan.n_epochs:
        points = centred(points, neighbors.data.places)
    if mapped is not whole:
        graph, _ = _with_labels(whole, neighbors.data, targets, settings, run)
    return start, points, graph, settings.plan(len(mapped))


def adopt(
    neighbors: NeighborGraph, settings: UmapSettings, run: Run, embedding: Array
) -> FittedMap:
    """Make a fitted map of coordinates that were made elsewhere."""
    embedding = as_map(embedding, "embedding", (len(neighbors.data.places), settings.n_components))
    if (neighbors.in_input_order(points := neighbors.in_index_order(embedding)) != embedding).any():
        warn("Equal rows of X have different coordinates; all take those of the first.")
    graph, points = _affinities(neighbors, settings, run), points.astype(np.float32)
    unit = balanced_unit(graph, points, plan := settings.plan(len(graph)), run.rng)
    return _fitted(neighbors, graph, points, plan, unit, None, settings, run)


def _affinities(neighbors: NeighborGraph, settings: UmapSettings, run: Run) -> Graph:
    options = settings.local_connectivity, settings.bandwidth, settings.set_op_mix_ratio
    return fuzzy_affinities(neighbors, run, *options, settings.limit)


def _targets(y: Any, neighbors: NeighborGraph, settings: UmapSettings) -> Targets | None:
    if y is None or not settings.target_weight:
        return None
    is_categorical = settings.target_metric == "categorical"
    return (
        y if isinstance(y, Targets) else Targets.of(y, len(neighbors.data.places), is_categorical)
    )


def _copies_to_merge(
    neighbors: NeighborGraph, settings: UmapSettings, y: Targets | None
) -> NearCopies | None:
    """Return the near copies, unless merging them would lose most of the classes."""
    if (copies := neighbors.copies) is None or settings.n_epochs == 0:
        return None
    if y is None or y.levels is None:
        return copies
    own = supervised.classes_of(y.values, neighbors.data)
    shared = supervised.classes_of(y.values, copies.of(neighbors.data))[copies.groups]
    return copies if 2 * np.sum(shared >= 0) >= np.sum(own >= 0) else None


def _with_labels(
    graph: Graph, data: IndexedRows, y: Targets | None, settings: UmapSettings, run: Run
) -> tuple[Graph, Array | None]:
    """Return the graph as the labels change it, and the classes if there are any."""
    if y is None:
        return graph, None
    if y.levels is None:
        norm, weight = supervised.NORMS[settings.target_metric], settings.target_weight
        return supervised.by_values(graph, y.values, data, norm, weight, run.rng), None
    if (classes := supervised.classes_of(y.values, data)).max() < 0:
        return graph, None
    return supervised.by_classes(graph, classes, settings.target_weight), classes


def _density(graph: Graph, settings: UmapSettings) -> Term:
    options = settings.dens_lambda, settings.dens_frac, settings.dens_var_shift
    return Density(data_radii(graph), *options)


def _start(
    data: IndexedRows,
    graph: Graph,
    classes: Array | None,
    homes: Homes | None,
    settings: UmapSettings,
    run: Run,
) -> tuple[Array, LayoutPlan]:
    plan, spread = settings.plan(len(graph)), float(settings.spread)

    def first() -> Array:
        if homes:
            return homes.filled(graph, spread, run.rng, run.workers)
        return unscaled_start(data, graph, settings.init, settings.n_components, run)

    def ahead() -> None:
        if _gathers(plan, homes, settings):
            coarsen_ahead(graph, settings.init, run, homes)

    points, _ = run.backend.together(first, ahead)
    if homes:
        return points, replace(plan, warm_up=0.0, anchor=0.0)
    if not settings.own_start and not plan.n_epochs:
        return points.astype(np.float32), plan
    if classes is not None and settings.own_start:
        points = supervised.gathered(points, classes, settings.target_weight)
    return scaled(points, graph, run.rng, not is_rough(settings.init)) * np.float32(spread), plan


def _gathers(plan: LayoutPlan, homes: Homes | None, settings: UmapSettings) -> bool:
    return bool(plan.n_epochs and settings.coarsens and not (homes and homes.held.all()))


def _lay_out(
    data: IndexedRows,
    graph: Graph,
    start: Array,
    plan: LayoutPlan,
    terms: list[Term],
    homes: Homes | None,
    settings: UmapSettings,
    run: Run,
    report: Advance,
) -> Array:
    key, points, optimizer = new_key(run.rng), start, settings.optimizer or "adam"
    if optimizer == "adam" and not settings.densmap:
        plan = replace(plan, curve=quickened(cast(Curve, plan.curve)))
    if _gathers(plan, homes, settings):
        points = coarse_to_fine(graph, start, plan, settings.init, run, homes)
        if homes:
            points = with_newcomers_clear(points, graph, homes.held, float(settings.spread))
    terms = [*plan.terms(start, homes), *terms]
    layout = Layout(graph, points, terms, run, plan.n_epochs, plan.learning_rate, optimizer, key)

    def show(epoch: int, positions: Array) -> None:
        settings.callback(epoch, positions[data.places])

    callback = None if settings.callback is None else show
    return layout.advance(run, None, callback, settings.callback_epochs, report)


def centred(points: Array, places: Array) -> Array:
    shares = np.bincount(places) / len(places)
    return points - np.array([(axis * shares).sum() for axis in points.T], np.float32)


def _fitted(
    neighbors: NeighborGraph,
    graph: Graph,
    points: Array,
    plan: LayoutPlan,
    unit: float,
    targets: Targets | None,
    settings: UmapSettings,
    run: Run,
) -> FittedMap:
    key, (a, b) = int(new_key(run.rng)), settings.ab
    placer = UmapPlacer(
        points, unit, UmapPlacer.plan_after(plan), key, settings.fuzzy, settings.limit
    )
    report: dict[str, Any] = {"curve.a": a, "curve.b": b, "curve.spread": float(plan.curve.spread)}
    report["n_epochs"] = plan.n_epochs
    if settings.output_dens:
        report |= local_radii(neighbors, points, run)
    # A callback would keep the map from being pickled. An update reads the pins again.
    kept = replace(settings, callback=None, pins=settings.pin_points())
    fitted = kept.fitted_map(neighbors, points, placer, graph.n_pieces, run, report, graph)
    lists = None if neighbors.precomputed else neighbors.lists
    return replace(fitted, growth=Growth(lists, len(points), targets))
