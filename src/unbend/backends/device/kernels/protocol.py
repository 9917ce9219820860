"""What both sets of kernels do."""

from typing import NamedTuple, Protocol

from torch import Tensor

from unbend.backends.device.edges import Edges
from unbend.layout.curve import AnyCurve, ExactCurve

TILE, RUN = 64, 64  # queries that meet the same rows; rows that they meet in one step


class Runs(NamedTuple):
    """Tile `t` takes the steps `begins[t] : ends[t]`, each over `counts` rows from `firsts` on."""

    begins: Tensor
    ends: Tensor
    firsts: Tensor
    counts: Tensor


class EdgeArrays(NamedTuple):
    starts: Tensor
    targets: Tensor
    weights: Tensor


class Motion(NamedTuple):
    """The state of a layout between epochs. `means` and `sizes` are changed in place."""

    order: Tensor  # of the moving rows; each 16 of them are repelled by the same rows
    means: Tensor
    sizes: Tensor
    homes: Tensor
    holds: Tensor
    stretches: Tensor


class Turn(NamedTuple):
    """An epoch's part of a `Schedule`, with the strength of each force."""

    key: int
    sharing: int
    pull: float
    push: float
    anchor: float
    rate: float


class Pairs(NamedTuple):
    """A `Sample` of ExactUMAP's, on the device."""

    shifts: Tensor
    hits: Tensor
    factors: Tensor  # of attraction and repulsion, in float64


class Kernels(Protocol):
    def candidates(
        self, queries: Tensor, origins: Tensor, rows: Tensor, runs: Runs, length: int, half: bool
    ) -> tuple[Tensor, Tensor]:
        """Return at least `length` rows for each query, with nearly all of its `length` nearest.

        With them come their scores, `|r|**2 - 2 * q @ r`, in which both are offsets from the
        origin of the query's tile. A gap has an infinite score. `half` allows half precision.
        """

    def weigh(self, gaps: Tensor, target: float) -> Tensor:
        """Return the weights of gaps, as `graph.fuzzy.weigh` does."""

    def spread(
        self, edges: Edges, reach: Tensor, nearest: Tensor, sources: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each row's reach and nearest source, once those of new `sources` are passed on.

        The given tensors are used up.
        """

    def smoothed(self, edges: Edges, points: Tensor) -> Tensor:
        """Return the weighted mean of each point and its neighbours."""

    def epoch(
        self,
        edges: Edges,
        moving: Tensor,
        reference: Tensor,
        curves: tuple[AnyCurve, AnyCurve],
        motion: Motion,
        turn: Turn,
    ) -> Tensor:
        """Return the moved rows, as `layout.epoch` finds them."""

    def exact_terms(
        self, edges: Edges, points: Tensor, curve: ExactCurve, pairs: Pairs
    ) -> tuple[Tensor, Tensor]:
        """Return each row's part of ExactUMAP's loss, and its gradient."""
