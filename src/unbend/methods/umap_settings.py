"""The parameters of UMAP, and the plan of a layout that follows from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.data.checks import as_map, as_matrix
from unbend.data.footprint import Footprint
from unbend.data.sample import dense
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.supervised import NORMS
from unbend.index.precomputed.neighbors import has_neighbors
from unbend.layout.curve import SPREAD, Curve, fit_ab
from unbend.layout.plan import LayoutPlan, default_epochs, gathered_epochs
from unbend.layout.sgd import sgd_epochs
from unbend.methods.settings import FuzzySettings
from unbend.model.umap_placer import MOST_EPOCHS
from unbend.runtime.arrays import Array
from unbend.runtime.rules import ARRAY, FLAG, NONE, Rule, number, one_of, positive, setting, whole
from unbend.runtime.warn import warn
from unbend.stages.neighbors import SEARCH_RULES
from unbend.stages.starts import is_rough
from unbend.start.homes import Homes

# densMAP rearranges a map that has nearly settled, which takes more and larger steps. It also
# packs dense regions tightly, where more repulsion keeps the neighbours in order.
_DENSMAP_EPOCHS, _DENSMAP_RATE, _DENSMAP_REPULSION = 3, 2.0, 1.3
_WARM_UP = 0.3  # of the epochs, for clusters to gather after a rough start
# Clusters turn and drift at no cost, and would lose the start's broad shape. A spring this weak
# keeps it, and is no match for the edges that draw a torn cluster together. Beyond these rows it
# fades: there, it would hold clusters that the start laid over each other.
_ANCHOR, _ANCHORED_ROWS = 0.0015, 30_000
ANCHOR_STRENGTH, _STRONG_ANCHOR = number(0, 1e3), 0.015  # the spring that it multiplies


@dataclass(frozen=True)
class UmapSettings(FuzzySettings):
    estimator = "UMAP"
    footprint = Footprint(46, 28, 60)

    metric: Any = setting("euclidean", SEARCH_RULES["metric"], positional=True)
    metric_kwds: dict[str, Any] | None = setting(None, SEARCH_RULES["metric_kwds"], positional=True)
    spread: float = setting(1.0, SPREAD)
    n_epochs: int | None = setting(None, whole(0, MOST_EPOCHS) | NONE)
    local_connectivity: float = setting(1.0, number(0))
    bandwidth: float = setting(1.0, positive())
    set_op_mix_ratio: float = setting(1.0, number(0, 1))
    a: float | None = setting(None, positive(1e12) | NONE)
    b: float | None = setting(None, positive(100) | NONE)
    optimizer: str | None = setting("adam", one_of("adam", "sgd") | NONE)
    disconnection_distance: float | None = setting(None, number(0, excluding=[0]) | NONE)
    target_metric: str = setting("categorical", one_of("categorical", *NORMS))
    target_weight: float = setting(0.5, number(0, 1))
    densmap: bool = setting(False, FLAG)
    dens_lambda: float = setting(2.0, number(0, 1e6))
    dens_frac: float = setting(0.3, number(0, 1))
    dens_var_shift: float = setting(0.1, number(0))
    output_dens: bool = setting(False, FLAG)
    anchor_strength: float = setting(0.0, ANCHOR_STRENGTH)
    pins: Any = setting(None, ARRAY | NONE)
    pin_strength: Any = setting(None, positive() | ARRAY | NONE)
    nn_method: str = setting("auto", SEARCH_RULES["nn_method"])
    precomputed_knn: Any = setting(None)
    callback: Any = setting(None, Rule(callable, "a function") | NONE)
    callback_epochs: Any = setting(10, whole(1) | ARRAY)

    def check(self) -> None:
        super().check()
        if (self.a is None) != (self.b is None):
            raise ValueError("Give both a and b, or neither.")
        if self.a is None and self.min_dist > self.spread:
            raise ValueError(f"min_dist ({self.min_dist}) must not exceed spread ({self.spread}).")
        if self.optimizer == "sgd" and self.device != "cpu":
            raise ValueError("optimizer='sgd' takes one step at a time, so it needs device='cpu'.")
        if self.anchor_strength and (self.optimizer == "sgd" or self.pins is not None):
            raise ValueError("anchor_strength needs optimizer='adam', and no pins.")
        if self.densmap and (self.optimizer == "sgd" or self.device != "cpu"):
            raise ValueError("densmap=True needs optimizer='adam' and device='cpu'.")
        if self.disconnection_distance is not None and has_neighbors(self.precomputed_knn):
            raise ValueError("With precomputed_knn, mark far neighbours as -1 to disconnect them.")

    def check_against(self, X: Any) -> None:
        super().check_against(X)
        if (pins := self.pin_points()) is None:
            return
        if self.optimizer == "sgd":
            raise ValueError("pins need optimizer='adam'.")
        as_map(
            np.where(np.isnan(pins).all(axis=1, keepdims=True), 0, pins),
            "pins",
            (X.shape[0], self.n_components),
        )
        strengths = np.asarray(1 if self.pin_strength is None else self.pin_strength, float)
        if strengths.shape not in ((), X.shape[:1]) or not (strengths >= 0).all():
            raise ValueError("pin_strength must be one number of at least 0, or one for each row.")

    def pin_points(self) -> Array | None:
        return None if self.pins is None else dense(as_matrix(self.pins, "pins")).astype(float)

    def homes(self, places: Array) -> Homes | None:
        """Return the pins of the distinct rows."""
        if (pins := self.pin_points()) is None:
            return None
        strength = np.inf if self.pin_strength is None else np.asarray(self.pin_strength, float)
        homes = Homes.of(pins, strength, places)
        if (np.abs(np.float32(pins) - homes.points[places]) > 0)[homes.held[places]].any():
            warn("Equal rows of X have different pins; all take the first of the firmest.")
        return homes if homes.held.any() else None

    def search_options(self) -> dict[str, Any]:
        return super().search_options() | {"precomputed_knn": self.precomputed_knn}

    @property
    def fuzzy(self) -> Fuzzy:
        return Fuzzy(*map(float, (self.local_connectivity, self.bandwidth, self.set_op_mix_ratio)))

    @property
    def limit(self) -> float | None:
        return None if self.disconnection_distance is None else float(self.disconnection_distance)

    @property
    def ab(self) -> tuple[float, float]:
        if self.a is None or self.b is None:
            return fit_ab(float(self.min_dist), float(self.spread))
        return float(self.a), float(self.b)

    @property
    def own_start(self) -> bool:
        """Whether unbend makes the start. One that the caller gave is respected."""
        return isinstance(self.init, str)

    @property
    def moves_islands(self) -> bool:
        return self.n_epochs != 0 and self.own_start

    @property
    def coarsens(self) -> bool:
        """Whether a coarser graph is laid out first."""
        return self.optimizer != "sgd" and self.own_start

    def plan(self, n: int) -> LayoutPlan:
        """Fill in what was left open, for a graph of `n` rows."""
        if self.densmap:
            usual = _DENSMAP_EPOCHS * default_epochs(n)
        elif self.optimizer == "sgd":
            usual = sgd_epochs(n)
        else:
            usual = (gathered_epochs if self.coarsens else default_epochs)(n)
        rough = is_rough(self.init)
        weak = 0.0 if rough or not self.coarsens else _ANCHOR * min(_ANCHORED_ROWS / n, 1)
        return LayoutPlan(
            Curve.of(*self.ab, self.spread),
            usual if self.n_epochs is None else int(self.n_epochs),
            float(self.learning_rate) * (_DENSMAP_RATE if self.densmap else 1),
            float(self.repulsion_strength) * (_DENSMAP_REPULSION if self.densmap else 1),
            int(self.negative_sample_rate),
            _WARM_UP if rough else 0.0,
            weak + _STRONG_ANCHOR * float(self.anchor_strength),
        )
