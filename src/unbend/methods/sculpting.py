"""Manifold Sculpting."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.checks import as_map
from unbend.data.footprint import Footprint
from unbend.graph.edges import Graph, length_graph, longest_edge
from unbend.index.rows import NEEDS_EUCLIDEAN, IndexedRows, NeighborLists
from unbend.layout.sculpting.relations import (
    mean_length,
    nearer_half,
    straight_lists,
    without_shortcuts,
)
from unbend.layout.sculpting.runs import Attempt, Sculpture, hidden_sides, mean_edge, run_all
from unbend.methods.settings import MethodSettings
from unbend.model.fitted import FittedMap
from unbend.model.placers import SculpturePlacer
from unbend.runtime.arrays import Array
from unbend.runtime.progress import no_progress
from unbend.runtime.rules import ARRAY, number, one_of, setting, whole
from unbend.runtime.seeds import new_key
from unbend.stages.neighbors import SEARCH_RULES, NeighborGraph
from unbend.stages.run import Run
from unbend.start.components import arrangement
from unbend.start.isomap import N_LANDMARKS, isomap
from unbend.start.pca import pca_positions


@dataclass(frozen=True)
class Settings(MethodSettings):
    estimator = "ManifoldSculpting"
    footprint = Footprint(90, 28, 300)
    needs_all_rows = True

    n_neighbors: int = setting(20, whole(1))
    squishing_rate: float = setting(0.99, number(0, 1, excluding=(0, 1)))
    n_init: int = setting(1, whole(1))
    max_iter: int = setting(5000, whole(1))
    patience: int = setting(50, whole(1))
    init: Any = setting("geodesic", one_of("geodesic", "pca") | ARRAY)
    nn_method: str = setting("auto", SEARCH_RULES["nn_method"])

    def check_against(self, X: Any) -> None:
        if sp.issparse(X):
            raise ValueError("ManifoldSculpting takes no sparse input. Reduce it first, as by PCA.")
        if not isinstance(self.init, str):
            shape = as_map(self.init, "init").shape
            if shape[0] != X.shape[0] or shape[1] < self.n_components:
                raise ValueError(
                    f"init has shape {shape}, but needs {X.shape[0]} rows and at least "
                    f"{self.n_components} columns."
                )


def fit(neighbors: NeighborGraph, settings: Settings, run: Run, y: Any = None) -> FittedMap:
    data, rows, workers = neighbors.data, neighbors.data.index.rows, run.workers
    if not data.euclidean:
        raise ValueError(f"ManifoldSculpting measures angles, so it {NEEDS_EUCLIDEAN}")
    with run.progress.stage("graph"):
        lists = straight_lists(neighbors.lists, rows, rows, workers)
        graph = length_graph(lists, longest := longest_edge(lists.lengths), workers)
    with run.progress.stage("start"):
        lists, every, kept = _start(data, lists, graph, longest, settings, run)
        sculpture = Sculpture.of(rows, lists, longest, graph.components, kept)
        relations = sculpture.relations(rows, lists.indices, workers)
        hidden = hidden_sides(every, kept, sculpture.unit, relations, workers)
    with run.progress.stage("layout", settings.max_iter) as advance:
        rngs = (np.random.default_rng(new_key(run.rng)) for _ in range(settings.n_init))
        tries = [
            Attempt(relations, hidden, sculpture.points, settings.squishing_rate, rng)
            for rng in rngs
        ]
        run_all(tries, settings.max_iter, settings.patience, workers, advance)
    errors, maps = zip(*(attempt.result() for attempt in tries), strict=True)
    best, points = tries[np.argmin(errors)], maps[np.argmin(errors)]
    points += arrangement(points, graph.components, rows, run.rng, resize=False)[0][
        graph.components
    ]
    points -= points.mean(axis=0)
    report = {
        "error_history": np.array(best.history),
        "final_errors": np.array(errors),
        "converged": bool(best.stale >= settings.patience),
    }
    placer = SculpturePlacer(replace(sculpture, points=points))
    points = points * (sculpture.unit / data.space.scale)
    return settings.fitted_map(neighbors, points, placer, graph.n_pieces, run, report)


def _start(
    data: IndexedRows,
    lists: NeighborLists,
    graph: Graph,
    longest: float,
    settings: Settings,
    run: Run,
) -> tuple[NeighborLists, Array, Array]:
    """Return the lists to sculpt by, the start in every dimension, and in those to keep."""
    rows, kept = data.index.rows, settings.n_components
    if not isinstance(settings.init, str):
        every = as_map(settings.init, "init")[data.firsts]
    elif settings.init == "pca":
        return lists, rows, pca_positions(rows, kept, run.rng)
    else:
        # The furthest neighbours are those that cut across folds, so paths do without them.
        nearer = length_graph(nearer_half(lists), longest, run.workers)
        paths = nearer if nearer.n_pieces == graph.n_pieces else graph
        count = max(N_LANDMARKS, 2 * kept)
        _, every = isomap(paths, rows, kept, count, run.rng, run.workers, no_progress)
        lists = without_shortcuts(lists, every, every)
    every = every - every.mean(axis=0)
    every *= mean_length(lists, longest) / (mean_edge(every, lists.indices) or 1)
    return lists, every, every[:, :kept]
