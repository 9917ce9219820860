"""t-distributed Stochastic Neighbour Embedding (van der Maaten and Hinton 2008)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.data.checks import as_map
from unbend.data.footprint import Footprint
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.surroundings import Surroundings
from unbend.index.rows import NeighborLists
from unbend.layout.curve import StudentCurve
from unbend.layout.islands import with_islands_placed
from unbend.layout.plan import LayoutPlan
from unbend.layout.repulsion.term import ANGLE, NormalizedPush, divergence
from unbend.layout.terms import Anchor, Pull, Term
from unbend.methods import umap
from unbend.methods.settings import MethodSettings
from unbend.methods.umap_settings import ANCHOR_STRENGTH
from unbend.model.fitted import FittedMap
from unbend.model.umap_placer import MOST_EPOCHS, UmapPlacer
from unbend.runtime.arrays import Array
from unbend.runtime.rules import ARRAY, NONE, number, one_of, positive, setting, whole
from unbend.runtime.seeds import new_key
from unbend.runtime.warn import warn
from unbend.stages.affinities import fuzzy_affinities, perplexity_affinities
from unbend.stages.layout import Layout
from unbend.stages.neighbors import SEARCH_RULES, NeighborGraph, neighbor_graph
from unbend.stages.run import Run
from unbend.stages.starts import STARTS, start_positions

_PER_PERPLEXITY = 3  # neighbours; further ones have hardly any weight
_CLOSE = 14  # neighbours that gather the clusters, and that place a new row
# A map swells only slowly, so it starts at about its final area, in that of a UMAP. That grows in
# step with few rows, and with the square root of many.
_ROWS_PER_AREA, _USUAL_AREA, _MANY_ROWS = 60, 49.0, 30_000
_RATE, _MOST_RATE = 2.0, 3.0  # Adam's; beyond that, rows leap out of their neighbours' reach
_EPOCHS = (2000, 20_000), (800, 300)  # small inputs can afford more
_EARLY, _USUAL_EARLY = 0.25, 12.0  # the share of the epochs; the exaggeration after a given start
_ANCHOR = 0.0025  # a spring that `anchor_strength` multiplies
_PLACING = LayoutPlan(StudentCurve(), 24, 0.25, 0.0, 0)
_FINE_ANGLE = 0.25  # for the divergence


@dataclass(frozen=True)
class Settings(MethodSettings):
    estimator = "TSNE"
    footprint = Footprint(44, 60, 700)

    n_neighbors: int | None = setting(None, whole(1) | NONE)  # type: ignore[assignment]
    n_components: int = setting(2, whole(1, 3), positional=True)
    perplexity: float = setting(30.0, positive())
    exaggeration: float | None = setting(None, number(0.1, 100) | NONE)
    early_exaggeration: Any = setting("auto", number(1, 1000) | one_of("auto"))
    anchor_strength: float = setting(0.0, ANCHOR_STRENGTH)
    learning_rate: Any = setting("auto", positive() | one_of("auto"))
    max_iter: int | None = setting(None, whole(0, MOST_EPOCHS) | NONE)
    init: Any = setting("landmark", one_of(*STARTS) | ARRAY)
    method: str = setting("barnes_hut", one_of("barnes_hut", "exact"))
    angle: float = setting(0.5, ANGLE)
    metric_params: dict[str, Any] | None = setting(None, SEARCH_RULES["metric_kwds"])
    nn_method: str = setting("auto", SEARCH_RULES["nn_method"])
    n_iter_without_progress: int = setting(300, whole(-1))
    min_grad_norm: float = setting(1e-7, number(0))

    def check(self) -> None:
        super().check()
        if self.metric_params and self.metric_kwds:
            raise ValueError("Give metric_params or metric_kwds, not both.")
        if self.n_neighbors is not None and self.n_neighbors < self.perplexity:
            raise ValueError(f"n_neighbors must be at least the perplexity, {self.perplexity}.")

    def check_against(self, X: Any) -> None:
        if not isinstance(self.init, str):
            as_map(self.init, "init", (X.shape[0], self.n_components))

    def n_others(self, n: int) -> int:
        usual = n if self.method == "exact" else int(_PER_PERPLEXITY * self.perplexity + 1)
        return max(1, min(int(self.n_neighbors or usual), n - 1))

    def search_options(self) -> dict[str, Any]:
        return super().search_options() | {"metric_kwds": self.metric_params or self.metric_kwds}

    @property
    def used_angle(self) -> float:
        return 0.0 if self.method == "exact" else float(self.angle)

    def epochs(self, n: int) -> int:
        usual = round(np.interp(np.log(n), np.log(_EPOCHS[0]), _EPOCHS[1]))
        return usual if self.max_iter is None else int(self.max_iter)

    def rate(self, n: int) -> float:
        """scikit-learn's rate counts against its own choice, within what is safe."""
        if self.learning_rate == "auto":
            return _RATE
        return min(_RATE * float(self.learning_rate) / max(n / _USUAL_EARLY / 4, 50), _MOST_RATE)

    def exaggerations(self, n_epochs: int) -> Array:
        """The early one eases off, since a sudden push would scatter rows."""
        late, early = float(self.exaggeration or 1), self.early_exaggeration
        if early == "auto":
            early = late if isinstance(self.init, str) else _USUAL_EARLY
        left = np.clip(2 - np.arange(n_epochs) / (_EARLY / 2 * n_epochs), 0, 1)
        return 1 / (left / max(float(early), late) + (1 - left) / late)


def _closest(neighbors: NeighborGraph, run: Run) -> NeighborGraph:
    lists = neighbors.lists
    close = NeighborLists(lists.indices[:, :_CLOSE].copy(), lists.lengths[:, :_CLOSE].copy())
    return neighbor_graph(neighbors.data, close, run, neighbors.precomputed)


def _start(close: NeighborGraph, graph: Graph, settings: Settings, run: Run) -> tuple[Array, Array]:
    """Return the start, and the rows once their clusters have gathered from it."""
    if not isinstance(settings.init, str):
        start = start_positions(close, graph, run, settings.init, settings.n_components)
        return start, start
    own = umap.Settings(
        n_components=settings.n_components,
        init=settings.init,
        anchor_strength=settings.anchor_strength,
    )
    return umap.arranged(close, graph, own, run)[:2]


def _perplexity(settings: Settings, n: int) -> float:
    """Near the number of rows, all weights would be alike, and the map would show nothing."""
    if (most := max((n - 1) / _PER_PERPLEXITY, 1)) < settings.perplexity and n > 1:
        warn(f"X has only {n} distinct rows, so perplexity is lowered to {most:.3g}.")
    return min(float(settings.perplexity), most)


def fit(neighbors: NeighborGraph, settings: Settings, run: Run, y: Any = None) -> FittedMap:
    close, n = _closest(neighbors, run), len(neighbors.data)
    joint = perplexity_affinities(neighbors, run, _perplexity(settings, n))
    around = Surroundings(neighbors.data, neighbors.lists, None, None)
    graph = around.without_remote_edges(joint, run.backend)
    start, points = _start(close, fuzzy_affinities(close, run), settings, run)
    n_epochs, shrinking = settings.epochs(n), max(float(settings.exaggeration or 1), 1)
    area = min(n / _ROWS_PER_AREA, _USUAL_AREA * math.sqrt(max(n / _MANY_ROWS, 1)))
    size = max(area ** (1 / max(settings.n_components, 2)) / shrinking, 1)
    push = NormalizedPush(settings.exaggerations(n_epochs), settings.used_angle)
    terms: list[Term] = [Pull(StudentCurve()), push]
    if settings.anchor_strength:
        terms.append(Anchor(start, _ANCHOR * settings.anchor_strength, rescaled=True))
    with run.progress.stage("layout", n_epochs) as report:
        points, rate = points * np.float32(size), settings.rate(n) / shrinking
        points = Layout(graph, points, terms, run, n_epochs, rate).advance(run, report=report)
        points = with_islands_placed(points, graph, around, size, run.backend)
        points = umap.centred(points, neighbors.data.places)
        loss = divergence(joint, points, min(settings.used_angle, _FINE_ANGLE), run.workers)
    placer = UmapPlacer(points, 1.0, _PLACING, int(new_key(run.rng)), Fuzzy(), None)
    figures = {"divergence": loss, "n_epochs": n_epochs}
    return settings.fitted_map(close, points, placer, graph.n_pieces, run, figures, joint)
