"""A graph that lies on a device."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from unbend.backends.device.memory import Device, counting, on_host
from unbend.backends.device.segments import Segments, lowered, spread
from unbend.graph.edges import Graph
from unbend.graph.tiles import RUN
from unbend.runtime.arrays import Array, read_only

_VALUES = 1 << 24  # on the edges of a stretch; a formula holds many tensors of that size
_ARRAYS = "starts", "targets", "weights", "lengths"


@dataclass(frozen=True, eq=False)
class Edges:
    """The four arrays of a `Graph`, as tensors."""

    starts: Tensor
    targets: Tensor
    weights: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, graph: Graph, device: Device) -> "Edges":
        if isinstance(graph, DeviceGraph) and graph.edges.starts.device == device.place:
            return graph.edges
        return graph.form(
            str(device.place), lambda _: cls(*(device.put(getattr(graph, n)) for n in _ARRAYS))
        )

    @classmethod
    def from_pairs(cls, n: int, pairs: Tensor, weights: Tensor, lengths: Tensor) -> "Edges":
        """Each of the ascending `pairs` is `source * n + target`."""
        starts = torch.searchsorted(pairs, counting(n + 1, pairs) * n)
        return cls(starts, (pairs % n).int(), weights, lengths)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @functools.cached_property
    def sources(self) -> Tensor:
        return torch.repeat_interleave(self.starts.diff()).int()

    def sums(self, values: Callable[[slice], Tensor], columns: int) -> Tensor:
        """Add up `values(edges)` over each row's edges, for a stretch of the rows at a time."""
        if columns not in self._stretches:
            count = len(self.targets) * columns // _VALUES + 1
            cuts = [
                0,
                *torch.searchsorted(
                    self.starts, counting(count, self.starts)[1:] * (_VALUES // columns)
                ).tolist(),
                len(self),
            ]
            parts = (self.starts[lo : hi + 1] for lo, hi in pairwise(cuts) if lo < hi)
            self._stretches[columns] = [
                (slice(int(p[0]), int(p[-1])), Segments(p - p[0])) for p in parts
            ]
        return torch.cat([segments.sums(values(at)) for at, segments in self._stretches[columns]])

    @functools.cached_property
    def _stretches(self) -> dict[int, list[tuple[slice, Segments]]]:
        return {}

    @functools.cached_property
    def degrees(self) -> Tensor:
        return self.sums(self.weights.__getitem__, 1)

    @functools.cached_property
    def order(self) -> Tensor:
        """The rows as the CPU's tiles have them, so that neighbouring ones have as many edges."""
        order = self.starts.diff().argsort(descending=True, stable=True)
        return order[(order // RUN).argsort(stable=True)]

    @functools.cached_property
    def places(self) -> Tensor:
        return self.order.argsort()

    def leaving(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the edges of some rows: each one's place in `rows`, and its number."""
        return spread(self.starts[rows], self.starts[rows + 1] - self.starts[rows])

    def only(self, kept: Tensor) -> "Edges":
        numbers = kept.nonzero()[:, 0]
        values = (values[numbers] for values in (self.targets, self.weights, self.lengths))
        return Edges(torch.searchsorted(numbers, self.starts), *values)

    def pieces(self, holds: Tensor) -> Array:
        """Number the pieces as `pieces_of` does. Each round hooks roots to lower ones."""
        roots = counting(len(self), holds).int()
        first, second = self.sources[holds], self.targets[holds]
        while len(first):
            roots = lowered(roots, torch.maximum(first, second), torch.minimum(first, second))
            while not torch.equal(above := roots[roots], roots):
                roots = above
            first, second = roots[first], roots[second]
            apart = (first != second).nonzero()[:, 0]
            first, second = first[apart], second[apart]
        return on_host(((roots == counting(len(self), roots)).cumsum(0) - 1).int()[roots])


class DeviceGraph(Graph):
    """Its arrays come to the host only when a step that has no device form reads them."""

    edges: Edges

    def __init__(self, edges: Edges) -> None:
        vars(self).update(edges=edges, forms={})

    def __getattr__(self, name: str) -> Array:
        if name not in _ARRAYS:
            raise AttributeError(name)
        return vars(self).setdefault(name, read_only(on_host(getattr(self.edges, name))))

    def __reduce__(self) -> Any:
        return Graph, tuple(getattr(self, name) for name in _ARRAYS)

    def __len__(self) -> int:
        return len(self.edges)

    def bare(self) -> Graph:
        edges = self.edges
        return DeviceGraph(Edges(edges.starts, edges.targets, edges.weights, edges.weights[:0]))

    def reweighted(self, change: Callable[[Any], Any]) -> Graph:
        return DeviceGraph(replace(self.edges, weights=change(self.edges.weights)))

    def sample_edges(self, most: int) -> tuple[Array, Array, Array]:
        edges, some = self.edges, slice(None, None, len(self.edges.targets) // most + 1)
        sources, targets, weights = (
            on_host(x[some]) for x in (edges.sources, edges.targets, edges.weights)
        )
        return sources, targets, weights

    def pieces(self, least_weight: float) -> Array:
        return self.edges.pieces(self.edges.weights >= least_weight)
