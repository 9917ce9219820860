"""Adds rows to a fitted UMAP."""

from dataclasses import replace
from numbers import Integral
from typing import Any, cast

import numpy as np

from unbend.data.footprint import check_size, stored_bytes
from unbend.index.growing import LISTED, grown_lists, with_rows
from unbend.index.rows import NeighborLists
from unbend.index.storing import plain_index
from unbend.index.subset import searchable
from unbend.methods import umap
from unbend.methods.umap_settings import UmapSettings
from unbend.model.fitted import FittedMap
from unbend.model.growth import Growth, Targets
from unbend.model.umap_placer import UmapPlacer
from unbend.stages.neighbors import NeighborGraph, neighbor_graph
from unbend.stages.run import Run, start_run
from unbend.start.homes import Homes

_HOLD = 0.05  # of an old row to its place: it gives way to its neighbours, but not to a crowd
_GENTLE = 0.6  # of the learning rate; larger first steps would blur the old rows at every update
_FEW = 0.1  # of the rows; more new ones need the whole map to make room
_OUTGROWN = 2  # times the rows of the last whole search; then the index is built anew


def settings_of(fitted: FittedMap, **running: Any) -> UmapSettings:
    """Return the settings that a map was made with. `running` may name threads and a device."""
    known, report = UmapSettings().parameters(), fitted.report
    own = {name: value for name, value in fitted.parameters.items() if name in known}
    own |= {"n_components": fitted.points.shape[1], "a": report["curve.a"], "b": report["curve.b"]}
    own |= {"spread": report["curve.spread"], "init": "landmark", "precomputed_knn": None}
    own["optimizer"] = "adam"
    if not isinstance(own.get("random_state"), Integral):  # a generator does not survive saving
        own["random_state"] = cast(UmapPlacer, fitted.placer).key % 2**32
    return UmapSettings(**own | running)


def _neighbors(
    fitted: FittedMap, X: Any, settings: UmapSettings, run: Run
) -> tuple[NeighborGraph, int]:
    """Return the neighbours of all rows, and the count of rows at the last whole search."""
    old, growth = fitted.data, cast(Growth, fitted.growth)
    with run.progress.stage("input"):
        data = with_rows(old, X, run.workers)
    with run.progress.stage("neighbors"):
        k, lists, searched = (
            min(settings.n_others(len(data)), len(data) - 1),
            growth.lists,
            growth.n_searched,
        )
        is_stale = len(data) > _OUTGROWN * searched or not searchable(data)
        if lists is None or lists.indices.shape[1] != k or is_stale:
            data = replace(data, index=plain_index(data.space, data.index.rows, data.places))
            data, lists = run.backend.search(data, k, settings.nn_method, run.rng)
            return neighbor_graph(data, lists, run), len(data)
        moved_to = data.places[old.firsts]
        found = NeighborLists(lists.indices[:0], lists.lengths[:0])
        if len(rows := np.flatnonzero(data.firsts >= len(old.places))):
            indices, measured = run.backend.query(
                data, data.index.rows[rows], min(LISTED * (k + 1), len(data))
            )
            found = NeighborLists(indices, data.space.lengths(measured))
        return neighbor_graph(data, grown_lists(lists, moved_to, rows, found), run), searched


def _targets(fitted: FittedMap, y: Any, n_new: int, settings: UmapSettings) -> Targets | None:
    before, n_old = cast(Growth, fitted.growth).targets, len(fitted.data.places)
    if (y is None and before is None) or not settings.target_weight:
        return None
    is_categorical = settings.target_metric == "categorical"
    if y is not None and len(y) == n_old + n_new:
        return Targets.of(y, n_old + n_new, is_categorical)
    if before is None:
        unknown = np.full((n_old, *np.shape(y)[1:]), -1 if is_categorical else np.nan)
        before = Targets.of(unknown, n_old, is_categorical)
    return Targets.of(y, n_new, is_categorical, before)


def _homes(fitted: FittedMap, neighbors: NeighborGraph, pin: bool, settings: UmapSettings) -> Homes:
    """If few old rows have a new neighbour, or are one's, the others stay where they are."""
    data, indices, n_old = neighbors.data, neighbors.lists.indices, len(fitted.data.places)
    points = np.full((len(data.places), fitted.points.shape[1]), np.nan, np.float32)
    points[:n_old] = fitted.embedding()
    is_new = np.append(data.firsts >= n_old, False)  # and a gap is not
    touched = np.append(is_new[indices].any(axis=1), False)
    touched[indices[is_new[:-1]]] = True
    touched |= touched.mean() > _FEW
    strengths = np.where(touched[data.places] & (not pin), _HOLD, np.inf)
    if settings.pins is not None and settings.pin_strength is None:
        strengths[np.flatnonzero(~np.isnan(settings.pins[:, 0]))] = np.inf
    return Homes.of(points, strengths, data.places)


def update(fitted: FittedMap, X: Any, y: Any, pin: bool, **running: Any) -> FittedMap:
    """Return a map that also has the rows of `X`, which have been prepared."""
    if fitted.method != "UMAP":
        raise ValueError(f"Only a UMAP can be updated, but this model is of {fitted.method}.")
    if fitted.by_hash is not None:
        raise ValueError(
            "A map that was fitted on a cluster holds only a sample of its rows. Refit it."
        )
    fitted.check_has_rows()
    (settings := settings_of(fitted, **running)).check()
    n, unit = len(fitted.data.places) + X.shape[0], cast(UmapPlacer, fitted.placer).unit
    stored = stored_bytes(X, settings.metric) * n // X.shape[0]
    check_size((n, X.shape[1]), stored, settings.bytes_per_row(n))
    targets = _targets(fitted, y, X.shape[0], settings)
    with start_run(
        settings.random_state, settings.n_jobs, settings.device, settings.verbose
    ) as run:
        neighbors, n_searched = _neighbors(fitted, X, settings, run)
        homes = _homes(fitted, neighbors, pin, settings)
        if homes.cover_most and not settings.densmap:
            settings = replace(settings, learning_rate=_GENTLE * settings.learning_rate)
        grown = umap.fit(neighbors, settings, run, targets, homes=homes, unit=unit)
    return replace(
        fitted,
        data=grown.data,
        points=grown.points,
        placer=replace(cast(UmapPlacer, fitted.placer), points=grown.points),
        n_others=grown.n_others,
        novelty_scale=grown.novelty_scale,
        n_pieces=grown.n_pieces,
        report=grown.report | {"n_epochs": fitted.report["n_epochs"]},
        stage_seconds=grown.stage_seconds,
        affinities=grown.affinities,
        source=fitted.source and fitted.source.with_unlabelled(X.shape[0]),
        growth=replace(cast(Growth, grown.growth), n_searched=n_searched),
    )
