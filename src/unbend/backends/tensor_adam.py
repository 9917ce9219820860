"""The epochs of a layout on tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from unbend.backends.device import Device
from unbend.backends.tensor_edges import TEMPORARIES
from unbend.layout.curve import AnyCurve
from unbend.layout.epoch import Schedule, adam_step, repelling_row
from unbend.runtime.jit import Array
from unbend.runtime.lanes.ops import fold
from unbend.runtime.progress import Advance
from unbend.runtime.threads import Workers


def with_floats(curve: Any) -> Any:
    """NumPy's scalars would try to turn a tensor into an array."""
    return type(curve)(*map(float, curve))


@dataclass
class TensorAdam:
    """Moves points of shape (tiles, lanes, components)."""

    device: Device
    moving: Tensor
    degrees: Tensor
    pull: Callable[[Tensor, float], Tensor]  # of the edges, and of an anchor of this strength
    repelling: Callable[[Tensor, Tensor], Tensor]  # the positions of these rows
    in_order: Callable[[Tensor], Tensor]
    curve: AnyCurve  # of the push
    schedule: Schedule

    def __post_init__(self) -> None:
        points, self._stretches = self.moving, self.device.put(self.schedule.stretches).T
        self._draws = (
            torch.arange(len(points), device=points.device)[:, None] >> self.schedule.sharing
        )
        self._mean, self._size = torch.zeros_like(points), torch.zeros_like(self.degrees)
        each = TEMPORARIES * len(self.schedule.stretches) * points[0].nbytes
        self._batches = list(self.device.batches(len(points), each))

    def run(self, epochs: range, workers: Workers, report: Advance) -> None:
        for epoch in epochs:
            self.step(epoch, workers)
            report(1)

    def step(self, epoch: int, workers: Workers) -> None:
        points, schedule, push = self.moving, self.schedule, torch.empty_like(self.moving)
        parts = schedule.keys, schedule.strengths, schedule.anchors, schedule.rates
        key, strength, anchor, rate = (part[epoch].item() for part in parts)
        firsts, lengths, keys = self._stretches
        for at in self._batches:
            others = self.repelling(
                points, repelling_row(firsts, lengths, keys, key, self._draws[at])
            )
            push[at] = fold(self.curve.push(points[at, None] - others[:, :, None]), 1)[:, 0]
        force = push * (self.degrees * strength) + self.pull(points, anchor)
        step, self._mean, self._size = adam_step(
            force, self._mean, self._size, rate, points.shape[-1]
        )
        self.moving = points + step

    def points(self) -> Array:
        return self.in_order(self.moving).cpu().numpy()
