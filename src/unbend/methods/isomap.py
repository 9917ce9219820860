"""Landmark Isomap."""

from dataclasses import dataclass
from typing import Any

from unbend.data.footprint import Footprint
from unbend.graph.edges import length_graph, longest_edge
from unbend.methods.settings import MethodSettings
from unbend.model.fitted import FittedMap
from unbend.model.placers import IsomapPlacer
from unbend.runtime.rules import setting, whole
from unbend.stages.neighbors import SEARCH_RULES, NeighborGraph
from unbend.stages.run import Run
from unbend.start.isomap import N_LANDMARKS, isomap

_MDS_BYTES = 48  # for each pair of landmarks


@dataclass(frozen=True)
class Settings(MethodSettings):
    estimator = "Isomap"
    footprint = Footprint(25, 40, 40)

    n_landmarks: int = setting(N_LANDMARKS, whole(2))
    nn_method: str = setting("auto", SEARCH_RULES["nn_method"])

    def bytes_per_row(self, n: int) -> int:
        landmarks = min(int(self.n_landmarks), n)
        return super().bytes_per_row(n) + 4 * landmarks + _MDS_BYTES * landmarks**2 // n

    def check(self) -> None:
        super().check()
        if self.n_landmarks <= self.n_components:
            raise ValueError(
                f"n_landmarks ({self.n_landmarks}) must exceed n_components ({self.n_components})."
            )


def fit(neighbors: NeighborGraph, settings: Settings, run: Run, y: Any = None) -> FittedMap:
    data, sizes = neighbors.data, (settings.n_components, settings.n_landmarks)
    with run.progress.stage("graph"):
        longest = longest_edge(neighbors.lists.lengths)
        graph = length_graph(neighbors.lists, longest, run.workers)
    with run.progress.stage("layout", min(settings.n_landmarks, len(graph))) as advance:
        triangulation, points = isomap(
            graph, data.projection(), *sizes, run.rng, run.workers, advance
        )
    placer = IsomapPlacer(triangulation, longest)
    return settings.fitted_map(neighbors, data.space.distances(points), placer, graph.n_pieces, run)
