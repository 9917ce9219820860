"""Shortest paths on a device."""

import numpy as np
import torch

from unbend.backends.device.edges import Edges
from unbend.backends.device.kernels.protocol import Kernels
from unbend.backends.device.memory import Device, on_host
from unbend.backends.device.segments import lower, sums_by
from unbend.graph.geodesic import ANY_EDGE
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers


class DeviceTerritories:
    """It has the attributes of `Territories`."""

    def __init__(self, edges: Edges, device: Device, kernels: Kernels) -> None:
        self._edges, self._device, self._kernels = edges, device, kernels
        self.sources = np.empty(0, np.int64)
        self.reach = np.full(len(edges), np.inf, np.float32)
        self.nearest = np.full(len(edges), -1, np.int32)

    def add(self, sources: Array) -> None:
        self.reach[sources] = 0
        self.nearest[sources] = len(self.sources) + np.arange(len(sources))
        self.sources = np.append(self.sources, sources)
        given = (self._device.put(x).clone() for x in (self.reach, self.nearest, sources))
        self.reach, self.nearest = map(on_host, self._kernels.spread(self._edges, *given))

    def borders(self, workers: Workers) -> tuple[Array, Array]:
        edges, count = self._edges, len(self.sources)
        reach, cells = map(self._device.put, (self.reach, self.nearest))
        at = (cells[edges.sources] < cells[edges.targets]).nonzero()[:, 0]
        first, second = edges.sources[at], edges.targets[at]
        pairs = cells[first].long() * count + cells[second]
        through = reach[first] + edges.lengths[at] + reach[second]
        shortest = lower(reach.new_full((count**2,), torch.inf), pairs, through)
        supports = sums_by(pairs, edges.weights[at] ** 2 + ANY_EDGE, count**2)
        return on_host(shortest.view(count, count)), on_host(supports.view(count, count)).astype(
            float
        )
