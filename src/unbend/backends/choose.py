"""Turns the `device` parameter into a back end, or into an error that says what to do."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from unbend.backends.cpu import CpuBackend
from unbend.backends.protocol import Backend
from unbend.runtime.extras import require
from unbend.runtime.threads import start_workers


@contextmanager
def start_backend(device: str, n_jobs: int | None) -> Iterator[Backend]:
    if not re.fullmatch(r"cpu|torch|mps|cuda(:\d+)?", str(device)):
        raise ValueError(
            "device must be 'cpu', 'cuda', 'cuda:N', 'mps', or 'torch' for PyTorch on the CPU, "
            f"but is {device!r}."
        )
    if device != "cpu":
        require("torch", "gpu", f"device={device!r}")
    with start_workers(n_jobs) as workers:
        if device == "cpu":
            yield CpuBackend(workers)
        else:
            from unbend.backends.device.backend import DeviceBackend
            from unbend.backends.device.memory import Device
            from unbend.backends.device.trial import tried_kernels

            yield DeviceBackend(workers, place := Device.named(device), tried_kernels(place))


def is_available(device: str) -> bool:
    try:
        with start_backend(device, 1):
            return True
    except (ImportError, ValueError):
        return False
