"""Shortest paths on a device: in each round, all rows that came nearer pass that on."""

import numpy as np
import torch

from unbend.backends.device.edges import Edges
from unbend.backends.device.memory import Device, on_host
from unbend.backends.device.segments import lower, sums_by
from unbend.graph.geodesic import ANY_EDGE
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers

_UNCLAIMED = 2**31 - 1


class DeviceTerritories:
    """It has the attributes of `Territories`."""

    def __init__(self, edges: Edges, device: Device) -> None:
        self._edges, self._device, self.sources = edges, device, np.empty(0, np.int64)
        self.reach = np.full(len(edges), np.inf, np.float32)
        self.nearest = np.full(len(edges), -1, np.int32)

    def add(self, sources: Array) -> None:
        self.reach[sources] = 0
        self.nearest[sources] = len(self.sources) + np.arange(len(sources))
        self.sources, edges = np.append(self.sources, sources), self._edges
        reach, nearest, changed = (
            self._device.put(x).clone() for x in (self.reach, self.nearest, sources)
        )
        while len(changed):
            owners, numbers = edges.leaving(changed)
            targets = edges.targets[numbers]
            through = reach[changed][owners] + edges.lengths[numbers]
            shorter = (through < reach[targets]).nonzero()[:, 0]
            targets = targets[shorter]
            through = through[shorter]
            cells = nearest[changed[owners[shorter]]]
            claims = torch.where(
                through == lower(reach, targets, through)[targets], cells, _UNCLAIMED
            )
            lower(
                nearest.index_fill_(0, changed := targets.unique().long(), _UNCLAIMED),
                targets,
                claims.int(),
            )
        self.reach, self.nearest = on_host(reach), on_host(nearest)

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
