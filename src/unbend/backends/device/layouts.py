"""The state of a layout on a device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from unbend.backends.device.edges import Edges
from unbend.backends.device.kernels.protocol import Kernels, Motion, Pairs, Turn
from unbend.backends.device.memory import Device, on_host
from unbend.layout.curve import AnyCurve, ExactCurve
from unbend.layout.epoch import Schedule
from unbend.layout.exact import Sample
from unbend.runtime.arrays import Array
from unbend.runtime.progress import Advance
from unbend.runtime.threads import Workers


def _with_floats(curve: Any) -> Any:
    """NumPy's scalars would try to turn a tensor into an array."""
    return type(curve)(*map(float, curve))


class DeviceAdam:
    """Rows move among each other, or else among a fixed `reference`."""

    def __init__(
        self,
        device: Device,
        kernels: Kernels,
        edges: Edges,
        start: Array,
        curves: tuple[AnyCurve, AnyCurve],
        schedule: Schedule,
        anchor: tuple[Array, Array],
        pull: float,
        reference: Tensor | None = None,
    ) -> None:
        self._pull = float(pull)
        self._kernels, self._edges, self._schedule, self._reference = (
            kernels,
            edges,
            schedule,
            reference,
        )
        self._curves = _with_floats(curves[0]), _with_floats(curves[1])
        self._moving = moving = device.put(start)
        homes, holds = (device.put(np.asarray(part, np.float32)) for part in anchor)
        state = torch.zeros_like(moving), moving.new_zeros((len(moving), 1)), homes
        holds = holds.expand(len(moving)).contiguous()
        self._motion = Motion(edges.order, *state, holds, device.put(schedule.stretches))

    def run(self, epochs: range, workers: Workers, report: Advance) -> None:
        schedule = self._schedule
        for epoch in epochs:
            forces = (
                float(part[epoch])
                for part in (schedule.strengths, schedule.anchors, schedule.rates)
            )
            turn = Turn(int(schedule.keys[epoch]), schedule.sharing, self._pull, *forces)
            reference = self._moving if self._reference is None else self._reference
            self._moving = self._kernels.epoch(
                self._edges, self._moving, reference, self._curves, self._motion, turn
            )
            report(1)

    def points(self) -> Array:
        return self._moving.to("cpu", copy=True).numpy()


class DeviceRing:
    def __init__(self, device: Device, kernels: Kernels, edges: Edges) -> None:
        self._device, self._kernels, self._edges = device, kernels, edges
        spans = (edges.places[edges.targets] - edges.places[edges.sources]) % len(edges)
        self.edges_by_span = on_host(spans[edges.weights > 0].bincount(minlength=len(edges)))
        self.total_weight = float(edges.weights.double().sum())

    def differentiate(self, curve: ExactCurve, points: Tensor, sample: Sample) -> tuple[Any, Any]:
        factors = np.array([sample.attraction, sample.repulsion])
        pairs = Pairs(*map(self._device.put, (sample.shifts, sample.hits, factors)))
        losses, gradient = self._kernels.exact_terms(
            self._edges, points.contiguous(), _with_floats(curve), pairs
        )
        return losses.sum(), gradient
