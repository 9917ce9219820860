"""Laplacian eigenmaps."""

from dataclasses import dataclass
from typing import Any

from unbend.data.footprint import Footprint
from unbend.graph.gaussian import sigmas_of
from unbend.layout.eigenmap import eigenmap
from unbend.methods.settings import MethodSettings
from unbend.model.fitted import FittedMap
from unbend.model.placers import EigenmapPlacer
from unbend.runtime.rules import FLAG, setting, whole
from unbend.stages.affinities import gaussian_affinities
from unbend.stages.neighbors import SEARCH_RULES, NeighborGraph
from unbend.stages.run import Run


@dataclass(frozen=True)
class Settings(MethodSettings):
    estimator = "LaplacianEigenmaps"
    footprint = Footprint(60, 35, 380)

    n_neighbors: int = setting(30, whole(1))
    bandwidth_neighbor: int = setting(18, whole(1))
    skip_harmonics: bool = setting(False, FLAG)
    degree_scaling: bool = setting(True, FLAG)
    nn_method: str = setting("auto", SEARCH_RULES["nn_method"])


def fit(neighbors: NeighborGraph, settings: Settings, run: Run, y: Any = None) -> FittedMap:
    lists, rank = neighbors.lists, int(settings.bandwidth_neighbor)
    graph = gaussian_affinities(neighbors, run, rank)
    with run.progress.stage("layout"):
        options = settings.n_components, settings.skip_harmonics, settings.degree_scaling
        rows = neighbors.data.projection()
        solved = eigenmap(graph, lists.indices, rows, *options, run.rng, run.workers)
    placer, n_pieces = (
        EigenmapPlacer(solved, sigmas_of(lists.lengths, rank), rank),
        len(solved.centres),
    )
    return settings.fitted_map(neighbors, solved.points(), placer, n_pieces, run, graph=graph)
