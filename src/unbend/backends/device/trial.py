"""Compares a device with the CPU before its first use, since its drivers and compilers vary."""

import functools
import importlib.util
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from unbend.backends.cpu import CpuBackend
from unbend.backends.device.backend import DeviceBackend
from unbend.backends.device.kernels.protocol import Kernels
from unbend.backends.device.kernels.tensors import TensorKernels
from unbend.backends.device.memory import Device
from unbend.backends.protocol import Backend
from unbend.graph.fuzzy import Fuzzy
from unbend.index.search import search
from unbend.index.storing import store_rows
from unbend.layout.adam import schedule_of
from unbend.layout.curve import ExactCurve, quickened, umap_curve
from unbend.layout.exact import ExactLoss
from unbend.layout.terms import Objective, Pull, Push
from unbend.runtime.progress import no_progress
from unbend.runtime.seeds import new_key, noise
from unbend.runtime.threads import start_workers
from unbend.runtime.warn import warn

_ROWS, _COLUMNS, _NEIGHBORS = 256, 70, 9
_TOLERANCE, _AGREEING = 2e-3, 0.95  # of the largest value; the share of the values within that


class DeviceError(RuntimeError):
    """A device computes other results than the CPU."""


def _results(backend: Backend, with_float64: bool) -> Iterator[tuple[str, Any]]:
    """Run each kind of step on a small input."""
    rng, fuzzy, curve = np.random.default_rng(0), Fuzzy(), quickened(umap_curve())
    start = 4 * noise(rng, (_ROWS, 2))
    X = np.sin(start @ noise(rng, (2, _COLUMNS)) / 8)
    data = store_rows(X, "euclidean", None, _NEIGHBORS, backend.workers)
    _, lists = search(data, _NEIGHBORS, "brute_force", rng, backend.workers)
    yield "exact search", backend.query(data, data.index.rows, _NEIGHBORS)[1]
    yield "weights", np.sort((graph := backend.fuzzy_graph(fuzzy, lists)).weights)
    yield "pieces", backend.held_pieces(graph, start, 1.0, 0.5)
    (territories := backend.territories(graph)).add(np.arange(4))
    yield "shortest paths", territories.reach.clip(max=_ROWS)
    yield "borders", np.triu(territories.borders(backend.workers)[1], 1)
    halves = np.full(_ROWS, np.median(lists.lengths), np.float32), np.ones(_ROWS, np.float32)
    yield "near edges", np.diff(backend.near_edges(graph, *halves).starts)
    groups, coarse = backend.coarsened(graph)  # each back end has its own groups
    between = graph.weights[np.repeat(groups, np.diff(graph.starts)) != groups[graph.targets]]
    yield "coarser graph", np.array([coarse.weights.sum() / between.sum(), 4 * len(coarse) < _ROWS])
    yield "smoothing", backend.smooth(graph, start, 2)
    objective = Objective([Pull(curve), Push(curve)])
    adam = backend.adam(
        graph, start, objective, schedule_of(objective, 9, 1, _ROWS, new_key(rng), False)
    )
    adam.run(range(2), backend.workers, no_progress)
    yield "layout", adam.points()
    data, lists = backend.search(data, _NEIGHBORS, "approximate", rng)
    yield "approximate search", lists.lengths[data.places, _NEIGHBORS // 2]

    if not with_float64:
        return
    exact, points, rng = ExactCurve(0.1), start.astype(float), np.random.default_rng(0)
    ring = backend.ring(graph, 2)
    sample = ExactLoss.of(ring.edges_by_span, ring.total_weight, exact, 1, 1.0, True).sample(rng)
    yield "exact gradient", backend.get(ring.differentiate(exact, backend.put(points), sample)[1])


def _compare(device: Device, kernels: Kernels) -> Kernels:
    with start_workers(1) as workers:
        backends = CpuBackend(workers), DeviceBackend(workers, device, kernels)
        both = (_results(backend, device.place.type != "mps") for backend in backends)
        for (step, expected), (_, found) in zip(*both, strict=True):
            limit = _TOLERANCE * np.abs(expected).max()
            if (
                found.shape != expected.shape
                or not np.isfinite(found).all()
                or np.mean(np.abs(found - expected) <= limit) < _AGREEING
            ):
                raise DeviceError(
                    f"On {device.place}, the {step} of a small trial differed from the CPU's, so "
                    "its maps cannot be trusted. Choose device='cpu', or another PyTorch or driver."
                )
    return kernels


@functools.cache
def tried_kernels(device: Device) -> Kernels:
    """Return the fastest kernels that run on a device."""
    is_interpreted = device.place.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
    if (device.place.type == "cuda" or is_interpreted) and importlib.util.find_spec("triton"):
        try:
            from unbend.backends.device.kernels.fused import FusedKernels

            return _compare(device, FusedKernels(device))
        except (DeviceError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # Triton's failures have no common base; it needs a C compiler
            warn(f"Triton cannot run here, so slower tensor operations will: {str(error)[-200:]}")
    return _compare(device, TensorKernels(device))
