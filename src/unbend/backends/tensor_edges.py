"""A tiled graph on a device, and sums over each row's edges that only gather."""

from collections.abc import Callable

import numpy as np
import torch

from unbend.backends.device import Device
from unbend.graph.tiles import Tiles
from unbend.runtime.jit import Array
from unbend.runtime.lanes.ops import fold
from unbend.runtime.lanes.vector import WIDTH

_FAN = 8  # slots added up at each level: a hub takes more levels, and pads no other tile
TEMPORARIES = 16  # tensors of a batch's size that a force formula holds at once


def _groups(starts: Array) -> tuple[Array, Array]:
    """Group each tile's slots. Return the groups, padded with a spare slot, and their starts."""
    counts = np.maximum(-(-np.diff(starts) // _FAN), 1)
    group_starts = np.append(0, counts.cumsum())
    tiles = np.repeat(np.arange(len(counts)), counts)
    firsts = starts[tiles] + _FAN * (np.arange(len(tiles)) - group_starts[tiles])
    slots = firsts[:, None] + np.arange(_FAN)
    return np.where(slots < starts[tiles + 1, None], slots, starts[-1]), group_starts


class TensorTiles:
    """Points are kept in the order of the tiles, with shape (tiles, 16, components)."""

    def __init__(self, device: Device, tiles: Tiles, n: int) -> None:
        self._device, self.order = device, tiles.rows.ravel()[:n]
        self.places = device.put(np.argsort(self.order))
        self.targets = self.places[device.put(tiles.targets.view(np.int32))]
        self.weights = device.put(tiles.weights)[..., None]
        self.owners = device.put(np.repeat(np.arange(len(tiles.rows)), np.diff(tiles.starts)))
        self._levels, starts = [], tiles.starts
        while (np.diff(starts) != 1).any():
            slots, starts = _groups(starts)
            self._levels.append(device.put(slots))

    def arrange(self, points: torch.Tensor) -> torch.Tensor:
        tiled = points.new_zeros((-(-len(points) // WIDTH) * WIDTH, points.shape[1]))
        tiled[self.places] = points
        return tiled.view(-1, WIDTH, points.shape[1])

    def restore(self, tiled: torch.Tensor) -> torch.Tensor:
        return tiled.flatten(0, 1)[self.places]

    def summed(
        self,
        points: torch.Tensor,
        columns: int,
        term: Callable[[torch.Tensor, slice], torch.Tensor],
    ) -> torch.Tensor:
        """Add up `term(offsets to the targets, slots)` over each row's edges."""
        values = points.new_zeros((len(self.targets) + 1, WIDTH, columns))
        for at in self._device.batches(len(self.targets), TEMPORARIES * values[0].nbytes):
            values[at] = term(points.flatten(0, 1)[self.targets[at]] - points[self.owners[at]], at)
        for slots in self._levels:
            values = torch.cat([fold(values[slots], 1)[:, 0], values[-1:]])
        return values[:-1]
