"""The parameters that all methods have, and the checks on them."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from unbend.data.checks import MOST_COMPONENTS, as_map
from unbend.data.footprint import Footprint
from unbend.graph.edges import Graph
from unbend.graph.export import FittedWeights
from unbend.model.fitted import FittedMap
from unbend.model.placers import Placer
from unbend.runtime.arrays import Array
from unbend.runtime.rules import ARRAY, FLAG, number, of_type, one_of, positive, setting, whole
from unbend.stages.neighbors import SEARCH_RULES, NeighborGraph
from unbend.stages.run import Run
from unbend.stages.starts import STARTS


@dataclass(frozen=True)
class MethodSettings:
    """The estimators borrow its constructor, and their docstrings explain each field."""

    estimator: ClassVar[str]  # its name
    footprint: ClassVar[Footprint]
    counts_self: ClassVar[bool] = False  # whether `n_neighbors` includes the row itself
    needs_all_rows: ClassVar[bool] = False  # to place new ones
    # These are fields of some methods only.
    device = "cpu"
    nn_method = "exact"

    n_neighbors: int = setting(15, whole(1))
    n_components: int = setting(2, whole(1, MOST_COMPONENTS), positional=True)
    metric: Any = setting("euclidean", SEARCH_RULES["metric"])
    metric_kwds: dict[str, Any] | None = setting(None, SEARCH_RULES["metric_kwds"])
    preprocessor: Any = setting(None)  # an estimator fits it, and hands on the prepared rows
    random_state: Any = setting(0, SEARCH_RULES["random_state"])
    n_jobs: int | None = setting(-1, SEARCH_RULES["n_jobs"])
    verbose: bool = setting(False, FLAG | whole(0))

    def n_others(self, n: int) -> int:
        """Return how many neighbours to list for each of `n` rows."""
        return int(self.n_neighbors) - self.counts_self

    def parameters(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def check(self) -> None:
        """Refuse parameters that break their rules or do not suit each other."""
        for one in fields(self):
            one.metadata["rule"].check(one.name, getattr(self, one.name))

    def check_against(self, X: Any) -> None:
        """Refuse, before any work, parameters that do not suit the data."""

    def bytes_per_row(self, n: int) -> int:
        return self.footprint.per_row(min(self.n_others(n), n), int(self.n_components))

    def search_options(self) -> dict[str, Any]:
        """Return the further arguments of `find_neighbors`."""
        return {"metric": self.metric, "metric_kwds": self.metric_kwds, "nn_method": self.nn_method}

    def fitted_map(
        self,
        neighbors: NeighborGraph,
        points: Array,
        placer: Placer,
        n_pieces: int,
        run: Run,
        report: dict[str, Any] | None = None,
        graph: Graph | None = None,
    ) -> FittedMap:
        data, n_others = neighbors.data, max(1, neighbors.lists.indices.shape[1])
        made = data, points, placer, n_others, neighbors.novelty_scale, n_pieces, report or {}
        affinities = None if graph is None else FittedWeights.of(graph, data)
        return FittedMap(self.estimator, self.parameters(), *made, run.progress.seconds, affinities)


@dataclass(frozen=True)
class FuzzySettings(MethodSettings):
    """Those of both UMAPs."""

    counts_self = True

    n_neighbors: int = setting(15, whole(2), positional=True)
    min_dist: float = setting(0.1, number(0, 1e3))
    init: Any = setting("landmark", one_of("auto", *STARTS) | ARRAY)
    learning_rate: float = setting(1.0, positive(1e3))
    repulsion_strength: float = setting(1.0, number(0, 1e6))
    negative_sample_rate: int = setting(5, whole(0, 2**20))
    device: str = setting("cpu", of_type(str, "text"))

    def check_against(self, X: Any) -> None:
        if not isinstance(self.init, str):
            as_map(self.init, "init", (X.shape[0], self.n_components))
