"""Uniform Manifold Approximation and Projection (McInnes, Healy and Melville 2018)."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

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
from unbend.layout.plan import LayoutPlan
from unbend.layout.terms import Term
from unbend.methods.umap_settings import UmapSettings
from unbend.model.fitted import FittedMap
from unbend.model.umap_placer import UmapPlacer, balanced_unit
from unbend.runtime.jit import Array
from unbend.runtime.progress import Advance
from unbend.runtime.seeds import new_key
from unbend.runtime.warn import warn
from unbend.stages.affinities import fuzzy_affinities
from unbend.stages.layout import Layout
from unbend.stages.levels import coarse_to_fine, coarsen_ahead
from unbend.stages.neighbors import NeighborGraph
from unbend.stages.run import Run
from unbend.stages.starts import is_rough, unscaled_start
from unbend.start.scale import scaled

Settings = UmapSettings


def fit(
    neighbors: NeighborGraph,
    settings: UmapSettings,
    run: Run,
    y: Any = None,
    graph: Graph | None = None,
) -> FittedMap:
    """`graph` may give affinities that were made elsewhere."""
    whole = _affinities(neighbors, settings, run) if graph is None else graph
    # Near copies are mapped as one row, and remote rows lose their edges.
    copies = _copies_to_merge(neighbors, settings, y)
    around = Surroundings(neighbors.data, neighbors.lists, copies, settings.limit)
    data, mapped = around.merged(whole, settings.fuzzy, run.workers)
    if settings.moves_islands:
        mapped = around.without_remote_edges(mapped, run.backend)
    graph, classes = _with_labels(mapped, data, y, settings, run)
    plan = settings.plan(len(graph))
    with run.progress.stage("start"):
        points = _start(data, graph, classes, settings, run)
    with run.progress.stage("layout", plan.n_epochs) as report:
        terms = [_density(mapped, settings)] if settings.densmap else []
        points = _lay_out(data, graph, points, terms, settings, run, report)
        if settings.moves_islands:
            points = with_islands_placed(points, graph, around, float(settings.spread), run.backend)
    if copies is not None:
        points = with_copies(points, copies, neighbors.data, run.rng, run.workers)
    if settings.own_start or plan.n_epochs:
        counts = np.bincount(neighbors.data.places) / len(neighbors.data.places)
        points -= np.array([(axis * counts).sum() for axis in points.T], np.float32)
    if mapped is not whole:
        graph, _ = _with_labels(whole, neighbors.data, y, settings, run)
    return _fitted(neighbors, graph, points, plan, 1.0, settings, run)


def adopt(
    neighbors: NeighborGraph, settings: UmapSettings, run: Run, embedding: Array
) -> FittedMap:
    """Make a fitted map of coordinates that were made elsewhere."""
    embedding = as_map(embedding, "embedding", (len(neighbors.data.places), settings.n_components))
    if (neighbors.in_input_order(points := neighbors.in_index_order(embedding)) != embedding).any():
        warn("Equal rows of X have different coordinates; all take those of the first.")
    graph, points = _affinities(neighbors, settings, run), points.astype(np.float32)
    unit = balanced_unit(graph, points, plan := settings.plan(len(graph)), run.rng)
    return _fitted(neighbors, graph, points, plan, unit, settings, run)


def _affinities(neighbors: NeighborGraph, settings: UmapSettings, run: Run) -> Graph:
    options = settings.local_connectivity, settings.bandwidth, settings.set_op_mix_ratio
    return fuzzy_affinities(neighbors, run, *options, settings.limit)


def _copies_to_merge(neighbors: NeighborGraph, settings: UmapSettings, y: Any) -> NearCopies | None:
    """Return the near copies, unless merging them would lose most of the classes."""
    if (copies := neighbors.copies) is None or settings.n_epochs == 0:
        return None
    if y is None or not settings.target_weight or settings.target_metric != "categorical":
        return copies
    own = supervised.classes_of(y, neighbors.data)
    shared = supervised.classes_of(y, copies.of(neighbors.data))[copies.groups]
    return copies if 2 * np.sum(shared >= 0) >= np.sum(own >= 0) else None


def _with_labels(
    graph: Graph, data: IndexedRows, y: Any, settings: UmapSettings, run: Run
) -> tuple[Graph, Array | None]:
    """Return the graph as the labels change it, and the classes if there are any."""
    if y is None or not (weight := settings.target_weight):
        return graph, None
    if settings.target_metric != "categorical":
        norm = supervised.NORMS[settings.target_metric]
        return supervised.by_values(graph, y, data, norm, weight, run.rng), None
    if (classes := supervised.classes_of(y, data)).max() < 0:
        return graph, None
    return supervised.by_classes(graph, classes, weight), classes


def _density(graph: Graph, settings: UmapSettings) -> Term:
    options = settings.dens_lambda, settings.dens_frac, settings.dens_var_shift
    return Density(data_radii(graph), *options)


def _start(
    data: IndexedRows, graph: Graph, classes: Array | None, settings: UmapSettings, run: Run
) -> Array:
    jobs: list[Any] = [
        lambda: unscaled_start(data, graph, settings.init, settings.n_components, run)
    ]
    if settings.coarsens and settings.n_epochs != 0:
        jobs.append(lambda: coarsen_ahead(graph, settings.init == "random", run))
    points = run.backend.together(*jobs)[0]
    if not settings.own_start and settings.n_epochs == 0:
        return points.astype(np.float32)
    if classes is not None and settings.own_start:
        points = supervised.gathered(points, classes, settings.target_weight)
    return scaled(points, graph, run.rng, not is_rough(settings.init)) * np.float32(settings.spread)


def _lay_out(
    data: IndexedRows,
    graph: Graph,
    start: Array,
    terms: list[Term],
    settings: UmapSettings,
    run: Run,
    report: Advance,
) -> Array:
    plan, optimizer = settings.plan(len(graph)), settings.optimizer or "adam"
    key, points = new_key(run.rng), start
    if optimizer == "adam" and not settings.densmap:
        plan = replace(plan, curve=quickened(cast(Curve, plan.curve)))
    if plan.n_epochs and settings.coarsens:
        points = coarse_to_fine(graph, start, plan, settings.init == "random", run)
    terms = [*plan.terms(start), *terms]
    layout = Layout(graph, points, terms, run, plan.n_epochs, plan.learning_rate, optimizer, key)

    def show(epoch: int, positions: Array) -> None:
        settings.callback(epoch, positions[data.places])

    callback = None if settings.callback is None else show
    return layout.advance(run, None, callback, settings.callback_epochs, report)


def _fitted(
    neighbors: NeighborGraph,
    graph: Graph,
    points: Array,
    plan: LayoutPlan,
    unit: float,
    settings: UmapSettings,
    run: Run,
) -> FittedMap:
    key, (a, b) = int(new_key(run.rng)), settings.ab
    placer = UmapPlacer(
        points, unit, UmapPlacer.plan_after(plan), key, settings.fuzzy, settings.limit
    )
    curve = {"curve.a": a, "curve.b": b, "curve.spread": float(plan.curve.spread)}
    report = curve | {"n_epochs": plan.n_epochs}
    return settings.fitted_map(neighbors, points, placer, graph.n_pieces, run, report, graph)
