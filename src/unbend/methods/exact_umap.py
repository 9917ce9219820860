"""UMAP with its unsmoothed curve and a true gradient."""

from dataclasses import dataclass
from typing import Any

from unbend.data.footprint import Footprint
from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.layout.curve import ExactCurve
from unbend.layout.exact import ExactLoss, minimize
from unbend.layout.plan import LayoutPlan
from unbend.methods import umap
from unbend.methods.settings import FuzzySettings
from unbend.model.fitted import FittedMap
from unbend.model.umap_placer import MOST_EPOCHS, UmapPlacer
from unbend.runtime.arrays import Array
from unbend.runtime.rules import FLAG, NONE, number, one_of, positive, setting, whole
from unbend.runtime.seeds import new_key
from unbend.stages.affinities import fuzzy_affinities
from unbend.stages.neighbors import NeighborGraph
from unbend.stages.run import Run
from unbend.stages.starts import start_positions, unscaled_start

_JITTER = 1e-6  # parts coincident points, whose forces have no direction
_PLACING_RATE = 2  # turns Adam's constant step into the first of the steps that place a new row


@dataclass(frozen=True)
class Settings(FuzzySettings):
    estimator = "ExactUMAP"
    footprint = Footprint(62, 110, 0)
    needs_all_rows = True

    n_neighbors: int = setting(10, whole(2), positional=True)
    min_dist: float = setting(0.0, number(0, 1e3))
    learning_rate: float = setting(0.1, positive(1e3))
    n_epochs: int = setting(500, whole(0, MOST_EPOCHS))
    balance: bool = setting(True, FLAG)
    knn_batch_size: int | None = setting(None, whole(1) | NONE)
    precision: str = setting("float32", one_of("float32", "float64"))

    def check(self) -> None:
        super().check()
        if self.device == "mps":
            raise ValueError("ExactUMAP needs float64, which 'mps' lacks. Choose device='cpu'.")

    def search_options(self) -> dict[str, Any]:
        own = {"knn_batch_size": self.knn_batch_size, "precision": self.precision}
        return super().search_options() | own


def _start(neighbors: NeighborGraph, graph: Graph, settings: Settings, run: Run) -> Array:
    init, n_components = settings.init, settings.n_components
    if not isinstance(init, str) or init == "random":
        with run.progress.stage("start"):
            return unscaled_start(neighbors.data, graph, init, n_components, run)
    if not settings.n_epochs:
        return start_positions(neighbors, graph, run, init, n_components).astype(float)
    # The loss alone would leave a cluster torn where the start crossed it. A quick UMAP gathers it.
    quick = umap.Settings(n_components=n_components, init=init)
    return umap.arranged(neighbors, graph, quick, run)[1].astype(float)


def fit(neighbors: NeighborGraph, settings: Settings, run: Run, y: Any = None) -> FittedMap:
    graph, curve = fuzzy_affinities(neighbors, run), ExactCurve(float(settings.min_dist))
    n_epochs, step = int(settings.n_epochs), float(settings.learning_rate)
    rate, strength = int(settings.negative_sample_rate), float(settings.repulsion_strength)
    points = _start(neighbors, graph, settings, run)
    with run.progress.stage("layout", n_epochs) as advance:
        if n_epochs:
            points = points + run.rng.normal(0, _JITTER, points.shape)
        ring = run.backend.ring(graph, points.shape[1])
        loss = ExactLoss.of(
            ring.edges_by_span, ring.total_weight, curve, rate, strength, settings.balance
        )
        points, losses = minimize(
            loss, ring, run.backend.put(points), n_epochs, step, run.rng, advance
        )
        points = run.backend.get(points)
    if n_epochs:
        points -= neighbors.in_input_order(points).mean(axis=0)
    push = loss.push_per_weight() / max(rate, 1)
    plan = UmapPlacer.plan_after(LayoutPlan(curve, n_epochs, _PLACING_RATE * step, push, rate))
    placer = UmapPlacer(points, 1.0, plan, int(new_key(run.rng)), Fuzzy(), None)
    report = {"loss": float(losses[-1]), "loss_history": losses[:-1], "curve.min_dist": curve[0]}
    return settings.fitted_map(neighbors, points, placer, graph.n_pieces, run, report, graph)
